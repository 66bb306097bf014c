"""What all readers of one file have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from liveoct import Description, InputError, SourceItem, System
from liveoct.stored import reported_as_damage
from liveoct_drivers.files.notices import log


class FileReader(ABC):
    """Whatever goes wrong while the file is decoded comes out as an `InputError`."""

    complete = True
    has_header = True
    """The file gives its own layout, so the system file's keys for that can do nothing."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @abstractmethod
    def _open(self, system: System) -> Description: ...

    @abstractmethod
    def _frames_from(self, first: int) -> Iterator[SourceItem]: ...

    def open(self, system: System) -> Description:
        try:
            with reported_as_damage(self._path):
                if self.has_header:
                    self._check_no_layout(system)
                description = self._open(system)
                if self.has_header and system.dtype and np.dtype(system.dtype) != description.dtype:
                    log.warning("%s gives its own type, so dtype = %s is not used", self._path, system.dtype)
                return description
        except BaseException:
            self.close()
            raise

    def frames(self) -> Iterator[SourceItem]:
        return self.frames_from(0)

    def frames_from(self, first: int) -> Iterator[SourceItem]:
        with reported_as_damage(self._path):
            yield from self._frames_from(first)

    def close(self) -> None:  # noqa: B027
        """Most hold nothing between two passes."""

    def _check_no_layout(self, system: System) -> None:
        """One system file may serve a scanner's dumps and its other files, so only what would mislead is refused."""
        for key in ("packing", "frame_header_bytes"):
            if getattr(system, key):
                raise InputError(f"{self._path} gives its own layout, so {key} can't apply to it; leave that key out")
        if system.header_bytes:
            log.warning("%s gives its own layout, so header_bytes is not used", self._path)

    def _note_unfinished(self, frames: int) -> None:
        self.complete = False
        log.warning("%s is unfinished; its %d whole frames are read", self._path, frames)
