"""Which of a Thorlabs frame's lines are reference and which are image, for its files and its live driver alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from liveoct import Description, Frame, Header, InputError, System, frames_shape, reader
from liveoct.stored import OnDisk
from liveoct_drivers.files.base import FileReader

MAX_HEADER_BYTES = 4_000_000


@dataclass(frozen=True)
class Layout:
    """A frame has more lines than were asked for, and its two regions need not touch."""

    where: str
    reference: range
    scan: range

    def check(self, shape: tuple[int, ...], scan_lines: int = 0) -> None:
        regions = (self.reference, self.scan)
        if not self.scan or any(r and not 0 <= r.start < r.stop <= shape[0] for r in regions):
            raise InputError(f"{self.where}: its regions {regions} don't lie in its {shape[0]} lines")
        if scan_lines not in (0, len(self.scan)):
            raise InputError(
                f"{self.where}: a frame has {len(self.scan)} image lines, not {scan_lines}; turn averaging off"
            )

    def reference_lines(self, lines: np.ndarray) -> np.ndarray | None:
        return lines[self.reference.start : self.reference.stop] if self.reference else None

    def scan_lines(self, lines: np.ndarray) -> np.ndarray:
        return lines[self.scan.start : self.scan.stop]

    def frame(self, lines: np.ndarray) -> Frame:
        """With the mean of its own reference lines, since the source drifts in a long scan."""
        reference = self.reference_lines(lines)
        header = Header(reference=None if reference is None else reference.mean(axis=0).astype(np.float32))
        return Frame(header, {"spectra": self.scan_lines(lines)})


def is_srr(path: Path, head: bytes) -> bool:
    return head.startswith(b"headersize=")


@reader(recognises=is_srr)
class Srr(FileReader):
    """The raw export of Thorlabs' SDK. It has no chirp, so that comes from a system file."""

    def _open(self, system: System) -> Description:
        try:
            with self._path.open("rb") as file:
                header_bytes = int(file.readline(40).partition(b"=")[2])
                if not 0 <= header_bytes <= MAX_HEADER_BYTES:
                    raise ValueError(f"headersize must be from 0 to {MAX_HEADER_BYTES:,}")
                text = file.read(header_bytes).decode("ascii")
                self._offset = file.tell()
            keys = dict(line.strip().split("=", 1) for line in text.splitlines() if "=" in line)
            samples, lines, self._frames = (int(keys[f"size{axis}"]) for axis in (1, 2, 3))
            self._dtype = np.dtype(f"<u{int(keys['bpp']) // 8}")
            ends = ([int(end) for end in keys[f"{kind}regions"].split(",")[1:] if end] for kind in ("apo", "scan"))
            regions = [range(*own) if own else range(0) for own in ends]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self._path} has a header that can't be read ({error!r:.100}); export it again"
            ) from None
        self._layout, self._shape = Layout(str(self._path), regions[0], regions[1]), (lines, samples)
        self._layout.check(self._shape)
        expected = self._offset + self._frames * lines * samples * self._dtype.itemsize
        size = self._path.stat().st_size
        if size != expected or min(samples, self._frames) < 1:
            raise InputError(f"{self._path} has {size} bytes, but its header says {expected}; copy it again")
        frames_shape(self._shape, self._dtype, str(self._path))
        reference = self._layout.reference_lines(self._lines_of(0))
        return Description(
            frames=self._frames,
            lines=len(self._layout.scan),
            samples=samples,
            dtype=self._dtype.name,
            reference_lines=reference,
        )

    def _frames_from(self, first: int) -> Iterator[Frame]:
        return (self._layout.frame(self._lines_of(index)) for index in range(first, self._frames))

    def _lines_of(self, index: int) -> np.ndarray:
        return OnDisk(self._path, self._offset, (self._frames, *self._shape), self._dtype)[index,]
