"""Pipelines: named stages and sinks with their settings, from a preset, a file or Python."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from liveoct.discovery import finding
from liveoct.files.outputs import is_zarr
from liveoct.files.text import beside, read_toml
from liveoct.model.errors import InputError, one_line, suggest
from liveoct.pipeline.step import Step, default_name
from liveoct.sdk import packages
from liveoct.sdk.hooks import WritesSideFiles
from liveoct.sdk.plugin import Compute, Link, RunIn, Takes
from liveoct.sdk.settings import validate

MAX_STEPS = 256
MAX_EXTENDS = 16

Name = Annotated[str, Field(pattern=r"^[\w-]+$")]
StepKind = Literal["stage", "sink"]


class _Entry(BaseModel):
    """A `[stages.NAME]` or `[sinks.NAME]` table."""

    use: Any = None
    enabled: bool = True
    settings: dict[str, Any] = {}
    inputs: dict[str, Name] = {}
    outputs: dict[str, Name] = {}
    takes: Takes | None = None
    run_in: RunIn | None = None
    copies: int | None = Field(default=None, ge=1, le=256)
    link: Link | None = None
    host: str | None = None
    timeout_s: float | None = Field(default=None, gt=0)
    max_memory_mb: float | None = Field(default=None, gt=0)


class _File(BaseModel):
    version: Literal[1] = 1
    extends: str | None = None
    stages: dict[Name, dict[str, Any]] = Field(default={}, max_length=MAX_STEPS)
    sinks: dict[Name, dict[str, Any]] = Field(default={}, max_length=MAX_STEPS)


@dataclass(frozen=True, eq=False)
class Pipeline:
    """Stages and sinks by name, in file order. Every `with_` method returns a changed copy."""

    name: str = "pipeline"
    steps: Mapping[str, Step] = field(default_factory=dict)
    files: tuple[Path, ...] = ()
    """The pipeline file that it came from, and those that this extends."""

    @classmethod
    def load(cls, preset_or_path: "str | Path | Pipeline", folder: Path = Path()) -> "Pipeline":
        """Load a preset by its name, or a pipeline file. A relative path starts at `folder`."""
        if isinstance(preset_or_path, Pipeline):
            return preset_or_path
        return replace(_load(str(preset_or_path), folder, ()), name=str(preset_or_path))

    def with_stage(self, use: str | Callable[..., Any], name: str | None = None, **table: Any) -> "Pipeline":
        """Add a stage, or replace the one of that name. `table` has the keys of `[stages.NAME]`."""
        return self.with_table("stage", name or default_name(use), {"use": use, **table}, self.name, Path())

    def with_sink(self, use: str | Callable[..., Any], name: str | None = None, **table: Any) -> "Pipeline":
        """Add a sink, by name or as a class. `table` has the keys of a pipeline file, such as `settings`."""
        return self.with_table("sink", name or default_name(use), {"use": use, **table}, self.name, Path())

    def without(self, name: str) -> "Pipeline":
        """Remove the stage or sink of this name."""
        name = self.step(name, self.name).name
        return replace(self, steps={key: step for key, step in self.steps.items() if key != name})

    def with_settings(self, values: Mapping[str, Any], folder: Path = Path()) -> "Pipeline":
        """Change settings, named as `STAGE.KEY`."""
        steps = dict(self.steps)
        for dotted, value in values.items():
            name, _, key = dotted.partition(".")
            name = self.step(name, f"setting {dotted}").name
            steps[name] = steps[name].with_settings({key: value}, f"setting {dotted}", folder)
        return replace(self, steps=steps)

    def with_model(self, model: str | Path | None) -> "Pipeline":
        """Set `model` in each stage that has such a setting. With None, they stay as they are."""
        if model is None:
            return self
        if not (takers := [name for name, step in self.steps.items() if "model" in step.plugin.settings.model_fields]):
            raise InputError(f"--model {model}: no stage of {self.name} takes a model; choose a pipeline that does")
        return self.with_settings({f"{name}.model": Path(model) for name in takers})

    def pruned_to(self, arrays: Iterable[str]) -> "Pipeline":
        """With only the stages that these arrays come through."""
        wanted, kept = set(arrays), set[str]()
        stages = [step for step in self.steps.values() if step.plugin.kind == "stage"]
        if missing := wanted.difference(*(step.gives.values() for step in stages)):
            raise InputError(f"no stage of {self.name} gives '{min(missing)}'; choose a pipeline that does")
        while new := [step for step in stages if step.name not in kept and wanted.intersection(step.gives.values())]:
            kept.update(step.name for step in new)
            wanted.update(*(step.needs.values() for step in new))
        return replace(self, steps={name: step for name, step in self.steps.items() if name in kept})

    def on(self, compute: Compute) -> "Pipeline":
        """With each stage that has an implementation for that processor set to use it."""
        steps = dict(self.steps)
        for name, step in self.steps.items():
            if step.plugin.cuda and step.compute != compute:
                steps[name] = replace(step, compute=compute)
        if compute != "cpu" and all(step.compute != compute for step in steps.values()):
            raise InputError(f"--compute {compute}: no stage of {self.name} can run there; leave the option out")
        return replace(self, steps=steps)

    def record(self) -> dict[str, Any]:
        """The stages with all their settings, defaults included, as plain data."""
        return {name: step.record() for name, step in self.steps.items() if step.plugin.kind == "stage"}

    def files_read(self) -> list[Path]:
        """Its own files, and those of its stages and sinks."""
        return [*self.files, *(path for step in self.steps.values() for path in step.files_read())]

    def files_written(self, source_arrays: Collection[str] = ()) -> list[Path]:
        """Of each sink, its `path` and any side files. A folder that a sink only writes into is left out."""
        arrays = {*source_arrays, *(array for step in self.steps.values() for array in step.gives.values())}
        paths = []
        for step in self.steps.values():
            if step.output and (not step.output.is_dir() or is_zarr(step.output)):
                paths.append(step.output)
                if isinstance(step.plugin.target, WritesSideFiles):
                    paths += dict.fromkeys(step.plugin.target.side_files(step.output, sorted(arrays)))
        return paths

    def __repr__(self) -> str:
        return f"Pipeline({self.name}: {', '.join(self.steps)})"

    def step(self, name: str, where: str) -> Step:
        """The stage or sink of this name. If there is none, the error begins with `where`."""
        if step := self.steps.get(name) or self.steps.get(name.lower()):
            return step
        raise InputError(f"{where}: there is no stage '{name}'; {suggest(name, self.steps)}")

    def with_table(self, kind: StepKind, name: str, table: Mapping[str, Any], file: str, folder: Path) -> "Pipeline":
        """With a `[stages.NAME]` or `[sinks.NAME]` table applied. Its paths start at `folder`."""
        where = f"{file}, {kind} '{name}'"
        entry = validate(_Entry, table, where)
        if name in ("source", "system"):
            raise InputError(f"{where}: --set uses this name; choose another")
        if not entry.enabled:
            return self.without(self.step(name, where).name)
        step = self.steps.get(name)
        if step and step.plugin.kind != kind:
            raise InputError(f"{where}: a {step.plugin.kind} has this name; choose another")
        if step is None or entry.use is not None:
            use = entry.use or name
            use = finding.anchored(use, folder) if isinstance(use, str) else use
            try:
                step = Step(name, use, finding.find(use, kind), where)
            except InputError as error:
                raise InputError(f"{where}: {error}") from error
        if not re.fullmatch(r"[\w-]+", name):
            raise InputError(f"{where}: a name has only letters, digits, _ and -; choose another")
        _check_renamed("input", entry.inputs, step.needs if kind == "stage" else (), where)
        _check_renamed("output", entry.outputs, step.plugin.gives, where)
        changes = {key: getattr(entry, key) for key in entry.model_fields_set - {"use", "enabled", "settings"}}
        step = replace(step, **changes).with_settings(entry.settings, where, folder)
        return replace(self, steps={**self.steps, name: step})


def _check_renamed(what: str, renamed: Iterable[str], own: Collection[str], where: str) -> None:
    for name in renamed:
        if name not in own:
            raise InputError(f"{where}: it has no {what} '{name}'; {suggest(name, own)}")


def _load(reference: str, folder: Path, children: tuple[Path, ...]) -> Pipeline:
    presets = packages.installed("presets")
    try:
        path = presets[reference.lower()].load() if reference.lower() in presets else beside(folder, reference)
    except Exception as error:
        raise InputError(f"the preset {reference} can't be loaded: {one_line(error)}; reinstall it") from None
    named_in = f"{children[-1]}: " if children else ""
    if not path.is_file() and not path.suffix:
        raise InputError(f"{named_in}'{reference}' is no preset and no file; {suggest(reference, presets)}")
    if path.resolve() in children or len(children) > MAX_EXTENDS:
        raise InputError(f"{named_in}'extends' goes in a cycle, or over {MAX_EXTENDS} deep, at {path}; break it")
    file = validate(_File, read_toml(path), str(path))
    pipeline = _load(file.extends, path.parent, (*children, path.resolve())) if file.extends else Pipeline()
    label = f"preset {reference}" if reference.lower() in presets else str(path)
    for name, table in file.stages.items():
        pipeline = pipeline.with_table("stage", name, table, label, path.parent)
    for name, table in file.sinks.items():
        pipeline = pipeline.with_table("sink", name, table, label, path.parent)
    return replace(pipeline, files=(path.absolute(), *pipeline.files))
