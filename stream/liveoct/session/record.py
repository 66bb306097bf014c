"""The commands of a run's recording: start, stop and bookmarks."""

import threading
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from liveoct.files.outputs import unused_path
from liveoct.files.text import beside
from liveoct.model.errors import InputError
from liveoct.pipeline.pipeline import Pipeline
from liveoct.sdk.packages import name_for
from liveoct.session.configurator import Configurator
from liveoct.session.own_sinks import RECORDER, recording_suffix
from liveoct.session.replies import Bookmark, RecordingChange

MAX_BOOKMARK_CHARACTERS = 2000


class RecordControl:
    """None of these waits for a change of stages."""

    def __init__(self, configurator: Configurator) -> None:
        self._configurator, self._hub = configurator, configurator.hub
        self._switching = threading.Lock()

    def start(self, name: str | Path | None, seconds_before: float, force: bool, folder: Path) -> RecordingChange:
        with self._switching:
            if name:
                path = beside(folder, name)
            elif case := self._configurator.options.case:
                path = case.next_recording()
            else:
                path = unused_path(folder, recording_suffix())
            settings = {"path": path, "overwrite": force}
            recorder = Pipeline().with_sink(name_for("recorder"), RECORDER, settings=settings).steps[RECORDER]
            change = self._configurator.set_recorder(recorder, f"record to {path}", seconds_before)
            return {**change, "path": str(path)}

    def stop(self) -> RecordingChange:
        # A new recording may start while the old file is being finished.
        with ExitStack() as afterwards, self._switching:
            recorder = self._configurator.pipeline.steps.get(RECORDER)
            if not recorder:
                raise InputError("nothing is being recorded")
            afterwards.enter_context(self._configurator.finishing(RECORDER))
            change = self._configurator.set_recorder(None, f"stop recording to {recorder.output}")
            return {**change, "path": str(recorder.output)}

    def bookmark(self, text: str, site: str, seq: int | None, lines: tuple[int, int] | None) -> Bookmark:
        hub = self._hub
        if len(text) + len(site) > MAX_BOOKMARK_CHARACTERS:
            raise InputError(f"a bookmark takes {MAX_BOOKMARK_CHARACTERS} characters at most; shorten it")
        if hub.monitor.source_ended or not any(step.records for step in self._configurator.pipeline.steps.values()):
            raise InputError("a bookmark needs a recording; start one, which takes in the last seconds too")
        if seq is not None:
            self._check_is_recorded(seq)
        if hub.monitor.is_failing(RECORDER):
            raise InputError("the recording has failed; start one on another disk")
        details: dict[str, Any] = {}
        if site:
            details["site"] = site
        if lines:
            if not 0 <= lines[0] <= lines[1] < hub.described.lines:
                raise InputError(f"the lines are {lines}; give a first and a last from 0 to {hub.described.lines - 1}")
            details["lines"] = lines
        event = hub.call(partial(hub.notifier.announce, "bookmark", seq, text=text, **details))
        return Bookmark(text=f"bookmark at frame {event.seq}", seq=event.seq)

    def _check_is_recorded(self, seq: int) -> None:
        hub = self._hub
        latest = hub.intake.latest_seq
        if not 0 <= seq <= latest:
            raise InputError(f"there is no frame {seq} to mark; the latest is {latest}")
        if seq < hub.intake.first_recorded:
            raise InputError(f"frame {seq} is from before the recording, which begins at {hub.intake.first_recorded}")
