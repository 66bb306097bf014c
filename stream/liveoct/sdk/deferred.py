"""Arrays that are made only if someone looks at them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from liveoct.model.frame import read_only


class Deferred:
    """Stands for an array, between workers. Stages and sinks never see one: they get the array.

    Most frames of a fast scanner are never shown, so their images can stay on the GPU, and their maps unbuilt.
    """

    def __init__(
        self, shape: tuple[int, ...], dtype: np.dtype, make: Callable[[], np.ndarray], on_card: int = 0
    ) -> None:
        self.shape, self.dtype, self.nbytes = shape, dtype, math.prod(shape) * dtype.itemsize
        self.on_card = on_card
        """Its address in the GPU's memory, if it is there."""
        self._make = make
        self._array: np.ndarray | None = None

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if self._array is None:
            self._array = read_only(self._make())
        return self._array
