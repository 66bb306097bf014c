"""Sinks whose format takes a frame at a time."""

from abc import ABC, abstractmethod
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from liveoct import Description, Frame, RunError, Stacker, check_output
from liveoct_plugins.export.partial import no_room, whole_file


@dataclass(kw_only=True)
class Streaming(ABC):
    path: Path
    overwrite: bool = False

    def __post_init__(self) -> None:
        check_output(self.path, self.overwrite)
        self._stacker, self._files, self._is_open = Stacker(), ExitStack(), False

    @abstractmethod
    def _open(self, partial: Path, first: Frame) -> None:
        """What must be closed goes on `_files`."""

    @abstractmethod
    def _add(self, frame: Frame) -> None: ...

    @abstractmethod
    def _finish(self) -> None: ...

    def prepare(self, description: Description) -> None:
        self._stacker.describe(description)

    def write(self, frame: Frame) -> None:
        with no_room(self.path):
            if not self._is_open:
                self._is_open = True
                self._open(self._files.enter_context(whole_file(self.path, self.overwrite)), frame)
            self._add(frame)

    def close(self, complete: bool) -> None:
        with suppress(_AbandonedError), self._files:
            if not complete:
                raise _AbandonedError
            if not self._is_open:
                raise RunError(f"{self.path}: no frame came, so there is nothing to write; check the ranges")
            self._finish()


class _AbandonedError(Exception):
    """Unwinds the files without giving them their names."""
