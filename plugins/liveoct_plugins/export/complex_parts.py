"""A complex array in a format that holds only real numbers: as its magnitude, and its phase in radians."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from liveoct import ArraySpec

_TAKERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {"": np.asarray, "magnitude": np.abs, "phase": np.angle}


class Part(NamedTuple):
    """A real array as a whole, or the magnitude or the phase of a complex one."""

    array: str
    kind: str = ""

    @property
    def name(self) -> str:
        return f"{self.array}_{self.kind}" if self.kind else self.array

    def of(self, values: np.ndarray) -> np.ndarray:
        return _TAKERS[self.kind](values)

    def spec(self, whole: ArraySpec) -> ArraySpec:
        if not self.kind:
            return whole
        changes = {"dtype": "float32", "label": f"{whole.label or self.array}, {self.kind}"}
        if self.kind == "phase":
            return whole.model_copy(update={**changes, "unit": "rad", "range": (-np.pi, np.pi)})
        return whole.model_copy(update=changes)


def parts_of(array: str, dtype: npt.DTypeLike) -> list[Part]:
    if np.dtype(dtype).kind == "c":
        return [Part(array, "magnitude"), Part(array, "phase")]
    return [Part(array)]
