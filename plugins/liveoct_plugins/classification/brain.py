"""The `brain` stage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from liveoct import ArraySpec, Description, InputError, stage
from liveoct_plugins.classification.onnx_session import Provider, Session
from liveoct_plugins.models.decision import GIVES, decided, softmax
from liveoct_plugins.models.model import ModelPath, model_for
from liveoct_plugins.render import picture

LEAST_MARGINS = {"optical": (1.0, 3.0, 0.2), "cnn": (1.0, 0.2)}
"""Of the traits below, for training data that hardly vary."""


def inputs_and_traits(method: str, arrays: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """A network's input for each patch, and what tells whether it has seen the like. A CNN is blind to brightness."""
    attenuation, contrast = arrays["patch_attenuation"], arrays["patch_contrast"]
    if method == "cnn":
        return arrays["patches"][:, None], np.column_stack([attenuation, contrast])
    traits = np.column_stack([attenuation, picture.decibels(arrays["patch_i0"]), contrast])
    return traits[:, :2], traits


def resized(patches: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """By the nearest pixel, which leaves speckle as it is. In micrometres, all of a model's patches are alike."""
    for axis, size in enumerate(shape, 1):
        own = patches.shape[axis]
        if size != own:
            patches = patches.take(((np.arange(size) + 0.5) * own / size).astype(np.intp), axis)
    return patches


@stage(gives=GIVES, run_in="process")
@dataclass(kw_only=True)
class Brain:
    """Each line's class, by a network on its patch: a CNN, or a fully connected one on attenuation and I0."""

    model: ModelPath = None
    provider: Provider = "cpu"

    def prepare(self, description: Description) -> dict[str, ArraySpec]:
        self._model, path = model_for(self.model, "brain", description, "patch_attenuation")
        self._session = session = Session(self._model.network, self.provider, str(path))
        method, limits = self._model.method, self._model.limits
        sizes = session.input.shape[1:]
        takes = sizes == [2] if method == "optical" else len(sizes) == 3 and all(isinstance(n, int) for n in sizes)
        gives = session.output.shape[1:] == [len(self._model.classes)]
        if not (takes and gives and limits and len(limits.low) == len(LEAST_MARGINS[method])):
            raise InputError(
                f"{path}: its network doesn't fit the fields method, limits and classes; copy or train it again"
            )
        self._limits = limits
        return self._model.specs(description, GIVES)

    def __call__(
        self,
        patches: np.ndarray,
        patch_attenuation: np.ndarray,
        patch_i0: np.ndarray,
        patch_contrast: np.ndarray,
        patch_of_line: np.ndarray,
    ) -> tuple[np.ndarray, ...]:
        fits = {"patch_attenuation": patch_attenuation, "patch_i0": patch_i0, "patch_contrast": patch_contrast}
        patches = resized(patches, self._session.input.shape[2:])
        inputs, traits = inputs_and_traits(self._model.method, {"patches": patches, **fits})
        # One more row, for the lines that have no patch.
        probability = np.full((len(inputs) + 1, len(self._model.classes)), np.nan, np.float32)
        known = np.flatnonzero(self._limits.hold(traits))
        if known.size:
            probability[known] = softmax(self._model.scale * self._session(inputs[known]))
        return tuple(array.take(patch_of_line, axis=0) for array in decided(probability))
