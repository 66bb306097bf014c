"""Sinks whose format wants its sizes first, or one array after another. Their rows wait on disk, not in memory."""

import math
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from liveoct import Description, Frame, RunError, Stacker, check_output
from liveoct_plugins.export.partial import no_room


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


@dataclass(kw_only=True)
class Spooling(ABC):
    path: Path
    overwrite: bool = False

    def __post_init__(self) -> None:
        check_output(self.path, self.overwrite)
        self._stacker, self._spools, self._files = Stacker(), dict[str, Spool](), ExitStack()

    @abstractmethod
    def _finish(self) -> None:
        """Write the file from the spools."""

    def _keeps(self, name: str) -> bool:
        return True

    def prepare(self, description: Description) -> None:
        self._stacker.describe(description)

    def write(self, frame: Frame) -> None:
        self._spool(self._stacker.rows(frame))

    def close(self, complete: bool) -> None:
        with self._files:
            if complete:
                self._spool(self._stacker.last_rows())
                if not self._spools:
                    raise RunError(f"{self.path}: no frame came, so there is nothing to write; check the ranges")
                self._finish()

    def _spool(self, rows: Mapping[str, np.ndarray]) -> None:
        with no_room(self.path):
            for name in filter(self._keeps, rows):
                if name not in self._spools:
                    file = self._files.enter_context(tempfile.TemporaryFile(dir=self.path.parent))  # noqa: SIM115
                    self._spools[name] = Spool(file, rows[name].shape, rows[name].dtype)
                self._spools[name].file.write(rows[name].reshape(-1).view(np.uint8).data)
                self._spools[name].rows += 1
