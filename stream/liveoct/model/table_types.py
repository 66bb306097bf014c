"""The kinds of table in a system file, as types that check their values."""

from typing import Annotated, Any

import numpy as np
from numpy.polynomial import Chebyshev
from pydantic import BeforeValidator, PlainSerializer, PlainValidator

MAX_SAMPLES = 65_536
_MAX_SMOOTHING_DEGREE = 16


def _numbers(value: Any) -> np.ndarray:
    try:
        array = np.array(value, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise ValueError("must be a list of numbers, or the name of a file") from None
    if not array.size or not np.isfinite(array).all():
        raise ValueError("is empty, or holds NaN or infinity; give finite numbers")
    return array


def _column(value: Any) -> np.ndarray:
    array = np.atleast_1d(np.squeeze(_numbers(value)))
    if array.ndim != 1:
        raise ValueError(f"has the shape {array.shape}; give a single column")
    return array


def _monotonic(value: Any, may_repeat: bool = False) -> np.ndarray:
    array = _column(value)
    rises = np.diff(array) * np.sign(array[-1] - array[0])
    turns = np.flatnonzero(rises < 0 if may_repeat and rises.any() else rises <= 0)
    if turns.size:
        at = turns[0]
        raise ValueError(
            f"is not monotonic: value {at + 1} is {array[at]:g} and the next is {array[at + 1]:g}; "
            "give a table that only rises or only falls"
        )
    return array


def _k_table(value: Any) -> np.ndarray:
    """Where rounding has left equal neighbours, it is replaced by a smooth curve that rounds to it."""
    array = _column(value)
    ties = np.flatnonzero(np.diff(array) == 0)
    if not ties.size or len(array) > MAX_SAMPLES:
        return _monotonic(array)
    near = array[np.minimum([*(ties - 1).clip(0), *ties, *(ties + 2)], len(array) - 1)]
    last_digit = next((10.0**-digits for digits in range(7) if np.allclose(near, near.round(digits), 2e-7, 0)), 0)
    x = np.linspace(-1, 1, len(array))
    for degree in range(1, min(len(array) // 16, _MAX_SMOOTHING_DEGREE)):
        curve = Chebyshev.fit(x, array, degree)(x)
        if np.abs(curve - array).max() <= 0.6 * last_digit and len(np.unique(array)) > 8:
            # What the first curve that fits still misses is hidden under the last digit.
            return _monotonic(Chebyshev.fit(x, array, degree + 2)(x))
    return _monotonic(array)


def _raw_positions(value: Any) -> np.ndarray:
    """OCTproZ clamps its curves, which leaves level ends. They go on at the slope beside them."""
    array = _column(value)
    if len(moves := np.flatnonzero(np.diff(array))) > 3 and 2 * len(moves) > len(array):
        first, last = moves[0] + 1, moves[-1]
        if first > 1:
            array[:first] = array[first] - (array[first + 1] - array[first]) * np.arange(first, 0, -1)
        if last < len(array) - 2:
            array[last:] = array[last] + (array[last] - array[last - 1]) * np.arange(len(array) - last)
    return _k_table(array)


def _background(value: Any) -> np.ndarray | str:
    if isinstance(value, str) and value == "frame-mean":
        return value
    array = np.atleast_1d(np.squeeze(_numbers(value)))
    return array.reshape(-1, array.shape[-1])


def _rolloff(value: Any) -> np.ndarray:
    array = _numbers(value)
    if array.ndim != 2 or array.shape[1] != 2 or len(array) < 2:
        raise ValueError(f"has the shape {array.shape}; give two or more rows of mm and dB")
    if array[:, 0].min() < 0:
        raise ValueError("has a negative depth; give mm in the first column, and dB in the second")
    _monotonic(array[:, 0])
    return array[np.argsort(array[:, 0])]


def _multiple_scattering(value: Any) -> np.ndarray:
    array = _numbers(value)
    if array.ndim != 2 or array.shape[1] != 2 or len(array) < 2:
        raise ValueError(f"has the shape {array.shape}; give two or more rows of optical depth and dB")
    optical_depth, db = array.T
    if optical_depth[0] != 0 or (np.diff(optical_depth) <= 0).any() or optical_depth[-1] > 100:
        raise ValueError("needs optical depths that rise from 0, to 100 at most, in its first column")
    if not (np.abs(np.diff(db) / np.diff(optical_depth)) < 10 / np.log(10)).all():
        raise ValueError("changes by over 4.34 dB for each unit of optical depth, which is all that the beam loses")
    return array


_as_it_is = PlainSerializer(lambda value: value, return_type=Any)
Column = Annotated[np.ndarray, PlainValidator(_column), _as_it_is]
KTable = Annotated[np.ndarray, PlainValidator(_k_table), _as_it_is]
Positions = Annotated[tuple[float, ...], BeforeValidator(lambda value: _monotonic(value, may_repeat=True).tolist())]
Background = Annotated[np.ndarray | str, PlainValidator(_background), _as_it_is]
RawPositions = Annotated[np.ndarray, PlainValidator(_raw_positions), _as_it_is]
Rolloff = Annotated[np.ndarray, PlainValidator(_rolloff), _as_it_is]
MultipleScattering = Annotated[np.ndarray, PlainValidator(_multiple_scattering), _as_it_is]
