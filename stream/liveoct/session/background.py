"""A new background from the frames that come."""

import time

import numpy as np

from liveoct.engine.hub import Hub
from liveoct.model.errors import InputError
from liveoct.pipeline.wiring import SOURCE, key_of

LINES, MIN_LINES = 256, 16
_WAIT_S, _POLL_S = 2.0, 0.002


def mean_spectrum(hub: Hub, is_paused: bool) -> tuple[np.ndarray, int]:
    """With the number of lines behind it. Only their mean is kept: tissue left in view would pass for noise."""
    description, key = hub.supervisor.description, key_of(SOURCE, "spectra")
    if description.raw_name != "spectra":
        raise InputError("this source gives images, which have no background")
    total, count = np.zeros(description.samples), 0
    seen = None if is_paused else hub.intake.latest
    deadline_s = time.monotonic() + _WAIT_S + 2 * (description.frame_period_s or 0)
    while count < LINES and time.monotonic() < deadline_s:
        if (latest := hub.intake.latest) is seen or not latest or latest[1][key].shape[1:] != total.shape:
            time.sleep(_POLL_S)
            continue
        seen, lines = latest, latest[1][key]
        usable = np.isfinite(lines).all(axis=1) & (lines.max(axis=1) > lines.min(axis=1))
        if lines.dtype.kind in "iu":
            usable &= lines.max(axis=1) < description.system.highest_count(lines.dtype)
        total, count = total + lines[usable].sum(axis=0, dtype=np.float64), count + int(usable.sum())
        if is_paused:
            break
    if count < MIN_LINES:
        raise InputError(
            f"only {count} lines came that are neither saturated nor flat, and a background needs {MIN_LINES}; "
            "check the scanner and its light"
        )
    return total / count, count
