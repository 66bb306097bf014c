"""Putting a pipeline and a calibration into force, once the files that they would write are known to be free."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from liveoct.engine.changeover import Changeover, Edit
from liveoct.engine.hub import Hub
from liveoct.engine.link import Link
from liveoct.files.file_use import FileUse, is_same_file, note_input
from liveoct.files.outputs import check_not_being_written, check_replaceable
from liveoct.ipc.keys import key_file
from liveoct.model.errors import InputError, RunError
from liveoct.model.system import System
from liveoct.pipeline.pipeline import Pipeline
from liveoct.pipeline.step import Step
from liveoct.sdk.plugin import Compute
from liveoct.session.case import Case
from liveoct.session.own_sinks import RECORDER
from liveoct.session.replies import Change
from liveoct.sources.feed import Feed

_POLL_S = 0.01


@dataclass(frozen=True, kw_only=True)
class Options:
    strict: bool = False
    """As in `process`: it takes no commands, and the first fault ends it."""
    compute: Compute = "cpu"
    watch: bool = False
    case: Case | None = None
    keys: Path | None = None
    follows: tuple[Path, ...] | None = None
    """To repeat a recording's changes: the plugin files that the user allows for that."""


class Configurator:
    """The recorder and the rest may be changed at the same time, so each change leaves the other part as it is then."""

    def __init__(self, hub: Hub, feed: Feed, options: Options) -> None:
        self.hub, self.feed, self.options = hub, feed, options
        self._changeover = Changeover(hub)

    @property
    def pipeline(self) -> Pipeline:
        return self.hub.config.pipeline

    def start(self, pipeline: Pipeline) -> None:
        self._check_files(pipeline)
        self._carry_out(lambda _: (pipeline.on(self.options.compute), None), "")

    def apply(self, pipeline: Pipeline, system: System | None, text: str) -> Change:
        """All but the recorder."""
        pipeline = pipeline.on(self.options.compute)
        self._check_files(_with_recorder(pipeline, self.pipeline.steps.get(RECORDER)))
        return self._carry_out(lambda now: (_with_recorder(pipeline, now.pipeline.steps.get(RECORDER)), system), text)

    def set_recorder(self, recorder: Step | None, text: str, seconds_before: float = 0.0) -> Change:
        if recorder:
            self._check_files(_with_recorder(self.pipeline, recorder))
            check_replaceable(recorder.settings["path"], recorder.settings["overwrite"])
        return self._carry_out(lambda now: (_with_recorder(now.pipeline, recorder), now.system), text, seconds_before)

    @contextmanager
    def finishing(self, sink_name: str) -> Iterator[None]:
        """Around the change that takes this sink out: waits until it has closed, and raises if it has failed."""
        link = self.link_of(sink_name)
        assert link
        peers = self.hub.supervisor.peers[link]
        yield
        while link in self.hub.supervisor.peers and not self.hub.ended.is_set():
            time.sleep(_POLL_S)
        if peers[0].fault:
            raise RunError(peers[0].fault)

    def link_of(self, name: str) -> Link | None:
        return next((route.link for route in self.hub.config.routes if name in route.link.names), None)

    def _carry_out(self, edit: Edit, text: str, seconds_before: float = 0.0) -> Change:
        switched = self._changeover.carry_out(edit, text, seconds_before)
        if switched.untried:
            text += f"; {', '.join(switched.untried)} could not be tried first"
        return Change(text=text, config_version=switched.config_version)

    def _check_files(self, pipeline: Pipeline) -> None:
        """No sink may write what the run reads or has read, nor what another writes, here or in any other run."""
        new = {name: step for name, step in pipeline.steps.items() if step is not self.pipeline.steps.get(name)}
        outputs = [step.output for step in new.values() if step.output]
        for output in outputs:
            for running in self.pipeline.steps.values():
                if running.output and is_same_file(running.output, output):
                    raise InputError(f"{output} is being written by '{running.name}'; choose another name")
        note_input(*replace(pipeline, steps=new).files_read(), key_file("scanner", self.options.keys))
        FileUse(FileUse.current()).writes(pipeline.files_written(self.feed.description.arrays))
        for output in outputs:
            if not output.is_dir():
                check_not_being_written(output)


def _with_recorder(pipeline: Pipeline, recorder: Step | None) -> Pipeline:
    steps = {name: step for name, step in pipeline.steps.items() if name != RECORDER}
    if recorder:
        steps[RECORDER] = recorder
    return replace(pipeline, steps=steps)
