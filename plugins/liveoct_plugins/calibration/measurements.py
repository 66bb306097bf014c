"""The lines of a calibration's files, and the fringes in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import liveoct
from liveoct import Description, InputError, System

MAX_LINES = 256
FLAT_TOP_SHARE = 0.003
"""If this share of all counts is at the very highest, the detector has clipped, whatever its bits."""


@dataclass(frozen=True)
class Measurement:
    name: str
    lines: np.ndarray
    """(line, sample) float64."""
    description: Description

    @classmethod
    def of(cls, source: Any, system: System, name: str = "") -> "Measurement":
        """Of a file or a driver, from its start. A file's lines are taken as they are, with no scan pattern."""
        parts: list[np.ndarray] = []
        own = system if name else system.model_copy(update={"scan": liveoct.Scan()})
        with liveoct.open(source, own) as feed:
            if feed.description.raw_name != "spectra":
                raise InputError(f"{feed.name} holds images; calibration needs raw spectra")
            for frame in feed:
                parts.append(frame["spectra"][np.isfinite(frame["spectra"]).all(axis=1)][:MAX_LINES])
                if sum(map(len, parts)) >= MAX_LINES or frame.header.seq > 4 * MAX_LINES:
                    break
        if not sum(map(len, parts)):
            raise InputError(f"{feed.name} has no line of finite numbers; measure it again")
        return cls(name or Path(feed.name).name, np.concatenate(parts)[:MAX_LINES].astype(float), feed.description)

    @property
    def is_saturated(self) -> bool:
        dtype, lines = np.dtype(self.description.dtype), self.lines
        high = self.description.system.highest_count(dtype)
        at_the_top = np.count_nonzero(lines == lines.max())
        # The peaks of a fringe follow the source's spectrum, so only a limit makes many of them equal.
        is_flat = at_the_top > max(FLAT_TOP_SHARE * lines.size, 3 * len(lines)) and dtype.itemsize > 1
        return bool(np.mean((lines >= high).any(axis=1)) > 0.1 or is_flat)


def one_each(arms: Sequence[Measurement], count: int, option: str) -> list[np.ndarray | None]:
    """The mean spectrum that goes with each mirror."""
    if len(arms) not in (0, 1, count):
        raise InputError(
            f"{option} names {len(arms)} files, and there are {count} mirrors; give one for all, or one each"
        )
    return [arms[index % len(arms)].lines.mean(axis=0) if arms else None for index in range(count)]


def fringes_of(
    mirror: Measurement, reference: np.ndarray | None, sample: np.ndarray | None, dark: np.ndarray | None
) -> np.ndarray:
    """(line, sample): what is left without the two arms' own light. Each of those has the dark level in it."""
    if reference is None:
        stored = mirror.description.system.background
        known = stored if isinstance(stored, np.ndarray) else mirror.description.reference_lines
        reference = None if known is None else known.mean(axis=0)
    arms = [arm for arm in (reference, sample) if arm is not None]
    fringes = mirror.lines - sum(arms) + (len(arms) - 1) * (0 if dark is None else dark)
    # Whatever was not measured is smooth, and a fringe is not.
    x = np.linspace(-1, 1, fringes.shape[1])
    smooth = np.polynomial.chebyshev.chebfit(x, fringes.mean(axis=0), 4)
    return np.asarray(fringes - np.polynomial.chebyshev.chebval(x, smooth))
