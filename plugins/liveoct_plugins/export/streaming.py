"""Sinks whose format takes a frame at a time."""

from abc import abstractmethod
from pathlib import Path

from liveoct import Frame, disk_errors
from liveoct_plugins.export.file_sink import FileSink


class Streaming(FileSink):
    @abstractmethod
    def _open(self, draft: Path, first: Frame) -> None:
        """What must be closed goes on `_files`."""

    @abstractmethod
    def _add(self, frame: Frame) -> None: ...

    def write(self, frame: Frame) -> None:
        with disk_errors(self.path):
            if not self._has_frames:
                self._has_frames = True
                self._open(self._draft, frame)
            self._add(frame)
