"""Which axis of an array is which. Names stand in the order of storage, whose last axis varies fastest."""

import re
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from liveoct.model.errors import InputError

NAMES = ("volume", "frame", "channel", "line", "sample")
MAX_CHANNELS = 8
Names = tuple[str, ...]
AxesSetting = Annotated[
    str | tuple[str, ...] | None, Field(description="In the file's order, such as frame,line,sample.")
]
ChannelSetting = Annotated[Annotated[int, Field(ge=0)] | None, Field(description="From 0, to read only that one.")]
ORDERS: dict[int, list[Names]] = {
    1: [("sample",)],
    2: [("line", "sample"), ("sample", "line")],
    3: [
        ("frame", "line", "sample"),
        ("frame", "sample", "line"),
        ("sample", "line", "frame"),
        ("line", "sample", "frame"),
    ],
    4: [("volume", "frame", "line", "sample"), ("frame", "line", "sample", "channel")],
    5: [("volume", "frame", "line", "sample", "channel")],
}
"""Those that are met, by the number of axes. The first is the usual one."""
_SYNONYMS = {"bscan": "frame", "ascan": "line", "aline": "line", "depth": "sample", "pixel": "sample"}


def typed_axes(text: str | Sequence[str], shape: tuple[int, ...], where: str) -> Names:
    words = re.findall(r"[a-z]+", (text if isinstance(text, str) else " ".join(text)).lower().replace("-", ""))
    stems = (word.removesuffix("s") for word in words)
    names = tuple(_SYNONYMS.get(stem, stem) for stem in stems)
    if len(names) != len(shape) or len(set(names) & set(NAMES)) < len(names) or "sample" not in names:
        raise InputError(f"{where}: axes is '{text}'; name each of {shape} once, from {', '.join(NAMES)}")
    return names


def usual_axes(shape: tuple[int, ...], where: str) -> Names:
    """Frames, lines and samples, or vortex's five. Of four, only a short last one explains itself."""
    if len(shape) not in ORDERS or 0 in shape:
        raise InputError(f"{where} has the shape {shape}; give (frames, lines, samples) or (lines, samples)")
    if len(shape) != 4:
        return ORDERS[len(shape)][0]
    if shape[-1] > MAX_CHANNELS:
        raise ambiguous(shape, ORDERS[4], where)
    return ORDERS[4][1]


def ambiguous(shape: tuple[int, ...], orders: Sequence[Names], where: str) -> InputError:
    choices = " or ".join(",".join(order) for order in orders)
    return InputError(
        f"{where} has the shape {shape}, which doesn't say which axis has the samples; "
        f"say which with --set source.axes={choices}"
    )


def check_channel(channel: int | None, channels: int, where: str) -> None:
    if (channel is None and channels != 1) or (channel or 0) >= channels:
        raise InputError(f"{where} has {channels} channels; choose one, counting from 0, with --set source.channel=N")


def in_order(array: np.ndarray, names: Names) -> np.ndarray:
    """A view with all five axes, in the order of `NAMES`."""
    missing = [name for name in NAMES if name not in names]
    padded = np.expand_dims(array, tuple(range(len(names), len(NAMES))))
    return padded.transpose([[*names, *missing].index(name) for name in NAMES])
