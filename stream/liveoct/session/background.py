"""A new background from the frames that come."""

import time
from collections.abc import Iterator

import numpy as np

from liveoct.engine.hub import Hub
from liveoct.model.description import Description
from liveoct.model.errors import InputError
from liveoct.model.system import System
from liveoct.pipeline.wiring import SOURCE, key_of

LINES, MIN_LINES = 256, 16
_WAIT_S, _POLL_S = 2.0, 0.002


def mean_spectrum(hub: Hub, is_paused: bool) -> tuple[np.ndarray, int]:
    """With the number of lines behind it. Only their mean is kept: tissue left in view would pass for noise."""
    description = hub.supervisor.description
    if description.raw_name != "spectra":
        raise InputError("this source gives images, which have no background")
    total = np.zeros(description.samples)
    count = 0
    for spectra in _coming_spectra(hub, description, is_paused):
        usable = spectra[_is_usable(spectra, description.system)]
        total += usable.sum(axis=0, dtype=np.float64)
        count += len(usable)
        if count >= LINES or is_paused:
            break
    if count < MIN_LINES:
        raise InputError(
            f"only {count} lines came that are neither saturated nor flat, and a background needs {MIN_LINES}; "
            "check the scanner and its light"
        )
    return total / count, count


def _coming_spectra(hub: Hub, description: Description, is_paused: bool) -> Iterator[np.ndarray]:
    """(line, sample) of each new frame, for a few seconds. Of a paused replay, the frame that it shows counts too."""
    seen = None if is_paused else hub.intake.latest
    deadline_s = time.perf_counter() + _WAIT_S + 2 * (description.frame_period_s or 0)
    while time.perf_counter() < deadline_s:
        latest = hub.intake.latest
        if latest is None or latest is seen:
            time.sleep(_POLL_S)
            continue
        seen = latest
        _header, arrays = latest
        spectra = arrays[key_of(SOURCE, "spectra")]
        if spectra.shape[1:] == (description.samples,):
            yield spectra


def _is_usable(spectra: np.ndarray, system: System) -> np.ndarray:
    """bool (line,): finite, and neither flat nor saturated."""
    highest = spectra.max(axis=1)
    is_usable: np.ndarray = np.isfinite(spectra).all(axis=1) & (highest > spectra.min(axis=1))
    if spectra.dtype.kind in "iu":
        is_usable &= highest < system.highest_count(spectra.dtype)
    return is_usable
