"""The plugin API: the decorators that turn functions and classes into stages, sinks and sources."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, create_model
from pydantic.json_schema import GenerateJsonSchema

from liveoct.model.description import ArraySpec, Description
from liveoct.model.errors import InputError, suggest
from liveoct.model.frame import Frame, Header
from liveoct.sdk import hooks
from liveoct.sdk.packages import is_trusted

Target = TypeVar("Target", bound=Callable[..., Any])
Kind = Literal["stage", "sink", "source", "reader"]
Memory = Literal["none", "repeat", "volume", "run"]
Link = Literal["every", "fresh", "newest"]
Compute = Literal["cpu", "cuda"]
RunIn = Literal["thread", "process"]
Takes = Literal["raw", "results", "all"] | tuple[str, ...]

_ATTRIBUTE = "__liveoct__"
_SINK_HOOKS = (hooks.HearsStatus, hooks.HearsEvents, hooks.ShowsLateResults)


class Sink(Protocol):
    """What `@sink` classes provide. docs/reference/plugins.md lists the optional methods."""

    def prepare(self, description: Description) -> None:
        """Called before the first frame and at each change. At the start, an exception stops the run."""

    def write(self, frame: Frame) -> None:
        """Called in the order of acquisition. After any exception but `FrameError`, it gets no more frames."""

    def close(self, complete: bool) -> None:
        """Called once, on every way out. `complete` is false if the run failed or was abandoned."""


class Parameter(NamedTuple):
    """A positional parameter of a stage."""

    name: str
    role: Literal["array", "description", "header"]
    optional: bool


class _LenientSchema(GenerateJsonSchema):
    """A setting of a type that JSON lacks is listed, with nothing said about it."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}


@dataclass(frozen=True, eq=False)
class Plugin:
    """What a decorator has declared about its target."""

    kind: Kind
    target: Callable[..., Any]
    gives: Mapping[str, ArraySpec] = field(default_factory=dict)
    memory: Memory = "none"
    cuda: str | None = None
    takes: Takes = "results"
    link: Link | None = None
    run_in: RunIn | None = None
    lingers: bool = False
    records: bool = False
    image: str = ""
    last_resort: bool = False
    self_paced: bool = False
    endless: bool = False
    recognises: Callable[[Path, bytes], bool] | None = None

    @cached_property
    def trusted(self) -> bool:
        """Whether its package vouches for it, so that it runs in the run's own process and its arrays aren't copied."""
        return is_trusted(self.target.__module__)

    @property
    def fits(self) -> bool:
        """Whether it is a stage that learns from the frames, and keeps that in its attribute `fit`."""
        return self.memory == "run" and self.kind == "stage" and getattr(self.target, "fit", False) is None

    @property
    def code(self) -> str:
        """Names the version of the code, where that is a file or a package of someone else's."""
        return ""

    @property
    def code_files(self) -> tuple[Path, ...]:
        """The files of that code."""
        return ()

    @property
    def summary(self) -> str:
        own = vars(self.target).get("__doc__") if inspect.isclass(self.target) else self.target.__doc__
        return inspect.cleandoc(own or "")

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The settings as a JSON schema."""
        schema = self.settings.model_json_schema(schema_generator=_LenientSchema)
        for setting in schema["properties"].values():
            for option in setting.get("anyOf", [setting]):
                option |= schema.get("$defs", {}).get(option.pop("$ref", "").rpartition("/")[2], {})
        return schema

    def can(self, hook: type) -> bool:
        """Whether it is a sink with this protocol of `hooks`, one of those for which it must be sent messages."""
        return hook.__name__ in self.hook_names

    @cached_property
    def hook_names(self) -> frozenset[str]:
        if self.kind != "sink":
            return frozenset()
        return frozenset(hook.__name__ for hook in _SINK_HOOKS if isinstance(self.target, hook))

    @cached_property
    def settings(self) -> type[BaseModel]:
        """One model of the settings, for files, `--set` and help alike."""
        return self._settings_model(no_default=...)

    @cached_property
    def some_settings(self) -> type[BaseModel]:
        """The same with none required, for values that come a few at a time."""
        return self._settings_model(no_default=None)

    def _settings_model(self, no_default: Any) -> type[BaseModel]:
        parameters = _parameters(self.target)
        if not inspect.isclass(self.target):
            parameters = [p for p in parameters if p.kind is p.KEYWORD_ONLY]
        fields: dict[str, Any] = {}
        for p in parameters[self.kind == "reader" :]:
            guess = Any if p.default is p.empty or p.default is None else type(p.default)
            kind = guess if p.annotation is p.empty else p.annotation
            fields[p.name] = (kind, no_default if p.default is p.empty else p.default)
        config = ConfigDict(
            allow_inf_nan=False, coerce_numbers_to_str=True, arbitrary_types_allowed=True, protected_namespaces=()
        )
        return create_model("Settings", __config__=config, **fields)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        is_class = inspect.isclass(self.target)
        parameters = _parameters(self.target.__call__)[1:] if is_class else _parameters(self.target)  # type: ignore[operator]
        return tuple(
            Parameter(
                p.name,
                "description" if p.annotation is Description else "header" if p.annotation is Header else "array",
                p.default is not p.empty,
            )
            for p in parameters
            if p.kind is not p.KEYWORD_ONLY
        )


def stage(
    *,
    gives: str | Sequence[str] | Mapping[str, ArraySpec | Mapping[str, Any]],
    memory: Memory = "none",
    cuda: str | None = None,
    run_in: RunIn | None = None,
) -> Callable[[Target], Target]:
    """Declare a stage. The function or class stays usable by itself.

    A function's positional parameters are the arrays that it needs (optional if they default to None) or,
    by annotation, the `Description` or the `Header`. Keyword-only ones are settings. It returns one array,
    or several as a tuple or by name.

    A class takes its settings in `__init__` and its arrays in `__call__`. It may have `on_gap(gap)`, and
    `prepare(description)`, which runs before the first frame and at each change of description, and may
    return more exact specs of what the stage gives.

    `memory` says how far back the stage remembers, and so where work may be split among copies. `run_in` is the
    default for that key of its table. A class that remembers the run may declare `fit = None`, and set that to a
    dict of plain data once it has fitted something: it is then recorded, and given back after a restart.

    `cuda` names a class, as `module:Class`, that does the same work on a GPU. It is made from the prepared
    stage and the description, and is called like the stage, but on several frames at once: with CuPy arrays
    that have frames first, and a list of headers.
    """
    if memory not in get_args(Memory):
        raise InputError(f"a stage's memory can't be '{memory}'; {suggest(memory, get_args(Memory))}")
    named = [gives] if isinstance(gives, str) else gives
    specs = named if isinstance(named, Mapping) else {name: {} for name in named}
    return _declare(
        "stage",
        gives={n: ArraySpec.model_validate(s) for n, s in specs.items()},
        memory=memory,
        cuda=cuda,
        run_in=run_in,
    )


def sink(
    *,
    takes: Takes = "results",
    link: Link = "every",
    run_in: RunIn | None = None,
    lingers: bool = False,
    records: bool = False,
    image: str = "intensity",
) -> Callable[[Target], Target]:
    """Declare a `Sink` class, whose `__init__` parameters are its settings.

    `takes` is the source's arrays, the stages' results, both, or those of the named arrays that exist.
    A sink that `lingers`, such as a display, stays open after the source has ended.

    One that `records` keeps the case: each frame that it misses counts as lost, raises an alarm and fails the run.

    `image` is the array that a display draws everything else on. It gets a frame as soon as that is there if other
    results are too slow, and gets it unfiltered if a filter fails.
    """
    return _declare(
        "sink", takes=takes, link=link, run_in=run_in, lingers=lingers, records=records, image=image, memory="run"
    )


def source(*, self_paced: bool = False, endless: bool = False) -> Callable[[Target], Target]:
    """Declare a `Source` class, whose `__init__` parameters are its settings.

    Hardware is `self_paced`: it is never made to wait. An `endless` source starts again after each pass.
    """
    return _declare("source", self_paced=self_paced, endless=endless)


def reader(
    *, recognises: Callable[[Path, bytes], bool], last_resort: bool = False, records: bool = False
) -> Callable[[Target], Target]:
    """Declare a `Source` class for files. `__init__` takes the path, then the settings.

    `recognises` gets a path and the file's first 512 bytes (none for a folder). A reader of `last_resort` is asked
    after all others. `records` says that its files are recordings of runs, with their pipelines and events.
    """
    return _declare("reader", recognises=recognises, last_resort=last_resort, records=records)


def plugin_of(target: Any, kind: Kind, where: str) -> Plugin:
    plugin = getattr(target, "__dict__", {}).get(_ATTRIBUTE)
    if not isinstance(plugin, Plugin) or plugin.kind != kind:
        raise InputError(f"{where} is not a {kind}; put @liveoct.{kind}(...) above it")
    return plugin


def _declare(kind: Kind, **declared: Any) -> Callable[[Target], Target]:
    def decorate(target: Target) -> Target:
        setattr(target, _ATTRIBUTE, Plugin(kind, target, **declared))
        return target

    return decorate


def _parameters(target: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = inspect.signature(target, eval_str=True).parameters.values()
    return [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
