"""What is done to each source of an archive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple, Self, TypedDict

from liveoct.ipc import wire
from liveoct.model.system import System
from liveoct.pipeline.pipeline import Pipeline
from liveoct.sdk.plugin import Compute
from liveoct.session.launch import PathLike, SystemLike, replay_mode_of
from liveoct.session.own_sinks import OUTPUT
from liveoct.sources.opening import split_settings, system_overrides
from liveoct.sources.selection import Span
from liveoct.sources.system_file import load_system, make_system


class ProcessOptions(TypedDict, total=False):
    """The arguments of `process` that an archive hands on."""

    frames: int | None
    ranges: Sequence[Span]
    bookmarks: int | None
    compute: Compute
    plugins: Sequence[PathLike]
    keys: PathLike | None


class Loaded(NamedTuple):
    pipeline: Pipeline | str
    """Or the name of a replay's mode."""
    system: System
    settings: dict[str, Any]
    """Those that are left, for the source and the output."""


@dataclass(frozen=True)
class Recipe:
    """Plain data, since a worker has its own working folder. Relative paths start at `folder`."""

    folder: Path
    pipeline: str
    system: Path | System | None
    model: Path | None
    settings: Mapping[str, Any]
    options: ProcessOptions

    @classmethod
    def from_arguments(
        cls,
        pipeline: PathLike,
        system: SystemLike,
        model: PathLike | None,
        settings: Mapping[str, Any] | None,
        options: ProcessOptions,
    ) -> Self:
        if isinstance(system, str | Path):
            system = Path(system).absolute()
        elif isinstance(system, Mapping):
            system = make_system(system)
        options = options.copy()
        options["plugins"] = [Path(file).absolute() for file in options.get("plugins", ())]
        if keys := options.get("keys"):
            options["keys"] = Path(keys).absolute()
        model_file = Path(model).absolute() if model else None
        return cls(Path.cwd(), str(pipeline), system, model_file, dict(settings or {}), options)

    @property
    def keys(self) -> Path | None:
        keys = self.options.get("keys")
        return Path(keys) if keys else None

    def loaded(self) -> Loaded:
        of_source, of_steps = split_settings(self.settings)
        of_system = {key: value for key, value in of_source.items() if key.lower().startswith("system.")}
        system = load_system(self.system) if isinstance(self.system, Path) else self.system or System()
        system = system.overridden_by(system_overrides(of_system, self.folder))
        left = {key: value for key, value in self.settings.items() if key not in of_system}
        if replay_mode_of(self.pipeline) and not self.model:
            return Loaded(self.pipeline, system, left)
        of_stages = {key: value for key, value in of_steps.items() if not key.lower().startswith(f"{OUTPUT}.")}
        pipeline = Pipeline.load(self.pipeline, self.folder).with_model(self.model)
        pipeline = pipeline.with_settings(of_stages, self.folder)
        return Loaded(pipeline, system, {key: value for key, value in left.items() if key not in of_stages})

    def digest(self) -> str:
        """Of all that a result depends on, but for its source."""
        pipeline, system, settings = self.loaded()
        facts = {
            "liveoct": metadata.version("liveoct"),
            "stages": pipeline if isinstance(pipeline, str) else pipeline.record(),
            "system": system.model_dump(),
            "rest": sorted(settings.items()),
            "options": sorted(self.options.items()),
        }
        return wire.digest(facts)
