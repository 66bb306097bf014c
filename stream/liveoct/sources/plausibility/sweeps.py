"""Whether spectra run the way that their k table does. The wrong way blurs the tissue's edge."""

import logging

import numpy as np

from liveoct.model.system import System

log = logging.getLogger("liveoct")

_MIN_SAMPLES = 128
_BANDS = 8
_MAX_SAMPLES = 1 << 16
_MIN_PAIRS = 8
_FIRST_DEPTH = 8
"""Above it lies the source's own spectrum."""
_BOX_PX, _EDGE_PX = 6, 8
_MIN_GAIN_DB = 2.0
_ALTERNATING = "give alternating_sweeps = true"


def of_direction(raw: np.ndarray, system: System) -> str | None:
    """A doubt, or None."""
    if raw.shape[1] < _MIN_SAMPLES:
        return None
    pairs = raw[: len(raw) // 2 * 2].reshape(-1, 2, raw.shape[1])
    step = max(len(pairs) // max(_MAX_SAMPLES // pairs[0].size, _MIN_PAIRS), 1)
    even, odd = pairs[::step].astype(np.float32).swapaxes(0, 1)
    if _backgrounds_are_mirrored(even, odd):
        return f"every other line is the mirror image of its neighbours; {_ALTERNATING}"
    if not system.has_k_table:
        return None
    halves = [lines - np.median(lines, axis=0) for lines in (even, odd)]
    if _is_at_zero_delay(halves[0]):
        return None
    less_db, more_db = sorted(_gain_by_reversing_db(fringes, system) for fringes in halves)
    if less_db < -_MIN_GAIN_DB and more_db > _MIN_GAIN_DB:
        return f"every other line is sharper when it is read backwards; {_ALTERNATING}"
    if less_db < _MIN_GAIN_DB:
        return None
    doubt = (
        f"its edges are over {less_db:.0f} dB steeper when the spectra are read backwards; "
        f"reverse the table {system.k_table_key}, or check that it is of that kind, and dispersion_rad"
    )
    if not _could_be_dispersion(np.concatenate(halves), system):
        return doubt
    log.warning("the image is blurred: %s", doubt)
    return None


def _backgrounds_are_mirrored(even: np.ndarray, odd: np.ndarray) -> bool:
    """In a few broad bands, which fringes don't reach."""
    edges = np.linspace(0, even.shape[1], _BANDS + 1).round().astype(np.intp)
    even, odd = (np.add.reduceat(lines, edges[:-1], axis=1) / np.diff(edges) for lines in (even, odd))
    as_it_is, mirrored = (np.abs((even - other).mean(axis=0)).mean() for other in (odd, odd[:, ::-1]))
    chance = (even - odd).std(axis=0).mean() / np.sqrt(len(even))
    return bool(as_it_is > 3 * mirrored and as_it_is > 5 * chance)


def _is_at_zero_delay(fringes: np.ndarray) -> bool:
    """A reflector there has no edge to judge by."""
    power = (np.abs(np.fft.rfft(fringes - fringes.mean(axis=1, keepdims=True))) ** 2).sum(axis=0)
    return bool(power[: _FIRST_DEPTH + _BOX_PX + _EDGE_PX].sum() > 0.8 * power.sum())


def _gain_by_reversing_db(fringes: np.ndarray, system: System) -> float:
    """Less three times its standard error, so that chance gives none."""
    phase_rad = system.dispersion_phase_rad(fringes.shape[1])
    as_declared, backwards = (_edges_db(_on_even_k(own, system), phase_rad) for own in (fringes, fringes[:, ::-1]))
    gains_db = backwards - as_declared
    mean_db, doubt_db = gains_db.mean(), 3 * gains_db.std() / np.sqrt(len(fringes))
    return float(np.sign(mean_db) * max(abs(mean_db) - doubt_db, 0))


def _could_be_dispersion(fringes: np.ndarray, system: System) -> bool:
    """At one depth, a wrong table and a wrong dispersion blur alike, and one can undo the other by chance."""
    samples = fringes.shape[1]
    even_k, given_rad = _on_even_k(fringes, system), system.dispersion_phase_rad(samples)
    backwards_db = _edges_db(_on_even_k(fringes[:, ::-1], system), given_rad).mean()
    if _edges_db(even_k, -given_rad).mean() > backwards_db - _MIN_GAIN_DB:  # the sample is beyond zero delay
        return True
    parabola, best_rad = np.linspace(-1, 1, samples) ** 2, 0.0
    for reach_rad in samples / np.array([4, 40]):
        trials_rad = best_rad + np.linspace(-reach_rad, reach_rad, 21)
        best_db, best_rad = max((_edges_db(even_k, given_rad + own * parabola).mean(), own) for own in trials_rad)
    # That a measured dispersion fits the reversed spectra is itself evidence.
    return bool(best_db > backwards_db + (_MIN_GAIN_DB if given_rad.any() else -_MIN_GAIN_DB / 2))


def _on_even_k(fringes: np.ndarray, system: System) -> np.ndarray:
    samples = fringes.shape[1]
    places = np.interp(np.arange(samples), system.sample_places(samples), np.arange(samples))
    left = np.minimum(places.astype(np.intp), samples - 2)
    share = (places - left).astype(np.float32)
    resampled = fringes[:, left] * (1 - share) + fringes[:, left + 1] * share
    return np.asarray(resampled * np.hanning(samples).astype(np.float32))


def _edges_db(even_k: np.ndarray, phase_rad: np.ndarray) -> np.ndarray:
    """(line,): the greatest step in its smoothed power."""
    field = np.fft.fft(even_k * np.exp(-1j * phase_rad).astype(np.complex64))
    sums = np.cumsum(np.abs(field[:, _FIRST_DEPTH : even_k.shape[1] // 2]) ** 2, axis=1, dtype=np.float64)
    db = 10 * np.log10(sums[:, _BOX_PX:] - sums[:, :-_BOX_PX] + 1e-9 * sums[:, -1:] + 1e-30)
    return np.asarray(np.abs(db[:, _EDGE_PX:] - db[:, :-_EDGE_PX]).max(axis=1))
