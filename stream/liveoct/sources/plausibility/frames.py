"""The check of a source's first lines.

A refusal needs evidence that another reading of the same data is far more likely than the declared one, and names the
key that would give that reading. Plain noise and darkness give no such evidence, and pass.
"""

import numpy as np

from liveoct.model.description import Description
from liveoct.model.errors import InputError
from liveoct.model.system import System
from liveoct.sources.plausibility import content, layout, sweeps
from liveoct.sources.plausibility.calibration import WAY_OUT

MIN_LINES = 16
MAX_SAMPLES = 1 << 21


class FirstLines:
    """Gathers frames until there are lines enough to judge."""

    def __init__(self, description: Description) -> None:
        self._description = description
        self._frames: list[np.ndarray] = []

    def judge(self, raw: np.ndarray) -> bool:
        """Take a frame as its source gives it. True when no more are needed, and `InputError` for a refusal."""
        if raw.dtype.kind not in "iuf" or any(raw.shape[1] != other.shape[1] for other in self._frames):
            return True
        frames = [*self._frames, raw]
        if sum(map(len, frames)) < MIN_LINES:
            self._frames = frames
            return False
        lines = np.concatenate([frame[: max(MAX_SAMPLES // raw.shape[1], MIN_LINES)] for frame in frames])
        with np.errstate(all="ignore"):
            doubt = _doubt(lines, self._description.system, self._description.live)
        if doubt:
            raise InputError(f"{self._description.source}: {doubt}. {WAY_OUT}")
        return True


def _doubt(raw: np.ndarray, system: System, is_live: bool) -> str | None:
    """From the bytes upward, since a fault in those upsets all that follows."""
    has_no_header = bool(system.dtype or system.packing) and not is_live
    if doubt := layout.of_words(raw, has_no_header):
        return doubt
    if not np.isfinite(raw).all():
        raw = raw[np.isfinite(raw).all(axis=1)]
        if len(raw) < MIN_LINES:
            return None
    if has_no_header and (doubt := layout.of_line_length(raw)):
        return doubt
    is_image = system.content != "spectra"
    # A scanner's driver knows its axes and its content. What lies under the beam must not put those in doubt.
    if not is_live:
        of_content = content.of_image(raw, system) if is_image else content.of_spectra(raw)
        if doubt := layout.of_axes(raw, is_image) or of_content:
            return doubt
    return None if is_image else sweeps.of_direction(raw, system)
