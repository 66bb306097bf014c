"""liveoct's own recordings, as a source."""

import logging
from collections.abc import Iterator
from pathlib import Path

from liveoct import Description, Frame, InputError, Recording, SourceItem, System, reader

log = logging.getLogger(__name__)


@reader(recognises=lambda path, head: head.startswith(b"\x89MCAP"))
class Replay:
    """Gives the raw frames with their calibration, places, timing and gaps. Results are computed afresh."""

    def __init__(self, path: Path) -> None:
        self._recording = Recording(path)
        self.complete = self._recording.complete

    def open(self, system: System) -> Description:
        recording = self._recording
        if not recording.frames:
            raise InputError(f"{recording.path} is cut before its first frame, or has none; copy or record it again")
        if not recording.complete:
            log.warning("%s is cut or unfinished; its %d whole frames are read", recording.path, recording.frames)
        return self._replayed(recording.description)

    def frames(self) -> Iterator[SourceItem]:
        description = self._recording.description
        for item in self._recording:
            if isinstance(item, Frame):
                yield Frame(item.header, {description.raw_name: item[description.raw_name]})
            elif not isinstance(item, Description):
                if item.cause == Recording.DAMAGED:
                    log.warning(
                        "%s: %d frames from %d on are damaged", self._recording.path, item.frames, item.first_seq
                    )
                yield item
            elif item.version != description.version:
                description = item
                yield self._replayed(description)

    def _replayed(self, description: Description) -> Description:
        recording = self._recording
        period_s = description.frame_period_s or recording.duration_s / max(recording.frames - 1, 1) or None
        return description.changed(live=False, frames=recording.frames, frame_period_s=period_s, arrays={})
