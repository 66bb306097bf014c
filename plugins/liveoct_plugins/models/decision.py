"""From scores to a class, or to unknown, and the arrays in which every classifier gives that."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from liveoct import ArraySpec

GIVES = ("tissue_class", "tissue_probability", "tissue_confidence")
MARGIN_SHARE = 0.35
"""Of the range that a trait had in training. So far beyond either end, an input still counts as familiar."""


class Part(BaseModel):
    """Of a model's file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Limits(Part):
    """Of each trait of an input. Beyond them a model has seen nothing like it, and must not guess."""

    low: list[float]
    high: list[float]

    @model_validator(mode="after")
    def _pair_up(self) -> Self:
        if len(self.low) != len(self.high):
            raise ValueError("must have as many low values as high ones")
        return self

    @classmethod
    def fit(cls, traits: np.ndarray, least_margins: Sequence[float]) -> Self:
        low, high = np.percentile(traits, [0.2, 99.8], axis=0)
        margin = np.maximum(MARGIN_SHARE * (high - low), least_margins)
        return cls(low=(low - margin).tolist(), high=(high + margin).tolist())

    def hold(self, traits: np.ndarray) -> np.ndarray:
        """(input,) bool, of (input, trait). False for NaN."""
        inside = np.ones(len(traits), bool)
        for values, low, high in zip(traits.T, self.low, self.high, strict=True):
            inside &= (values >= low) & (values <= high)
        return inside


def softmax(scores: np.ndarray) -> np.ndarray:
    """Over the last axis."""
    by_class = np.moveaxis(scores, -1, 0).astype(np.float32, order="C")  # NumPy is slow along a short last axis
    odds = np.exp(by_class - by_class.max(axis=0))
    return np.moveaxis(np.asarray(odds / odds.sum(axis=0)), 0, -1)


def margin(scores: np.ndarray) -> np.ndarray:
    """(input,): of the best class over the next, of (input, class)."""
    best, second = np.full((2, len(scores)), -np.inf, np.float32)
    for values in scores.T:
        best, second = np.maximum(best, values), np.maximum(second, np.minimum(best, values))
    return np.asarray(best - second)


def decided(probability: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The arrays of `GIVES`, from (line, class) with NaN for unknown."""
    confidence = margin(probability)
    kind = np.where(np.isnan(confidence), -1, probability.argmax(axis=1)).astype(np.int16)
    return kind, np.ascontiguousarray(probability, np.float32), confidence


def specs_for(classes: Sequence[str], remark: str, notes: Sequence[str]) -> dict[str, ArraySpec]:
    """`remark` goes into each label, and so is on screen wherever a result is."""
    share = ArraySpec(axes=("line",), dtype="float32", range=(0, 1), notes=tuple(notes))
    named: dict[str, object] = {"class_names": tuple(classes)}
    own: dict[str, dict[str, object]] = {
        "tissue_class": named | {"dtype": "int16", "range": None, "label": f"tissue class{remark}"},
        "tissue_probability": named | {"axes": ("line", "class"), "label": f"probability{remark}"},
        "tissue_confidence": {"label": f"confidence{remark}"},
        "tissue_layers": named | {"axes": ("line", "depth"), "dtype": "int16", "range": None},
    }
    own["tissue_layers"] |= {"label": f"tissue class by depth{remark}"}
    return {name: share.model_copy(update=values) for name, values in own.items()}
