"""What the sinks that write one file for a whole run share."""

from abc import ABC, abstractmethod
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from liveoct import Description, Draft, Event, RunError, Stacker, commit_all, disk_errors


@dataclass(kw_only=True)
class FileSink(ABC):
    """It writes at `_draft`. That, and its side files, get their names together, once all are whole."""

    path: Path
    overwrite: bool = False

    def __post_init__(self) -> None:
        self._stacker, self._has_frames = Stacker(), False
        self._has_failed = False
        self._files, self._claims = ExitStack(), ExitStack()
        self._drafts: dict[Path, Draft] = {}
        self._draft = self._claim(self.path)

    def prepare(self, description: Description) -> None:
        self._stacker.describe(description)
        if not self._has_frames:
            self._lay_out(description)

    def _lay_out(self, description: Description) -> None:  # noqa: B027
        """Decide what the file holds, or refuse the stream. That stands from the first frame on."""

    def on_event(self, event: Event) -> None:
        self._has_failed |= event.is_failure_of_the_source

    def close(self, complete: bool) -> None:
        with self._claims, disk_errors(self.path):
            with self._files:
                if not complete:
                    return
                if not self._has_frames:
                    raise RunError(f"{self.path}: no frame came, so there is nothing to write; check the ranges")
                self._finish()
            if self._has_failed:
                for draft in self._drafts.values():
                    draft.spare_older_file()
            commit_all(list(self._drafts.values()))

    @abstractmethod
    def _finish(self) -> None:
        """Write all that is left. What is on `_files` is closed afterwards."""

    def _claim(self, path: Path) -> Path:
        """Where to write what is to get that name."""
        if path not in self._drafts:
            self._drafts[path] = self._claims.enter_context(Draft(path, self.overwrite))
        return self._drafts[path].path
