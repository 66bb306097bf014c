"""The `mcap` sink."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from liveoct import Description, Frame, Gap, RecordingWriter, RunError, check_output, sink


@sink(takes="raw")
class Recorder:
    """Writes under the final name from the start, since a recording must be readable after a crash."""

    def __init__(self, *, path: Path, overwrite: bool = False) -> None:
        self._path, self._overwrite = check_output(path, overwrite), overwrite
        self._writer: RecordingWriter | None = None
        self._frames = 0

    def prepare(self, description: Description) -> None:
        with self._writing():
            self._writer = self._writer or RecordingWriter(self._path, overwrite=self._overwrite)
            self._writer.describe(description)

    def write(self, frame: Frame) -> None:
        assert self._writer
        with self._writing():
            self._writer.write(frame)
        self._frames += 1

    def on_gap(self, gap: Gap) -> None:
        assert self._writer
        with self._writing():
            self._writer.mark_gap(gap)

    def close(self, complete: bool) -> None:
        if self._writer:
            with self._writing():
                self._writer.close(complete)
            if not complete and not self._frames and self._path.is_file():
                self._path.unlink()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"{self._path}: {error.strerror} after {self._frames} frames; record to a disk that has room"
            ) from error
