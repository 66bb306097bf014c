"""The parts that carry out a run's commands, and the commands that only ask."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from liveoct.discovery import finding
from liveoct.discovery.catalogue import PluginFacts, facts_of
from liveoct.engine.hub import Hub
from liveoct.engine.link import Link
from liveoct.files.file_use import FileUse
from liveoct.model.frame import Event
from liveoct.pipeline.pipeline import Pipeline
from liveoct.session.changes import Changes, kind_of
from liveoct.session.configurator import Configurator, Options
from liveoct.session.own_sinks import CONSOLE, RECORDER
from liveoct.session.record import RecordControl
from liveoct.session.replay import ReplayControl
from liveoct.session.replies import RunStatus, StageStatus, StepState, StepStatus
from liveoct.sources.feed import Feed


class Controller:
    """Any thread may call it."""

    def __init__(self, hub: Hub, feed: Feed, options: Options) -> None:
        self._hub, self._feed, self._options = hub, feed, options
        self._configurator = Configurator(hub, feed, options)
        self._files = FileUse.current()
        """Of the command that has started the run. Changes come in other threads, and are checked against it."""
        self.monitor = hub.monitor
        self.changes = Changes(self._configurator)
        self.recording = RecordControl(self._configurator)
        self.replay = ReplayControl(hub, feed)

    @property
    def address(self) -> str | None:
        """Of the console."""
        link = self._configurator.link_of(CONSOLE)
        peers = self._hub.supervisor.peers.get(link) if link else None
        return peers[0].address if peers else None

    def start(self, pipeline: Pipeline) -> None:
        self._configurator.start(pipeline)
        self.changes.resume_lock()

    def carry_out(self, command: Callable[[], Mapping[str, Any]]) -> Mapping[str, Any]:
        """Every command comes through here. A paused replay then shows what a change has done."""
        version = self._hub.config.version
        with FileUse(self._files):
            reply = command()
        if reply.get("config_version", version) != version:
            self.replay.redraw()
        return reply

    def follow(self, event: Event) -> None:
        """Called by a replay at a bookmark, and between the two frames at which the recorded pipeline changed."""
        if event.kind == "bookmark" and self._options.strict:  # only there do frames keep their numbers
            self._hub.call(partial(self._hub.notifier.pass_on, event))
        if event.kind == "pipeline" and self._options.follows is not None:
            with FileUse(self._files):
                self.changes.follow(event.data, self._options.follows)

    def describe(self, use: str, folder: Path) -> PluginFacts:
        """Of the code that runs, if a stage has it."""
        config = self._hub.config
        for name, record in config.record.items():
            if record["use"] == use:
                return facts_of(config.pipeline.steps[name].plugin)
        return facts_of(finding.find(finding.anchored(use, folder), kind_of(use, folder)))

    def status(self) -> RunStatus:
        return self._gather_status() if self._hub.ended.is_set() else self._hub.call(self._gather_status)

    def _gather_status(self) -> RunStatus:
        config, report, now = self._hub.config, self.monitor.report(), self._hub.status(time.perf_counter_ns())
        stages: dict[str, StageStatus] = {}
        sinks: dict[str, StepStatus] = {}
        counts = report["stages"] | report["sinks"]
        for route in config.routes:
            for wired in route.worker.steps:
                name = wired.step.name
                step: StepStatus = {
                    "state": "ended" if now["ended"] else self._state_of(route.link),
                    "run_in": route.worker.host or route.worker.run_in,
                    "after": sorted(wired.givers),
                    "fitted": name in route.link.fits,
                    **counts[name],
                }
                if route.worker.is_sink:
                    sinks[name] = step
                else:
                    stages[name] = step | config.record[name]
        recorder, case = config.pipeline.steps.get(RECORDER), self._options.case
        return {
            **report,
            **now,
            "stages": stages,
            "sinks": sinks,
            "source": self._feed.name,
            "console": self.address,
            "recording_path": str(recorder.output) if recorder and recorder.records else None,
            "case": str(case.folder) if case else None,
        }

    def _state_of(self, link: Link) -> StepState:
        states = {peer.state for peer in self._hub.supervisor.peers[link]}
        if "running" in states:
            return "running"
        return "given up" if states == {"gone"} else "restarting"
