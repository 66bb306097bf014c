"""Files with no header that liveoct knows, whose type and shape the system file states."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from liveoct import Description, InputError, System, note_input, reader
from liveoct_drivers.files.blocks import OnDisk
from liveoct_drivers.files.stack import Stack, StackReader

Cut = Annotated[bool, Field(description="Read the whole frames of a file that ends within one.")]


@reader(recognises=lambda path, head: False)
class Binary(StackReader):
    """Takes a file that no other reader knows, if the system has a `dtype`. Without `lines`, it is one frame."""

    def __init__(self, path: Path, *, cut: Cut = False) -> None:
        self._path, self._cut = path, cut
        note_input(path)  # which may lie beside the file that was named

    def open(self, system: System) -> Description:
        if not (samples := system.line_length) or not system.dtype:
            raise InputError(f"{self._path} has no header; give samples, dtype and perhaps lines in a system file")
        self._lay_out(system.header_bytes, system.lines, samples, np.dtype(system.dtype))
        return self._stack.describe(system)

    def _lay_out(self, offset: int, lines: int | None, samples: int, dtype: np.dtype) -> None:
        """A size that doesn't fit is more often a wrong shape than a cut, and a wrong shape gives a wrong picture."""
        size = max(self._path.stat().st_size - offset, 0)
        count, rest = divmod(size, (lines or 1) * samples * dtype.itemsize)
        if not count or (rest and not self._cut):
            raise InputError(
                f"{self._path} has {size} bytes of data, which are no whole number of "
                + (f"frames of {lines} " if lines else "")
                + f"lines of {samples} {dtype.name} samples; check samples, lines, dtype and header_bytes"
                + ", or if the file is cut, add --set source.cut=true" * bool(count)
            )
        shape = (count, lines, samples) if lines else (1, count, samples)
        if rest:
            self._note_unfinished(self._path, shape[0])
        self._stack = Stack(
            OnDisk(self._path, offset, shape, dtype), ("frame", "line", "sample"), None, str(self._path)
        )
