"""Sinks whose format wants its sizes first, or one array after another. Their rows wait on disk, not in memory."""

import math
import tempfile
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO

import numpy as np

from liveoct import Frame, disk_errors
from liveoct_plugins.export.file_sink import FileSink


@dataclass
class Spool:
    """One array's rows."""

    file: IO[bytes]
    shape: tuple[int, ...]
    dtype: np.dtype
    rows: int = 0

    def read(self, first: int = 0, count: int | None = None) -> np.ndarray:
        rows = np.empty((self.rows - first if count is None else count, *self.shape), self.dtype)
        self.file.seek(first * math.prod(self.shape) * self.dtype.itemsize)
        self.file.readinto(rows.reshape(-1).view(np.uint8).data)  # type: ignore[attr-defined]
        return rows


class Spooling(FileSink):
    def __post_init__(self) -> None:
        super().__post_init__()
        self._spools: dict[str, Spool] = {}

    @abstractmethod
    def _write_out(self) -> None:
        """Write the file from the spools."""

    def _keeps(self, name: str) -> bool:
        return True

    def write(self, frame: Frame) -> None:
        self._has_frames = True
        self._spool(self._stacker.rows(frame))

    def _finish(self) -> None:
        self._spool(self._stacker.last_rows())
        self._write_out()

    def _spool(self, rows: Iterable[tuple[str, np.ndarray]]) -> None:
        with disk_errors(self.path):
            for name, row in rows:
                if not self._keeps(name):
                    continue
                if name not in self._spools:
                    file = self._files.enter_context(tempfile.TemporaryFile(dir=self.path.parent))  # noqa: SIM115
                    self._spools[name] = Spool(file, row.shape, row.dtype)
                self._spools[name].file.write(np.ascontiguousarray(row).reshape(-1).view(np.uint8).data)
                self._spools[name].rows += 1
