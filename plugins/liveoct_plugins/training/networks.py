"""Training the two networks of the brain study. Only this module and its export need PyTorch."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import torch
from torch import nn

import liveoct
from liveoct_plugins.classification import LEAST_MARGINS, inputs_and_traits
from liveoct_plugins.models.decision import Limits
from liveoct_plugins.training.learning import balanced
from liveoct_plugins.training.onnx_export import as_onnx

Size = Literal["small", "paper"]
BATCH = 32
LEARNING_RATE = 1e-3
BRIGHTNESS_SPREAD_DB = 3.0
FILTERS = {"small": ((8,), (16,), (32,), (32,)), "paper": ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512))}
UNITS = {"small": (32,), "paper": (256, 64), "optical": (32, 32)}
SMALL_PATCH = (64, 32)
"""Along an axis that is longer, the small network's first layer takes strides."""


class NetworkLearner:
    def __init__(
        self,
        method: str,
        size: Size,
        steps: int,
        seed: int,
        on_step: Callable[[], object],
        arrays: Mapping[str, np.ndarray],
        labels: np.ndarray,
        rows: np.ndarray,
    ) -> None:
        torch.manual_seed(seed)
        torch.set_num_threads(liveoct.thread_budget() if size == "paper" and method == "cnn" else 1)
        inputs, traits = inputs_and_traits(method, arrays)
        self._method, self._shape = method, inputs.shape[1:]
        self._limits = Limits.fit(traits, LEAST_MARGINS[method])
        classes = int(labels.max()) + 1
        self._network = network = cnn(size, self._shape, classes) if method == "cnn" else _optical(inputs, classes)

        optimiser = torch.optim.Adam([p for p in network.parameters() if p.requires_grad], LEARNING_RATE, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        random = np.random.default_rng(seed)
        augmented = _flipped_and_shifted if method == "cnn" else _dimmed_or_brightened
        # Drawing by weight does what the paper's duplicating of rare samples and labels does.
        for batch in random.choice(len(labels), (steps, BATCH), p=balanced(labels, rows)):
            given = augmented(inputs[batch], random)
            loss = nn.functional.cross_entropy(network(torch.from_numpy(given)), torch.from_numpy(labels[batch]))
            optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            schedule.step()
            on_step()
        network.eval()

    def scores(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        inputs, traits = inputs_and_traits(self._method, arrays)
        with torch.no_grad():
            scores = torch.cat([self._network(batch) for batch in torch.split(torch.tensor(inputs), BATCH)]).numpy()
        return np.where(self._limits.hold(traits)[:, None], scores, np.float32("nan"))

    def fields(self) -> dict[str, Any]:
        return {"limits": self._limits, "network": as_onnx(self._network, self._shape)}


def cnn(size: Size, shape: tuple[int, ...], classes: int) -> nn.Sequential:
    """For (1, row, column). Batch normalisation, which the paper doesn't name, lets it learn in few steps."""
    layers: list[nn.Module] = []
    rows, columns = (
        2 if size == "small" and own > most else 1 for own, most in zip(shape[1:], SMALL_PATCH, strict=True)
    )
    channels, stride = 1, (rows, columns)
    for block in FILTERS[size]:
        for filters in block:
            layers += [
                nn.Conv2d(channels, filters, 3, stride, padding=1, bias=False),
                nn.BatchNorm2d(filters),
                nn.ReLU(),
            ]
            channels, stride = filters, (1, 1)
        layers.append(nn.MaxPool2d(2, ceil_mode=True))
    features = nn.Sequential(*layers, nn.Flatten()).eval()
    with torch.no_grad():
        width = features(torch.zeros(1, *shape)).shape[1]
    return nn.Sequential(*features, *_fully_connected(width, UNITS[size], classes)).train()


def _optical(inputs: np.ndarray, classes: int) -> nn.Sequential:
    """Its first layer is fixed, and standardises the inputs."""
    standardise = nn.Linear(2, 2).requires_grad_(False)
    spread = inputs.std(axis=0) + 1e-6
    standardise.weight.copy_(torch.tensor(np.diag(1 / spread)))
    standardise.bias.copy_(torch.tensor(-inputs.mean(axis=0) / spread))
    return nn.Sequential(standardise, *_fully_connected(2, UNITS["optical"], classes))


def _fully_connected(width: int, units: tuple[int, ...], classes: int) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise((width, *units)):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return [*layers, nn.Linear(units[-1], classes)]


def _flipped_and_shifted(patches: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Sideways. What leaves at one edge comes back at the other."""
    flips = random.choice((1, -1), len(patches))
    shifts = random.integers(patches.shape[-1], size=len(patches))
    return np.array([np.roll(p[..., ::flip], shift, -1) for p, flip, shift in zip(patches, flips, shifts, strict=True)])


def _dimmed_or_brightened(fits: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Otherwise the network tells its few subjects apart by their I0, and learns each by heart."""
    return np.asarray(fits + np.outer(random.normal(0, BRIGHTNESS_SPREAD_DB, len(fits)), (0, 1)), np.float32)
