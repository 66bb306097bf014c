"""When and where a frame was taken, for the provenance of formats that have no array for it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from liveoct import Header

_DECIMALS = 6  # of a millimetre


class Stamp(NamedTuple):
    """Its fields are keys of the provenance. The defaults stand for a frame that is missing."""

    seq: int = -1
    utc_ns: int = 0
    line_positions_mm: np.ndarray | None = None
    """(point, 2), at even steps from the first line to the last."""

    @classmethod
    def of(cls, header: Header) -> "Stamp":
        positions_mm = header.line_positions_mm
        return cls(header.seq, header.utc_ns, None if positions_mm is None else _fewest_points(positions_mm))


def by_key(stamps: Sequence[Stamp], shape: tuple[int, ...]) -> dict[str, object]:
    """Each key with nested lists of that shape. Where no frame has positions, their key is left out."""
    seq, utc_ns, positions_mm = np.empty((3, len(stamps)), object)
    for index, stamp in enumerate(stamps):
        seq[index], utc_ns[index] = stamp.seq, stamp.utc_ns
        if (points_mm := stamp.line_positions_mm) is not None:
            positions_mm[index] = np.ma.masked_invalid(points_mm).tolist()  # as null, since JSON has no NaN
    tables = {"seq": seq, "utc_ns": utc_ns}
    if any(points is not None for points in positions_mm):
        tables["line_positions_mm"] = positions_mm
    return {key: table.reshape(shape).tolist() for key, table in tables.items()}


def _fewest_points(positions_mm: np.ndarray) -> np.ndarray:
    """Evenly spaced lines on a straight stretch need only its ends, which keeps a long scan's header small."""
    ends_mm = positions_mm[[0, -1]]
    is_even = np.allclose(
        np.linspace(ends_mm[0], ends_mm[1], len(positions_mm)), positions_mm, rtol=0, atol=10**-_DECIMALS
    )
    return np.round((ends_mm if is_even else positions_mm).astype(float), _DECIMALS)
