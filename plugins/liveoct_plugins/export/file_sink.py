"""What the sinks that write one file for a whole run share."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from liveoct import Description, RunError, Stacker, check_output


@dataclass(kw_only=True)
class FileSink:
    path: Path
    overwrite: bool = False

    def __post_init__(self) -> None:
        check_output(self.path, self.overwrite)
        self._stacker, self._files, self._has_frames = Stacker(), ExitStack(), False

    def prepare(self, description: Description) -> None:
        self._stacker.describe(description)

    def _check_not_empty(self) -> None:
        if not self._has_frames:
            raise RunError(f"{self.path}: no frame came, so there is nothing to write; check the ranges")
