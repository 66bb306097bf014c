"""Files with no header that liveoct knows, whose type and shape the system file states."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from liveoct import Description, InputError, System, note_input, reader
from liveoct.stored import OnDisk
from liveoct_drivers.files.base import FileReader
from liveoct_drivers.files.stack import Stack

if TYPE_CHECKING:
    from liveoct_drivers.hardware.encoding import Encoding

Cut = Annotated[bool, Field(description="Read the whole frames of a file that ends within one.")]
_LONGEST_LIKELY_HEADER_BYTES = 1024


@dataclass(frozen=True)
class _Frames:
    """Each has a header before it, and its samples may be packed."""

    path: Path
    header_bytes: int
    frame_header_bytes: int
    shape: tuple[int, int, int]
    dtype: np.dtype
    packing: "Encoding | None"

    @property
    def sample_bits(self) -> int:
        return self.packing.stored_bits if self.packing else 8 * self.dtype.itemsize

    @property
    def data_bytes(self) -> int:
        """Of one frame, without its header."""
        return (math.prod(self.shape[1:]) * self.sample_bits + 7) // 8

    @property
    def frame_bytes(self) -> int:
        return self.frame_header_bytes + self.data_bytes

    def __getitem__(self, leading: tuple[int, ...]) -> np.ndarray:
        (number,), (_, lines, samples) = leading, self.shape
        offset = self.header_bytes + number * self.frame_bytes + self.frame_header_bytes
        if not self.packing:
            return OnDisk(self.path, offset, (lines, samples), self.dtype)[()]
        packed = OnDisk(self.path, offset, (self.data_bytes,), np.dtype(np.uint8))[()]
        return self.packing.decode(packed, lines, samples)


@reader(recognises=lambda path, head: False)
class Binary(FileReader):
    """Takes a file that no other reader knows, by `dtype` or `packing`. Without `lines`, it is one frame."""

    has_header = False

    def __init__(self, path: Path, *, cut: Cut = False) -> None:
        super().__init__(path)
        self._cut = cut
        note_input(path)  # which may lie beside the file that was named

    def _open(self, system: System) -> Description:
        if not (samples := system.line_length) or not (system.dtype or system.packing):
            raise InputError(f"{self._path} has no header; give samples, dtype and perhaps lines in a system file")
        frames = self._lay_out(system, system.lines, samples, np.dtype(system.dtype or "uint16"))
        return self._stack.describe(system, {"bits": frames.packing.bits} if frames.packing else None)

    def _frames_from(self, first: int) -> Iterator[np.ndarray]:
        return (only for (only,) in self._stack.channels_from(first))

    def _lay_out(self, system: System, lines: int | None, samples: int, dtype: np.dtype) -> _Frames:
        """A size that doesn't fit is more often a wrong shape than a cut, and a wrong shape gives a wrong picture."""
        size = max(self._path.stat().st_size - system.header_bytes, 0)
        headers, packing = (system.header_bytes, system.frame_header_bytes), self._packing(system, dtype)
        frames = _Frames(self._path, *headers, (1, lines or 1, samples), dtype, packing)
        if not lines:
            whole_lines = 8 * (size - system.frame_header_bytes) // (samples * frames.sample_bits)
            frames = replace(frames, shape=(1, max(whole_lines, 1), samples))
        count, rest = divmod(size, frames.frame_bytes)
        if not count or (rest and not self._cut):
            unit = f"frames of {lines} lines" if lines else "lines"
            raise InputError(
                f"{self._path} has {size} bytes of data, which are no whole number of {unit} of {samples} "
                f"{system.packing or dtype.name} samples; {_remedy(frames, count, bool(lines))}"
            )
        if rest:
            self._note_unfinished(count)
        frames = replace(frames, shape=(count, *frames.shape[1:]))
        self._stack = Stack(frames, ("frame", "line", "sample"), None, str(self._path))
        return frames

    def _packing(self, system: System, dtype: np.dtype) -> "Encoding | None":
        if not system.packing:
            return None
        if dtype != np.uint16:
            raise InputError(f"{self._path}: packing gives uint16 samples, but dtype is {system.dtype}; leave that out")
        from liveoct_drivers.hardware.encoding import Encoding  # which loads a compiler

        return Encoding.of_pixel_format(system.packing)


def _remedy(frames: _Frames, count: int, has_lines: bool) -> str:
    keys = "check samples, lines, dtype, packing, header_bytes and frame_header_bytes"
    if not count:
        return keys
    remedy = f"{keys}, or if the file is cut, add --set source.cut=true"
    size = frames.path.stat().st_size
    # What was taken for the file's header may stand before each frame, as LabVIEW's two sizes do.
    header_bytes = frames.header_bytes if size % (frames.header_bytes + frames.data_bytes) else 0
    whole, spare_bytes = divmod(size - header_bytes, frames.data_bytes)
    each, rest = divmod(spare_bytes, whole)
    if has_lines and whole > 1 and not rest and 0 < each <= _LONGEST_LIKELY_HEADER_BYTES:
        return f"they would fit with frame_header_bytes = {each} and header_bytes = {header_bytes}. Else {remedy}"
    return remedy
