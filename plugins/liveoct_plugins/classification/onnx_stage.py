"""The `onnx` stage."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from scipy.special import expit

from liveoct import ArraySpec, Description, InputError, stage
from liveoct_plugins.classification.card import Card
from liveoct_plugins.classification.onnx_session import Provider, Session
from liveoct_plugins.classification.tiling import Tiling
from liveoct_plugins.imaging.line_states import tissue_surface
from liveoct_plugins.models.decision import GIVES, decided, softmax, specs_for

_ORDER = ("batch", "depth", "line", "channel")


@stage(gives=(*GIVES, "tissue_layers"), run_in="process")
@dataclass(kw_only=True)
class Onnx:
    """Anyone's ONNX classifier, as a model card describes it."""

    model: Annotated[Path, Field(description="The .onnx file.")]
    card: Annotated[Path | None, Field(description="Default: the model's path, with .toml.")] = None
    provider: Provider = "cpu"

    @staticmethod
    def implied_files(settings: Mapping[str, Any]) -> dict[str, Path]:
        if settings.get("card") or not settings.get("model"):
            return {}
        return {"card": _card_beside(settings["model"])}

    def prepare(self, description: Description) -> dict[str, ArraySpec]:
        self._where = self.card or _card_beside(self.model)
        for path, what in ((self.model, "model; check the path"), (self._where, "card; write one, or give it as card")):
            if not path.is_file():
                raise InputError(f"{path}: no such {what}")
        self._card = card = Card.load(self._where)
        self._check_belongs(description)
        self._tiling = Tiling(card, description, str(self._where))
        self._session = Session(str(self.model), self.provider, str(self.model), card.input_name, card.output_name)
        self._check_input()
        # Rising with depth and centred, so that scores which are no probabilities show themselves.
        trial = np.broadcast_to(np.linspace(-1, 1, card.size_px[0], dtype=np.float32)[:, None], (2, *card.size_px))
        self._probabilities(trial, is_trial=True)
        return specs_for(
            card.classes, f" ({self.model.name})", ["as the network gives it: liveoct has not validated it"]
        )

    def __call__(
        self, intensity: np.ndarray, surface: np.ndarray, line_state: np.ndarray | None = None
    ) -> tuple[np.ndarray, ...]:
        tiling, surface = self._tiling, tissue_surface(surface, line_state)
        patches, good, usable = tiling.cut(intensity, surface)
        usable &= good[tiling.patch_of_line]
        by_line = np.full((len(surface), len(self._card.classes)), np.nan, np.float32)
        layers, rows = np.full(intensity.shape, -1, np.int16), tiling.rows(surface)[usable]
        if usable.any():
            probabilities = self._probabilities(patches)
            place_among_good = np.cumsum(good) - 1
            patch = place_among_good[tiling.patch_of_line[usable]]
            inside = (rows >= 0) & (np.arange(rows.shape[1]) >= np.rint(surface[usable, None]))
            inside &= np.isfinite(intensity[usable])
            if self._card.output == "patch":
                by_line[usable] = probabilities[patch]
                kinds = probabilities.argmax(axis=-1)[patch, None]
            else:
                pixels = probabilities[patch[:, None], rows, tiling.column_of_line[usable, None]]
                with np.errstate(invalid="ignore"):
                    by_line[usable] = np.einsum("ldc,ld->lc", pixels, inside) / inside.sum(axis=1, keepdims=True)
                kinds = pixels.argmax(axis=-1)
            layers[usable] = np.where(inside & np.isfinite(by_line[usable, :1]), kinds, -1)
        return *decided(by_line), layers

    def _check_belongs(self, description: Description) -> None:
        card, spec = self._card, description.arrays["intensity"]
        if card.simulated and not description.simulated:
            raise InputError(f"{self._where}: simulated is true, but {description.source} is real; use another model")
        if card.instrument and card.instrument != description.system.name:
            raise InputError(
                f"{self._where}: instrument is '{card.instrument}', but this run's is '{description.system.name}'"
            )
        wired = [s["inputs"].get("intensity", "intensity") for s in description.pipeline.values() if self._is_mine(s)]
        if card.array not in wired:
            raise InputError(
                f"{self._where}: array is '{card.array}', but the stage reads '{', '.join(wired)}'; "
                f"give it inputs = {{ intensity = '{card.array}' }}"
            )
        if spec.axes and spec.shape != (description.lines, description.depths):
            raise InputError(
                f"{self._where}: array '{card.array}' has the shape {spec.shape}; name one by line and depth"
            )

    def _is_mine(self, record: dict[str, dict[str, str]]) -> bool:
        return record["settings"].get("model") == str(self.model)

    def _check_input(self) -> None:
        card, shape = self._card, self._session.input.shape
        if len(shape) != len(card.axes):
            raise InputError(f"{self._where}: axes has {len(card.axes)} names, but the network's input is {shape}")
        fixed: dict[str, int] = {
            axis: size for axis, size in zip(card.axes, shape, strict=True) if isinstance(size, int)
        }
        if any(fixed.get(axis, size) != size for axis, size in zip(("depth", "line"), card.size_px, strict=True)):
            raise InputError(
                f"{self._where}: size_px is {list(card.size_px)} and axes is {', '.join(card.axes)}, "
                f"but the network's input is {shape}; correct one of them"
            )
        self._channels = fixed.get("channel", 1)

    def _probabilities(self, patches: np.ndarray, is_trial: bool = False) -> np.ndarray:
        """(patch, class), or (patch, depth, line, class)."""
        card, where = self._card, self._where
        batch = np.broadcast_to(patches[..., None], (*patches.shape, self._channels))
        batch = batch if "channel" in card.axes else batch[..., 0]
        try:
            output = self._session(batch.transpose([_ORDER.index(axis) for axis in card.axes])).astype(np.float32)
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise InputError(f"{where}: the network fails on this size_px and these axes ({error!s:.300})") from None
        shape, axes = list(output.shape), card.output_axes or card.axes
        if card.output == "pixel" and output.ndim == len(axes):
            output = output.transpose([axes.index(axis) for axis in _ORDER if axis in axes])
            output = output if "channel" in axes else output[..., None]
        elif card.output == "patch" and sum(size > 1 for size in shape[1:]) <= 1:
            output = output.reshape(len(patches), -1)
        if output.shape[1:-1] != (card.size_px if card.output == "pixel" else ()):
            raise InputError(
                f"{where}: output is '{card.output}', but the network gives {shape}; correct it, or output_axes"
            )
        return self._activated(output, is_trial)

    def _activated(self, output: np.ndarray, is_trial: bool) -> np.ndarray:
        activation, classes, where = self._card.activation, len(self._card.classes), self._where
        is_single = output.shape[-1] == 1 and classes == 2 and activation in ("none", "sigmoid")
        if output.shape[-1] != classes and not is_single:
            raise InputError(
                f"{where}: classes has {classes} names, but the network gives {output.shape[-1]}; correct it"
            )
        if is_trial and activation in ("softmax", "sigmoid") and not is_single and _are_probabilities(output):
            raise InputError(
                f"{where}: activation is '{activation}', but the network gives probabilities; leave it out"
            )
        if activation == "softmax":
            output = softmax(output)
        elif activation == "sigmoid":
            output = expit(output)
        if is_single:
            output = np.concatenate([1 - output, output], axis=-1)
        elif activation in ("sigmoid", "sum"):
            with np.errstate(invalid="ignore"):
                output = output / output.sum(axis=-1, keepdims=True)
        if not _are_probabilities(output):
            raise InputError(
                f"{where}: activation is '{activation}', but the network gives no probabilities that add up to 1; "
                "try 'softmax', 'sigmoid' or 'sum'"
            )
        return output


def _card_beside(model: Path) -> Path:
    return model.parent / f"{model.stem}.toml"


def _are_probabilities(output: np.ndarray) -> bool:
    """NaN is unknown, and no fault."""
    return not ((output < -1e-3).any() or (np.abs(output.sum(axis=-1) - 1) > 0.01).any())
