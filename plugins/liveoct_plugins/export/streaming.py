"""Sinks whose format takes a frame at a time."""

from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from liveoct import Frame
from liveoct_plugins.export.file_sink import FileSink
from liveoct_plugins.export.partial import no_room, whole_file


class Streaming(FileSink, ABC):
    @abstractmethod
    def _open(self, partial: Path, first: Frame) -> None:
        """What must be closed goes on `_files`."""

    @abstractmethod
    def _add(self, frame: Frame) -> None: ...

    @abstractmethod
    def _finish(self) -> None: ...

    def write(self, frame: Frame) -> None:
        with no_room(self.path):
            if not self._has_frames:
                self._has_frames = True
                self._open(self._files.enter_context(whole_file(self.path, self.overwrite)), frame)
            self._add(frame)

    def close(self, complete: bool) -> None:
        with suppress(_AbandonedError), self._files:
            if not complete:
                raise _AbandonedError
            self._check_not_empty()
            self._finish()


class _AbandonedError(Exception):
    """Unwinds the files without giving them their names."""
