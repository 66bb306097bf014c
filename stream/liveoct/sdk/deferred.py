"""Lazy results: arrays that are made only if someone takes them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

from liveoct.model.frame import read_only


class Deferred:
    """What a stage may give in place of a costly array. Other stages and sinks never see one: they get the array.

    `make` takes no arguments and returns an array of this shape. It may be called after the stage has gone on to other
    frames, so it must not read what those change.
    """

    def __init__(self, shape: tuple[int, ...], dtype: npt.DTypeLike, make: Callable[[], np.ndarray]) -> None:
        self.shape, self.dtype, self.make = tuple(shape), np.dtype(dtype), make
        self.nbytes = math.prod(shape) * self.dtype.itemsize
        self._array: np.ndarray | None = None

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if self._array is None:
            self._array = read_only(self.make())
        return self._array
