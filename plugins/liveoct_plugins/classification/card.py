"""A model card: all that is needed to run someone's ONNX network."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveFloat, field_validator

from liveoct import InputError, read_toml, validate
from liveoct_plugins.models.model import MAX_CLASSES

_LETTERS = {"n": "batch", "b": "batch", "c": "channel", "h": "depth", "w": "line"}
_SYNONYMS = {"lines": "line", "channels": "channel", "class": "channel"}


def _axis_names(value: Any) -> Any:
    """From "NHWC", from names with commas between them, or from a list."""
    if isinstance(value, str):
        is_short = len(value) <= 4 and set(value.lower()) <= set(_LETTERS)
        value = [_LETTERS[letter] for letter in value.lower()] if is_short else re.findall(r"\w+", value)
    if not isinstance(value, list | tuple):
        return value
    names = [str(name).lower() for name in value]
    return [_SYNONYMS.get(name, name) for name in names]


Axes = Annotated[tuple[Literal["batch", "channel", "depth", "line"], ...], BeforeValidator(_axis_names)]
Pixels = Annotated[int, Field(ge=1, le=8192)]


class Card(BaseModel):
    """docs/reference/models.md explains each key. Pairs are depth, then lines."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    version: Literal[1] = 1
    classes: tuple[str, ...] = Field(min_length=2, max_length=MAX_CLASSES)
    array: str = "intensity"
    size_px: tuple[Pixels, Pixels]
    size_um: tuple[PositiveFloat, PositiveFloat] | None = None
    whole_frame: bool = False
    top_px: int = Field(default=0, ge=0, le=8192)
    overlap_px: int = Field(default=0, ge=0)
    median_px: int = Field(default=1, ge=1, le=15)
    gain: PositiveFloat = 1.0
    scaling: Literal["none", "amplitude", "log", "log1p", "db"]
    clip: tuple[float, float] | None = None
    mean: float = 0.0
    std: PositiveFloat = 1.0
    normalise: Literal["none", "zero-mean", "z-score", "min-max"] = "none"
    familiar: tuple[float, float] | None = None
    axes: Axes
    output: Literal["patch", "pixel"] = "patch"
    output_axes: Axes | None = None
    activation: Literal["none", "softmax", "sigmoid", "sum"] = "none"
    input_name: str = ""
    output_name: str = ""
    instrument: str = ""
    simulated: bool = False

    @field_validator("axes", "output_axes")
    @classmethod
    def _has_each_once(cls, axes: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if axes and (axes[0] != "batch" or len(set(axes)) < len(axes) or not {"depth", "line"} <= set(axes)):
            raise ValueError(f"is {', '.join(axes)}; begin with batch, and name depth, line and any channel once")
        return axes

    @field_validator("clip", "familiar")
    @classmethod
    def _rises(cls, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        if ends and ends[0] >= ends[1]:
            raise ValueError(f"is {list(ends)}; give the low end, then the high one")
        return ends

    @field_validator("classes")
    @classmethod
    def _differ(cls, classes: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(classes)) < len(classes):
            raise ValueError("has a name twice; give each output its own")
        return classes

    @classmethod
    def load(cls, path: Path) -> Self:
        card = validate(cls, read_toml(path), str(path))
        if card.whole_frame and (card.size_um or card.top_px or card.overlap_px):
            raise InputError(f"{path}: with whole_frame there are no patches; leave out size_um, top_px and overlap_px")
        if card.overlap_px > 0.9 * card.size_px[1]:
            raise InputError(f"{path}: overlap_px is {card.overlap_px}, of {card.size_px[1]} lines; lower it")
        return card
