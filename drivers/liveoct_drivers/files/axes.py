"""Which axis of an array is which. Names stand in the order of storage, whose last axis varies fastest."""

import re
from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from liveoct import InputError, System

NAMES = ("volume", "frame", "channel", "line", "sample")
MAX_CHANNELS = MIN_LINES = 8
DECISIVE = 5.0
"""How many times more a spectrum must vary along itself than lines do among themselves, to show its axis."""
Names = tuple[str, ...]
AxesSetting = Annotated[
    str | tuple[str, ...] | None, Field(description="In the file's order, such as frame,line,sample.")
]
_SYNONYMS = {"bscan": "frame", "ascan": "line", "aline": "line", "depth": "sample", "pixel": "sample"}
_ORDERS: dict[int, list[Names]] = {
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


def typed_axes(text: str | Sequence[str], shape: tuple[int, ...], where: str) -> Names:
    words = re.findall(r"[a-z]+", (text if isinstance(text, str) else " ".join(text)).lower().replace("-", ""))
    names = tuple(_SYNONYMS.get(stem := word.removesuffix("s"), stem) for word in words)
    if len(names) != len(shape) or len(set(names) & set(NAMES)) < len(names) or "sample" not in names:
        raise InputError(f"{where}: axes is '{text}'; name each of {shape} once, from {', '.join(NAMES)}")
    return names


def usual_axes(shape: tuple[int, ...], where: str) -> Names:
    """Frames, lines and samples, or vortex's five. Of four, only a short last one explains itself."""
    orders = _ORDERS.get(len(shape), [])
    if len(shape) == 4 and shape[-1] <= MAX_CHANNELS:
        return orders[1]
    if not orders or len(shape) == 4 or 0 in shape:
        remedy = _choices(orders) if orders and 0 not in shape else "give (frames, lines, samples) or (lines, samples)"
        raise InputError(f"{where} has the shape {shape}; {remedy}")
    return orders[0]


def fitting_axes(shape: tuple[int, ...], system: System) -> list[Names]:
    """The orders that agree with the lengths which the system file gives."""
    known = {"sample": system.line_length, "line": system.lines}

    def fits(name: str, size: int) -> bool:
        return known.get(name) in (None, size) and (name != "sample" or size > MAX_CHANNELS)

    return [order for order in _ORDERS.get(len(shape), []) if all(map(fits, order, shape))]


def shown_axes(orders: Sequence[Names], first_frame: Callable[[Names], np.ndarray]) -> list[Names]:
    """Those of the orders in which lines are alike and have a shape, as raw spectra on their background do."""

    def looks_right(frame: np.ndarray) -> bool:
        frame = np.nan_to_num(frame[:2048, :8192].astype(np.float32), posinf=0, neginf=0)
        by_sample, by_line = np.median(frame, axis=0), np.median(frame, axis=1)
        shape, unlike, fringes = (
            np.median(np.abs(values - np.median(values)))
            for values in (by_sample, by_line, (frame - by_sample).T - by_line)
        )
        return bool(len(frame) >= MIN_LINES and fringes > 0 and shape > DECISIVE * unlike and shape > fringes)

    return [order for order in orders if looks_right(first_frame(order))]


def ambiguous(shape: tuple[int, ...], orders: Sequence[Names], where: str) -> InputError:
    return InputError(
        f"{where} has the shape {shape}, which doesn't say which axis has the samples; {_choices(orders)}"
    )


def _choices(orders: Sequence[Names]) -> str:
    return "say which with --set source.axes=" + " or ".join(",".join(order) for order in orders)
