"""Why lines have no value, what to do about it, and how far the tissue is from the probe."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from liveoct import Description, Frame
from liveoct_plugins.imaging.geometry import usable_depths
from liveoct_plugins.imaging.line_states import ADVICE, NAMES, State, is_unchecked

MIN_SHARE = 0.02
"""Of the lines, for a reason to be told in large letters. Air is told only where there is little else."""
MIN_AIR_SHARE = 0.9
CLOSE_PX = 10
"""A surface this near the top may soon fold over."""
FAR_PX = 32
"""One this near the end of the usable range leaves too little to measure."""
TOO_FAR, UNCHECKED = "Too far: lower the probe", "Not yet checked for blood"
_TEXTS = np.array([*(ADVICE.get(name, "") for name in NAMES), TOO_FAR, UNCHECKED])
_TOO_FAR, _UNCHECKED = len(NAMES), len(NAMES) + 1
"""Their places in `_TEXTS`, after those of the line states."""


class Blank(NamedTuple):
    """A run of lines, without its end."""

    first: int
    stop: int
    text: str


def far_px(description: Description) -> float:
    return usable_depths(description) - FAR_PX


def blanks_of(frame: Frame, description: Description) -> list[Blank]:
    states, surface = _by_line(frame, "line_state", description), _by_line(frame, "surface", description)
    if states is None:
        return []
    reasons = np.where((states >= 0) & (states < len(NAMES)), states, _UNCHECKED).astype(np.intp)
    if surface is not None:
        reasons[(reasons == State.TISSUE) & (surface > far_px(description))] = _TOO_FAR
    if is_unchecked(description, frame.header.place):
        reasons[reasons == State.TISSUE] = _UNCHECKED
    bounds = [0, *(np.flatnonzero(np.diff(reasons)) + 1).tolist(), len(reasons)]
    runs = (Blank(first, stop, str(_TEXTS[reasons[first]])) for first, stop in pairwise(bounds))
    return [run for run in runs if run.text]


def advice_of(blanks: list[Blank], lines: int) -> str:
    """The reason that concerns the most lines, if any concerns enough."""
    shares: dict[str, float] = {}
    for first, stop, text in blanks:
        shares[text] = shares.get(text, 0) + (stop - first) / lines
    told = [text for text, share in shares.items() if share >= (MIN_AIR_SHARE if text == ADVICE["air"] else MIN_SHARE)]
    return max(told, key=shares.__getitem__, default="")


def gauge_of(frame: Frame, description: Description) -> dict[str, Any] | None:
    """The median distance from zero delay, and the range that is fit to measure, as shares of the image's depth."""
    surface = _by_line(frame, "surface", description)
    if surface is None:
        return None
    depth, states = description.axis("depth"), _by_line(frame, "line_state", description)
    if states is not None:  # an instrument is not what the probe should keep its distance from
        surface = np.where(states == State.FOLDED, 0, surface)[states != State.OBSTRUCTED]
    gauge = {"close": CLOSE_PX / depth.size, "far": far_px(description) / depth.size, "share": None, "text": ""}
    known = surface[(surface >= 0) & (surface < depth.size)]
    if known.size:
        median_px = float(np.median(known))
        decimals = 2 if depth.unit == "mm" else 0
        gauge["share"] = median_px / depth.size
        gauge["text"] = f"{median_px * depth.step:.{decimals}f} {depth.unit}"
    return gauge


def _by_line(frame: Frame, name: str, description: Description) -> np.ndarray | None:
    array = frame.arrays.get(name)
    return array if array is not None and array.shape == (description.lines,) else None
