"""The commands that change a run's stages, sinks, settings and calibration, and the lock that refuses them."""

import dataclasses
import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from liveoct.discovery import catalogue, finding
from liveoct.files.file_use import is_same_file, note_input
from liveoct.files.text import beside
from liveoct.model.errors import InputError
from liveoct.model.system import System
from liveoct.pipeline.pipeline import Pipeline, StepKind
from liveoct.pipeline.recorded import recorded_pipeline
from liveoct.pipeline.step import Step, default_name
from liveoct.session.background import mean_spectrum
from liveoct.session.case import Case
from liveoct.session.configurator import Configurator
from liveoct.session.own_sinks import CONSOLE, RECORDER, outlasts_pipelines
from liveoct.session.replies import Change
from liveoct.sources.describing import FIXED_KEYS, recalibrated
from liveoct.sources.opening import split_settings, system_overrides
from liveoct.sources.plausibility.calibration import check_calibration
from liveoct.sources.system_file import load_system

log = logging.getLogger("liveoct")

Use = str | Callable[..., Any]


class Changes:
    """They come one at a time. `folder` is where the caller's relative paths start."""

    def __init__(self, configurator: Configurator) -> None:
        self._configurator, self._hub, self._feed = configurator, configurator.hub, configurator.feed
        self._case = configurator.options.case
        self._changing = threading.Lock()
        self._followed = self._feed.description.pipeline
        """The record of a replayed pipeline that is in force."""
        self._added: set[str] = set()
        """The names that `add` has given."""

    @property
    def _pipeline(self) -> Pipeline:
        return self._configurator.pipeline

    @property
    def _system(self) -> System:
        """The user's part of the calibration."""
        return self._hub.config.system or self._feed.user_system

    def set(self, values: Mapping[str, Any], folder: Path) -> Change:
        with self._unlocked():
            of_system, of_stages = split_settings(values)
            for key in of_stages:
                self._stage(key.partition(".")[0], f"set {key}")
            pipeline = self._pipeline.with_settings(of_stages, folder)
            text = "set " + ", ".join(f"{key}={value!r:.80}" for key, value in values.items())
            if not of_system:
                return self._change(pipeline, text)
            return self._recalibrate(pipeline, self._system.overridden_by(system_overrides(of_system, folder)), text)

    def add(self, use: Use, name: str | None, table: Mapping[str, Any], folder: Path) -> Change:
        with self._unlocked():
            name = name or default_name(use)
            if taken := self._pipeline.steps.get(name):
                remedy = "replace it" if taken.plugin.kind == "stage" else "remove it"
                raise InputError(
                    f"there is a {taken.plugin.kind} '{name}' already; {remedy}, or give the new one another name"
                )
            if name == RECORDER:
                raise InputError(f"the name '{name}' belongs to record start; use that, or give another name")
            pipeline = self._pipeline.with_table(kind_of(use, folder), name, {"use": use, **table}, "ctl add", folder)
            change = self._change(pipeline, f"add {name}")
            self._added.add(name)
            return change

    def replace(self, name: str, use: Use, table: Mapping[str, Any], folder: Path) -> Change:
        with self._unlocked():
            name = self._stage(name, "replace").name
            pipeline = self._pipeline.with_table("stage", name, {"use": use, **table}, "ctl replace", folder)
            return self._change(pipeline, f"replace {name}")

    def remove(self, name: str) -> Change:
        # A file may take long to finish, so that is waited for when other changes can come again.
        with ExitStack() as afterwards, self._unlocked():
            step = self._pipeline.step(name, "remove")
            if step.name == RECORDER:
                raise InputError(f"remove: '{name}' is a sink that keeps the case; end it with record stop")
            if step.name == CONSOLE:
                raise InputError(f"remove: '{name}' is a sink that someone may be watching; it ends with the run")
            if step.plugin.kind == "sink":
                afterwards.enter_context(self._configurator.finishing(step.name))
            return self._change(self._pipeline.without(step.name), f"remove {name}")

    def restart(self, name: str) -> Change:
        with self._changing:
            step = self._stage(name, "restart")
            return self._swap([dataclasses.replace(step, fit=self._hub.config.fits.get(step.name))], "restart")

    def refit(self) -> Change:
        with self._unlocked():
            steps = [dataclasses.replace(self._pipeline.steps[name], fit=None) for name in self._hub.config.fits]
            if not steps:
                raise InputError("no stage has fitted anything to these frames")
            return self._swap(steps, "refit")

    def reload(self) -> Change:
        with self._unlocked():
            steps = [self._pipeline.steps[name].reloaded() for name in self.edited()]
            if not steps:
                return Change(text="no plugin file has changed", config_version=self._hub.config.version)
            return self._swap(steps, "reload")

    def edited(self) -> dict[str, str]:
        """The stages whose files differ from the code that runs, each with the digest of what is there now."""
        edited = {}
        for name, step in self._pipeline.steps.items():
            if step.plugin.kind == "stage" and isinstance(step.plugin, finding.Foreign):
                code = step.plugin.code_on_disk()
                if code != step.plugin.code:
                    edited[name] = code
        return edited

    def load_pipeline(self, pipeline: str | Path | Pipeline, folder: Path) -> Change:
        with self._unlocked():
            loaded = Pipeline.load(pipeline, folder)
            return self._change(self._with_running_sinks(loaded), f"load pipeline {loaded.name}")

    def load_system(self, system: str | Path | System, folder: Path) -> Change:
        with self._unlocked():
            if isinstance(system, System):
                loaded, name = system, system.name
            else:
                loaded, name = load_system(beside(folder, system)), str(system)
            note_input(*loaded.input_files)
            return self._recalibrate(self._pipeline, loaded, f"load system {name}".strip())

    def take_background(self, is_paused: bool) -> Change:
        with self._unlocked():
            mean, lines = mean_spectrum(self._hub, is_paused)
            system = self._system.overridden_by(System(background=mean))
            return self._recalibrate(self._pipeline, system, f"take a background from {lines} lines")

    def follow(self, record: Mapping[str, Any], plugin_files: tuple[Path, ...]) -> None:
        """Change to the pipeline that a recording had from here on. Stages that are the same go on as they are."""
        if record == self._followed:
            return
        with self._changing:
            steps = dict(recorded_pipeline(record, plugin_files, self._feed.name).steps)
            for name in steps.keys() & self._pipeline.steps.keys():
                if record[name] == self._followed.get(name):
                    steps[name] = self._pipeline.steps[name]
            self._change(self._with_running_sinks(Pipeline("recorded", steps)), "as recorded")
            self._followed = dict(record)

    def set_locked(self, locked: bool) -> Change:
        with self._changing:
            if self._case:
                self._case.lock_as(self._fingerprint() if locked else None)
            self._hub.monitor.locked, self._hub.monitor.notice = locked, ""
            self._hub.call(partial(self._hub.notifier.announce, "lock", locked=locked))
            return Change(text="locked" if locked else "unlocked", config_version=self._hub.config.version)

    def resume_lock(self) -> None:
        """A case that an earlier run has locked stays so."""
        fingerprint = self._case.locked_as() if self._case else None
        if not (self._case and fingerprint):
            return
        monitor = self._hub.monitor
        monitor.locked = True
        if fingerprint != self._fingerprint():
            monitor.notice = f"Case {self._case.folder.name} was locked with other stages, settings or calibration"
            log.warning("%s", monitor.notice)

    def _fingerprint(self) -> str:
        config = self._hub.config
        return Case.fingerprint(config.describe(self._hub.described).changed(pipeline=config.record))

    @contextmanager
    def _unlocked(self) -> Iterator[None]:
        with self._changing:
            if self._hub.monitor.locked:
                raise InputError("the configuration is locked; unlock it first")
            if self._feed.description.shown_alarms is not None:
                raise InputError(
                    "these are the pictures as shown, clipped to 8 bits; replay with a pipeline to compute"
                )
            yield

    def _change(self, pipeline: Pipeline, text: str) -> Change:
        self._check_added_exports(pipeline)
        return self._configurator.apply(pipeline, self._hub.config.system, text)

    def _check_added_exports(self, pipeline: Pipeline) -> None:
        """A file of all results can't go on with other arrays, and would be lost."""
        changed = _results_of(pipeline) ^ _results_of(self._pipeline)
        for name in self._added & self._pipeline.steps.keys() & pipeline.steps.keys():
            step = self._pipeline.steps[name]
            takes_every_result = (step.takes or step.plugin.takes) in ("results", "all")
            if changed and step.output and takes_every_result and not step.records:
                raise InputError(
                    f"'{name}' is writing {step.output.name}, in which '{min(changed)}' can't come or go; "
                    f"remove '{name}' first, which finishes that file"
                )

    def _swap(self, steps: list[Step], verb: str) -> Change:
        by_name = {step.name: step for step in steps}
        pipeline = dataclasses.replace(self._pipeline, steps={**self._pipeline.steps, **by_name})
        return self._change(pipeline, f"{verb} {', '.join(by_name)}")

    def _recalibrate(self, pipeline: Pipeline, system: System, text: str) -> Change:
        described = self._hub.described
        whole = recalibrated(described, system).system
        whole.check_fits(described.samples, self._feed.name)
        check_calibration(whole, system.model_fields_set, described.samples)
        wanted = described.system.overridden_by(system)
        for key in FIXED_KEYS:
            if getattr(wanted, key) != getattr(described.system, key):
                raise InputError(f"'{key}' can't change while the source runs; start a new run")
        return self._configurator.apply(pipeline, system, text)

    def _stage(self, name: str, where: str) -> Step:
        """A second copy of a sink would open the file that the first is still writing."""
        step = self._pipeline.step(name, where)
        if step.plugin.kind == "sink":
            remedy = "change it with record" if step.name == RECORDER else "remove it, and add it anew"
            raise InputError(f"{where}: '{name}' is a sink; {remedy}")
        return step

    def _with_running_sinks(self, pipeline: Pipeline) -> Pipeline:
        """Those of the run itself stay, as do added recorders, and those that the new pipeline has too."""
        steps = dict(pipeline.steps)
        for name, old in self._pipeline.steps.items():
            if old.plugin.kind != "sink":
                continue
            is_added_recorder = old.records and name in self._added
            if outlasts_pipelines(name) or is_added_recorder or _is_same_sink(old, steps.get(name)):
                steps[name] = old
        return dataclasses.replace(pipeline, steps=steps)


def kind_of(use: Use, folder: Path) -> StepKind:
    """Whether it is a stage or a sink. What is neither counts as a stage, and loading it as one says what is wrong."""
    if isinstance(use, str):
        kinds = {plugin.kind for plugin in catalogue.named(finding.anchored(use, folder))}
        return "sink" if "sink" in kinds and "stage" not in kinds else "stage"
    try:
        finding.find(use, "sink")
    except InputError:
        return "stage"
    return "sink"


def _results_of(pipeline: Pipeline) -> set[str]:
    return {array for step in pipeline.steps.values() for array in step.gives.values()}


def _is_same_sink(old: Step, new: Step | None) -> bool:
    if new is None:
        return False
    if old.output and new.output and is_same_file(old.output, new.output):
        return True
    return old.use == new.use and repr(old.settings) == repr(new.settings)
