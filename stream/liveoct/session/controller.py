"""What each command of the control API does."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from liveoct.discovery import finding
from liveoct.discovery.catalogue import facts_of
from liveoct.engine.changeover import Changeover
from liveoct.engine.hub import Hub
from liveoct.engine.link import Link
from liveoct.files.file_use import FileUse, note_input
from liveoct.files.outputs import check_not_being_written, check_output, unused_path
from liveoct.files.text import beside
from liveoct.ipc.keys import key_file
from liveoct.model.errors import InputError, RunError, suggest
from liveoct.model.frame import Event
from liveoct.model.system import System
from liveoct.pipeline.pipeline import Pipeline, Step, default_name
from liveoct.pipeline.recorded import recorded_pipeline
from liveoct.sdk.packages import name_for
from liveoct.sdk.plugin import Compute
from liveoct.session.background import mean_spectrum
from liveoct.session.case import Case
from liveoct.session.commands import Controls, Reply, Use
from liveoct.session.replay import ReplayControl
from liveoct.sources.feed import FIXED_KEYS, Feed, recalibrated
from liveoct.sources.opening import split_settings, system_overrides
from liveoct.sources.plausibility.calibration import check_calibration
from liveoct.sources.system_file import load_system

log = logging.getLogger("liveoct")

CONSOLE, RECORDER, OUTPUT, NAVIGATION, ALSO = "console", "recorder", "output", "igtl", "summary"
STREAM = "stream"
MAX_BOOKMARK_CHARACTERS = 2000
_COMMANDS = [name for name in vars(Controls) if not name.startswith("_")]
_POLL_S = 0.01


@dataclass(frozen=True)
class Options:
    strict: bool = False
    compute: Compute = "cpu"
    watch: bool = False
    case: Case | None = None
    keys: Path | None = None
    follows: tuple[Path, ...] | None = None
    """To repeat a recording's changes: the plugin files that the user allows for that."""


class Controller:
    """Any thread may call it. Changes come one at a time; recording and bookmarks never wait for one."""

    def __init__(self, hub: Hub, feed: Feed, options: Options) -> None:
        self._hub, self._feed, self._options = hub, feed, options
        self._changeover, self._changing = Changeover(hub), threading.Lock()
        self._recording, self._replay = threading.Lock(), ReplayControl(hub, feed)
        self._followed = feed.description.pipeline
        self._files = FileUse.current()
        """Of the command that has started the run. Changes come in other threads, and are checked against it."""
        self.address: str | None = None
        self.monitor = hub.monitor

    @property
    def pipeline(self) -> Pipeline:
        return self._hub.config.pipeline

    def start(self, pipeline: Pipeline) -> None:
        self._check_files(pipeline)
        self._changeover.carry_out(lambda _: (pipeline.on(self._options.compute), None), "")
        if (link := self._link_of(CONSOLE)) and (peers := self._hub.supervisor.peers.get(link)):
            self.address = peers[0].address
        if (case := self._options.case) and (locked := case.locked_as()):
            self.monitor.locked = True
            if locked != self._fingerprint():
                self.monitor.notice = f"Case {case.folder.name} was locked with other stages, settings or calibration"
                log.warning("%s", self.monitor.notice)

    def execute(self, command: str, arguments: dict[str, Any], folder: Path) -> Reply:
        """`folder` is where the caller's relative paths start."""
        if command not in _COMMANDS:
            raise InputError(f"there is no command '{command}'; {suggest(command, _COMMANDS)}")
        if hasattr(self._replay, command):
            return dict(getattr(self._replay, command)(**arguments))
        version = self._hub.config.version
        with FileUse(self._files):
            reply = dict(getattr(self, f"_{command}")(folder, **arguments))
        if reply.get("config_version", version) != version:
            self._replay.redraw()
        return reply

    def follow(self, event: Event) -> None:
        """Called by a replay at a bookmark, and between the two frames at which the recorded pipeline changed."""
        if event.kind == "bookmark" and self._options.strict:  # only there do frames keep their numbers
            self._hub.call(partial(self._hub.pass_on, event))
        files = self._options.follows
        if event.kind == "pipeline" and files is not None and event.data != self._followed:
            with self._changing, FileUse(self._files):
                steps = recorded_pipeline(event.data, files, self._feed.name).steps
                kept = {name for name in steps if event.data[name] == self._followed.get(name)} & {*self.pipeline.steps}
                steps = {name: self.pipeline.steps[name] if name in kept else step for name, step in steps.items()}
                self._apply(self._with_own_sinks(Pipeline("recorded", steps)), self._hub.config.system, "as recorded")
                self._followed = dict(event.data)

    def _status(self, _: Path) -> Reply:
        return self._gather_status() if self._hub.ended.is_set() else self._hub.call(self._gather_status)

    def _gather_status(self) -> Reply:
        config, report, recorder = self._hub.config, self.monitor.report(), self.pipeline.steps.get(RECORDER)
        status: Reply = {**report, **self._hub.status(time.monotonic_ns()), "stages": {}, "sinks": {}}
        for route in config.routes:
            group = "sinks" if route.worker.is_sink else "stages"
            states = {peer.state for peer in self._hub.supervisor.peers[route.link]}
            state = "running" if "running" in states else "restarting" if states != {"gone"} else "given up"
            facts = {"state": "ended" if status["ended"] else state, "run_in": route.worker.host or route.worker.run_in}
            for wired in route.worker.steps:
                name = wired.step.name
                wiring = {"after": sorted(wired.givers), "fitted": name in route.link.fits}
                status[group][name] = (
                    facts | wiring | config.record.get(name, {}) | {**report["stages"], **report["sinks"]}[name]
                )
        path = recorder and recorder.records and str(recorder.settings["path"])
        case = self._options.case and str(self._options.case.folder)
        return status | {"source": self._feed.name, "console": self.address, "recording_path": path, "case": case}

    def _describe(self, folder: Path, use: str) -> Reply:
        """Of the code that runs, if a stage has it."""
        running = [step.plugin for name, step in self.pipeline.steps.items() if use == self._use_of(name)]
        return facts_of(running[0] if running else finding.find(finding.anchored(use, folder), "stage"))

    def _use_of(self, name: str) -> str | None:
        return self._hub.config.record.get(name, {}).get("use")  # type: ignore[no-any-return]

    def _take_background(self, folder: Path) -> Reply:
        with self._unlocked():
            mean, lines = mean_spectrum(self._hub, self._replay.is_paused)
            system = (self._hub.config.system or self._feed.user_system).overridden_by(System(background=mean))
            return self._apply(self.pipeline, self._fitting(system), f"take a background from {lines} lines")

    def _set(self, folder: Path, values: dict[str, Any]) -> Reply:
        with self._unlocked():
            of_system, of_stages = split_settings(values)
            for key in of_stages:
                self._stage(key.partition(".")[0], f"set {key}")
            pipeline = self.pipeline.with_settings(of_stages, folder)
            system = self._hub.config.system
            if of_system:
                system = self._fitting(
                    (system or self._feed.user_system).overridden_by(system_overrides(of_system, folder))
                )
            return self._apply(pipeline, system, "set " + ", ".join(f"{k}={v!r:.80}" for k, v in values.items()))

    def _add(self, folder: Path, use: Use, name: str | None, table: dict[str, Any]) -> Reply:
        with self._unlocked():
            if (name := name or default_name(use)) in self.pipeline.steps:
                raise InputError(f"there is a stage '{name}' already; replace it, or give the new one another name")
            return self._change(
                self.pipeline.with_table("stage", name, {"use": use, **table}, "ctl add", folder), f"add {name}"
            )

    def _replace(self, folder: Path, name: str, use: Use, table: dict[str, Any]) -> Reply:
        with self._unlocked():
            name = self._stage(name, "replace").name
            pipeline = self.pipeline.with_table("stage", name, {"use": use, **table}, "ctl replace", folder)
            return self._change(pipeline, f"replace {name}")

    def _remove(self, _: Path, name: str) -> Reply:
        with self._unlocked():
            return self._change(self.pipeline.without(self._stage(name, "remove").name), f"remove {name}")

    def _restart(self, _: Path, name: str) -> Reply:
        with self._changing:
            step = self._stage(name, "restart")
            return self._change_steps({step.name: replace(step, fit=self._hub.config.fits.get(step.name))}, "restart")

    def _refit(self, _: Path) -> Reply:
        with self._unlocked():
            if not (steps := {name: replace(self.pipeline.steps[name], fit=None) for name in self._hub.config.fits}):
                raise InputError("no stage has fitted anything to these frames")
            return self._change_steps(steps, "refit")

    def _reload(self, _: Path) -> Reply:
        with self._unlocked():
            steps = {name: self.pipeline.steps[name].reloaded() for name in self.edited()}
            if not steps:
                return {"text": "no plugin file has changed", "config_version": self._hub.config.version}
            return self._change_steps(steps, "reload")

    def edited(self) -> dict[str, str]:
        """The stages whose files differ from the code that runs, each with the digest of what is there now."""
        plugins = {name: step.plugin for name, step in self.pipeline.steps.items() if step.plugin.kind == "stage"}
        codes = {name: p.code_on_disk() for name, p in plugins.items() if isinstance(p, finding.Foreign)}
        return {name: code for name, code in codes.items() if code != plugins[name].code}

    def _load_pipeline(self, folder: Path, pipeline: str | Path | Pipeline) -> Reply:
        with self._unlocked():
            loaded = Pipeline.load(pipeline, folder)
            return self._change(self._with_own_sinks(loaded), f"load pipeline {loaded.name}")

    def _load_system(self, folder: Path, system: str | Path | System) -> Reply:
        with self._unlocked():
            loaded = system if isinstance(system, System) else load_system(beside(folder, system))
            note_input(*loaded.input_files)
            name = loaded.name if isinstance(system, System) else system
            return self._apply(self.pipeline, self._fitting(loaded), f"load system {name}".strip())

    def _start_recording(self, folder: Path, path: str | Path | None, seconds_before: float, force: bool) -> Reply:
        if not seconds_before >= 0:
            raise InputError(f"the seconds before are {seconds_before}; give zero or more")
        with self._recording:
            case = self._options.case
            path = beside(folder, path) if path else case.next_recording() if case else unused_path(folder, ".mcap")
            settings = {"path": path, "overwrite": force}
            step = Pipeline().with_sink(name_for("recorder"), RECORDER, settings=settings).steps[RECORDER]
            self._check_free(step)
            check_output(path, force)
            self._check_files(_with_recorder(self.pipeline, step))
            return self._set_recorder(step, f"record to {path}", seconds_before) | {"path": str(path)}

    def _stop_recording(self, _: Path) -> Reply:
        with self._recording:
            if not (link := self._link_of(RECORDER)):
                raise InputError("nothing is being recorded")
            path, peers = self.pipeline.steps[RECORDER].settings["path"], self._hub.supervisor.peers[link]
            reply = self._set_recorder(None, f"stop recording to {path}")
        while link in self._hub.supervisor.peers and not self._hub.ended.is_set():
            time.sleep(_POLL_S)
        if peers[0].fault:
            raise RunError(peers[0].fault)
        return reply | {"path": str(path)}

    def _bookmark(self, _: Path, text: str, site: str, seq: int | None, lines: tuple[int, int] | None) -> Reply:
        if len(text) + len(site) > MAX_BOOKMARK_CHARACTERS:
            raise InputError(f"a bookmark takes {MAX_BOOKMARK_CHARACTERS} characters at most; shorten it")
        if self.monitor.source_ended or not any(step.records for step in self.pipeline.steps.values()):
            raise InputError("a bookmark needs a recording; start one, which takes in the last seconds too")
        latest = self._hub.latest[0].seq if self._hub.latest else 0
        if seq is not None and not 0 <= seq <= latest:
            raise InputError(f"there is no frame {seq} to mark; the latest is {latest}")
        if seq is not None and seq < self._hub.first_recorded:
            raise InputError(f"frame {seq} is from before the recording, which begins at {self._hub.first_recorded}")
        if self.monitor.is_failing(RECORDER):
            raise InputError("the recording has failed; start one on another disk")
        if lines and not 0 <= lines[0] <= lines[-1] < self._hub.described.lines:
            raise InputError(
                f"the lines are {lines}; give a first and a last from 0 to {self._hub.described.lines - 1}"
            )
        details = {key: value for key, value in (("site", site), ("lines", lines)) if value}
        event = self._hub.call(partial(self._hub.announce, "bookmark", seq, text=text, **details))
        return {"text": f"bookmark at frame {event.seq}", "seq": event.seq}

    def _lock(self, _: Path) -> Reply:
        return self._set_locked(True)

    def _unlock(self, _: Path) -> Reply:
        return self._set_locked(False)

    def _set_locked(self, locked: bool) -> Reply:
        with self._changing:
            if case := self._options.case:
                case.lock_as(self._fingerprint() if locked else None)
            self.monitor.locked, self.monitor.notice = locked, ""
            self._hub.call(partial(self._hub.announce, "lock", locked=locked))
            return {"text": "locked" if locked else "unlocked", "config_version": self._hub.config.version}

    @contextmanager
    def _unlocked(self) -> Iterator[None]:
        with self._changing:
            if self.monitor.locked:
                raise InputError("the configuration is locked; unlock it first")
            if self._feed.description.shown_alarms is not None:
                raise InputError(
                    "these are the pictures as shown, clipped to 8 bits; replay with a pipeline to compute"
                )
            yield

    def _change(self, pipeline: Pipeline, text: str) -> Reply:
        return self._apply(pipeline, self._hub.config.system, text)

    def _change_steps(self, steps: dict[str, Step], verb: str) -> Reply:
        return self._change(
            replace(self.pipeline, steps={**self.pipeline.steps, **steps}), f"{verb} {', '.join(steps)}"
        )

    def _apply(self, pipeline: Pipeline, system: System | None, text: str) -> Reply:
        pipeline = pipeline.on(self._options.compute)
        self._check_files(_with_recorder(pipeline, self.pipeline.steps.get(RECORDER)))
        return self._changeover.carry_out(
            lambda now: (_with_recorder(pipeline, now.pipeline.steps.get(RECORDER)), system), text
        )

    def _set_recorder(self, step: Step | None, text: str, seconds_before: float = 0.0) -> Reply:
        return self._changeover.carry_out(
            lambda now: (_with_recorder(now.pipeline, step), now.system), text, seconds_before
        )

    def _stage(self, name: str, where: str) -> Step:
        """A second copy of a sink would open the file that the first is still writing."""
        step = self.pipeline.step(name, where)
        if step.plugin.kind == "sink":
            raise InputError(f"{where}: '{name}' is a sink; change it with a pipeline file, or with record")
        return step

    def _fitting(self, system: System) -> System:
        described = self._hub.described
        whole = recalibrated(described, system).system
        whole.check_fits(described.samples, self._feed.name)
        check_calibration(whole, system.model_fields_set, described.samples)
        wanted = described.system.overridden_by(system)
        for key in FIXED_KEYS:
            if getattr(wanted, key) != getattr(described.system, key):
                raise InputError(f"'{key}' can't change while the source runs; start a new run")
        return system

    def _with_own_sinks(self, pipeline: Pipeline) -> Pipeline:
        """Those of the run itself stay, and so do those that write to the same path, or are the same."""
        kept = {}
        for name, old in self.pipeline.steps.items():
            new = pipeline.steps.get(name)
            same = new and ((old.use, repr(old.settings)) == (new.use, repr(new.settings)) or _share_a_file(old, new))
            if old.plugin.kind == "sink" and (name in (CONSOLE, OUTPUT, NAVIGATION, ALSO, STREAM) or same):
                kept[name] = old
        for name in pipeline.steps.keys() - kept.keys() - {RECORDER}:
            self._check_free(pipeline.steps[name])
        return replace(pipeline, steps={**pipeline.steps, **kept})

    def _check_free(self, new: Step) -> None:
        for old in self.pipeline.steps.values():
            if _share_a_file(old, new):
                raise InputError(f"{new.settings['path']} is being written by '{old.name}'; choose another name")

    def _check_files(self, pipeline: Pipeline) -> None:
        """No sink may write what the run reads or has read, nor what another writes, here or in any other run."""
        new = {name: step for name, step in pipeline.steps.items() if step is not self.pipeline.steps.get(name)}
        note_input(*replace(pipeline, steps=new).files_read(), key_file("scanner", self._options.keys))
        FileUse(FileUse.current()).writes(pipeline.files_written(self._feed.description.arrays))
        running = {step.output for step in self.pipeline.steps.values()}
        for step in new.values():
            if step.output and step.output not in running and not step.output.is_dir():
                check_not_being_written(step.output)

    def _link_of(self, name: str) -> Link | None:
        return next((route.link for route in self._hub.config.routes if name in route.link.names), None)

    def _fingerprint(self) -> str:
        return Case.fingerprint(
            self._hub.config.describe(self._hub.described).changed(pipeline=self._hub.config.record)
        )


def _with_recorder(pipeline: Pipeline, recorder: Step | None) -> Pipeline:
    steps = {name: step for name, step in pipeline.steps.items() if name != RECORDER}
    return replace(pipeline, steps=steps | ({RECORDER: recorder} if recorder else {}))


def _share_a_file(*steps: Step) -> bool:
    paths = [step.output for step in steps]
    return all(paths) and len({Path(str(path)).resolve() for path in paths}) == 1
