"""From values as a source stores them to values as stages take them: spectra that run one way, and linear power."""

from collections.abc import Iterable, Mapping

import numpy as np

from liveoct.model.buffers import copy_of
from liveoct.model.frame import read_only
from liveoct.model.system import System


def with_sweeps_turned(spectra: np.ndarray) -> np.ndarray:
    """(line, sample), with the second, fourth and so on line reversed."""
    turned = copy_of(spectra)
    turned[1::2] = spectra[1::2, ::-1]
    return read_only(turned)


def decoded_images(arrays: Mapping[str, np.ndarray], channels: Iterable[str], system: System) -> dict[str, np.ndarray]:
    """`intensity` and its further channels as linear power, from the probe down.

    Of complex values, the first channel gives `field` too, and the others stay fields.
    """
    decoded = dict(arrays)
    for name in ("intensity", *channels):
        if name in arrays:
            decoded[name] = _decoded(arrays[name], system)
    if decoded["intensity"].dtype.kind == "c":
        decoded["field"] = decoded["intensity"]
        with np.errstate(over="ignore"):
            decoded["intensity"] = read_only(np.abs(decoded["field"]) ** 2)
    return decoded


def _decoded(stored: np.ndarray, system: System) -> np.ndarray:
    if system.flip_depth:
        stored = stored[:, ::-1]
    with np.errstate(over="ignore"):
        if stored.dtype.kind == "c":
            return read_only(stored.astype(np.complex64))
        return read_only(_as_power(stored.astype(np.float32), system))


def _as_power(image: np.ndarray, system: System) -> np.ndarray:
    if system.content == "db":
        return np.asarray(10 ** (image * np.float32(system.db_per_count / 10)))
    return image**2 if system.content == "amplitude" else image
