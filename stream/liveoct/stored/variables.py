"""What MAT, HDF5 and `.npz` files share: several arrays, each with a name."""

import math
from abc import ABC, abstractmethod
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from liveoct.model.errors import InputError
from liveoct.stored.blocks import Stored

MAX_VARIABLES = 100_000
MAX_NESTING = 64
MAX_METADATA_BYTES = 64_000_000
METADATA = "metadata"
"""The name under which liveoct's exports say how they were made."""


class Variable(NamedTuple):
    array: Stored
    """With its axes in the order of storage."""
    is_reversed: bool
    """The file shows its axes in the reverse order, as MATLAB does."""
    whole_frames: int | None = None
    """If the writer was stopped before the array was full."""


class Variables(ABC):
    """An open file. Names are as its own program writes them: `scan.data` in MATLAB, `scan/data` in HDF5."""

    is_matlab = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self.shapes: dict[str, tuple[int, ...]] = {}
        """Of the arrays of numbers, with their axes as the file shows them."""
        self.largest = ""
        """The variable with the most elements, of any type."""
        self._most_elements = -1
        self._count = 0
        with ExitStack() as self._resources:
            self._list()
            self._resources = self._resources.pop_all()

    @abstractmethod
    def _list(self) -> None:
        """Call `_count_one` for everything in the file, and `_note` for each array."""

    @abstractmethod
    def open(self, name: str) -> Variable:
        """One of `shapes`. It can be read until the file is closed."""

    def metadata(self) -> str:
        """The text that the file has under the name `metadata`, if any."""
        return ""

    def verify(self) -> None:  # noqa: B027
        """Compare the checksums of the opened arrays, where reading them in parts doesn't."""

    def close(self) -> None:
        self._resources.close()

    def find(self, asked: str) -> str | None:
        """The name of that array. Letter case, and a dot for a slash, matter only where they tell two apart."""
        if asked.strip("/") in self.shapes:
            return asked.strip("/")
        return next((name for name in self.shapes if _plain(name) == _plain(asked)), None)

    def choices(self, names: list[str]) -> str:
        return ", ".join(f"{name!r:.60} {self.shapes[name]}" for name in names[:20]) or "none"

    def _count_one(self, nesting: int) -> None:
        self._count += 1
        if self._count > MAX_VARIABLES:
            raise InputError(f"{self.path} holds over {MAX_VARIABLES:,} variables; save the scans as one array")
        if nesting > MAX_NESTING:
            raise InputError(
                f"{self.path} has structs or groups nested over {MAX_NESTING} deep; save the array by itself"
            )

    def _note(self, name: str, shape: tuple[int, ...], holds_numbers: bool) -> None:
        if holds_numbers:
            self.shapes[name] = shape
        if math.prod(shape) > self._most_elements:
            self.largest, self._most_elements = name, math.prod(shape)


def _plain(name: str) -> str:
    return name.strip().strip("/").replace("/", ".").lower()
