"""The `breast` and `layers` stages."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast

import numpy as np
from pydantic import ValidationError

from liveoct import ArraySpec, Description, InputError, read_only, stage
from liveoct_plugins.classification.templates import Matcher, Technique, Templates
from liveoct_plugins.models.decision import GIVES, decided, softmax
from liveoct_plugins.models.model import Model, ModelPath, explained, model_for
from liveoct_plugins.numerics.kernel import kernel


def _matcher(path: Path | None, description: Description, of: Literal["line", "window"]) -> tuple[Model, Matcher]:
    model, path = model_for(path, "breast", description, f"{of}_signature")
    try:
        templates = Templates.model_validate(model.templates[of])
    except ValidationError as error:
        raise InputError(f"{path}: {explained(error, f'templates.{of}')}") from None
    if len(templates.signatures) != len(model.classes):
        raise InputError(f"{path}: the fields classes and templates.{of} differ in length; copy or train it again")
    frequency = description.arrays[f"{of}_signature"][-1]
    matcher = Matcher(templates, frequency.values(), cast(Technique, model.method))
    matcher.errors(read_only(np.zeros((1, frequency.size), np.float32)))
    return model, matcher


@stage(gives=GIVES)
@dataclass(kw_only=True)
class Breast:
    """Each line's class, by its Fourier signature, its periodicity or both, as the model was trained."""

    model: ModelPath = None

    def prepare(self, description: Description) -> dict[str, ArraySpec]:
        self._model, self._matcher = _matcher(self.model, description, "line")
        return self._model.specs(description, GIVES, "a line has one class: what lies under fat shows only by depth")

    def __call__(
        self, line_signature: np.ndarray, line_period: np.ndarray, line_traits: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        return decided(softmax(self._model.scale * self._matcher.scores(line_signature, line_period, line_traits)))


@stage(gives="tissue_layers")
@dataclass(kw_only=True)
class Layers:
    """The class at each depth: the commonest among the windows that cover it."""

    model: ModelPath = None

    def prepare(self, description: Description) -> dict[str, ArraySpec]:
        model, self._matcher = _matcher(self.model, description, "window")
        attrs = description.arrays["window_signature"].attrs
        self._windows = (np.array(attrs["starts_px"]), int(attrs["length_px"]), len(model.classes), description.depths)
        inputs = ("window_signature", "window_period", "window_traits", "surface")
        self(*(description.arrays[name].blank() for name in inputs))
        notes = []
        accuracy = (model.scores or {}).get("window_accuracy")
        if isinstance(accuracy, float):
            notes.append(f"far less sure than a line's class: {accuracy:.0%} of single windows were right")
        return model.specs(description, ["tissue_layers"], *notes)

    def __call__(
        self, window_signature: np.ndarray, window_period: np.ndarray, window_traits: np.ndarray, surface: np.ndarray
    ) -> np.ndarray:
        count = window_period.size
        features = window_signature.reshape(count, -1), window_period.reshape(count), window_traits.reshape(count, -1)
        scores = self._matcher.scores(*features)
        kinds = np.where(np.isnan(scores[:, 0]), -1, scores.argmax(axis=1))
        return majority(kinds.reshape(window_period.shape), surface, *self._windows)


@kernel
def majority(
    kinds: np.ndarray, surface: np.ndarray, starts_px: np.ndarray, length_px: int, classes: int, depths: int
) -> np.ndarray:
    """(line, depth), from (line, window). Unknown has votes too, and a tie goes to the class that lies above."""
    layers, votes = np.full((len(kinds), depths), -1, np.int16), np.zeros(classes + 1, np.int64)
    for line in range(len(kinds)):
        if not 0 <= surface[line] < depths:
            continue
        edge, entered, left, best = round(surface[line]), 0, 0, 0
        votes[:] = 0
        for below in range(starts_px[0], min(starts_px[-1] + length_px, depths - edge)):
            while entered < len(starts_px) and starts_px[entered] <= below:
                votes[kinds[line, entered] + 1] += 1
                entered += 1
            while starts_px[left] + length_px <= below:
                votes[kinds[line, left] + 1] -= 1
                left += 1
            for kind in range(classes + 1):
                best = kind if votes[kind] > votes[best] else best
            layers[line, edge + below] = best - 1 if votes[best] else -1
    return layers
