"""Clipping at a limit that nobody has declared: samples in the top of their word, or fewer bits than it has.

The peaks of fringes thin out toward the highest, so only a limit makes many counts equal to a frame's highest.
"""

from collections.abc import Callable

import numpy as np

from liveoct import System

MIN_PILE, PILE_FACTOR = 8, 4
"""So many counts at the extreme are a pile, if they are this many times those at the next value in their lines."""
MIN_PLACES = 3
"""A hot pixel is the highest in every line too, but always at the same sample."""
MIN_FULL_SCALE_BITS = 8


def may_clip_unseen(system: System, dtype: np.dtype) -> bool:
    """Unless `bits` gives a limit, the type's own is all that is known, and a detector may stop short of that."""
    return dtype.itemsize > 1 and (system.bits is None or (dtype.kind in "iu" and system.bits >= 8 * dtype.itemsize))


def clipped_lines(extremes: np.ndarray, lines_of: Callable[[np.ndarray], np.ndarray], sign: int) -> np.ndarray:
    """The numbers of the lines that reach a limit.

    `extremes` has each line's highest count or, with a `sign` of -1, its lowest. `lines_of` gives lines by number.
    """
    limit = (np.fmax if sign > 0 else np.fmin).reduce(extremes)
    numbers = np.flatnonzero(extremes == limit)
    if not (np.isfinite(limit) and sign * float(limit) > 0):
        return numbers[:0]
    lines = lines_of(numbers)
    at_limit = lines == limit
    pile = np.count_nonzero(at_limit)
    if pile < MIN_PLACES or np.count_nonzero(at_limit.any(axis=0)) < MIN_PLACES:
        return numbers[:0]
    if _is_full_scale(float(limit)):
        return numbers
    is_flat = at_limit.all(axis=1)
    others = sign * lines[~at_limit].astype(np.float64)
    beside = int(np.count_nonzero(others == others.max(initial=-np.inf)))
    return numbers if np.count_nonzero(at_limit[~is_flat]) >= max(MIN_PILE, PILE_FACTOR * beside) else numbers[:0]


def _is_full_scale(count: float) -> bool:
    """In binary it is ones and then zeros, as 4095 and 65520 are. The lowest of signed samples is a power of two."""
    if not count.is_integer():
        return False
    digits = f"{abs(int(count)):b}"
    if count < 0:
        return len(digits) >= MIN_FULL_SCALE_BITS and digits.count("1") == 1
    return "0" not in digits.rstrip("0") and digits.count("1") >= MIN_FULL_SCALE_BITS
