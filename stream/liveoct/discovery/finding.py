"""Finding plugins. Other people's code is looked at in a process of its own, since importing it can crash or hang."""

import dataclasses
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import or_
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, create_model

from liveoct.discovery import loading
from liveoct.files.text import beside
from liveoct.ipc.child import Child, ChildError
from liveoct.ipc.messages import Message, as_array
from liveoct.model.description import ArraySpec
from liveoct.model.errors import InputError
from liveoct.sdk.packages import is_trusted
from liveoct.sdk.plugin import Kind, Parameter, Plugin, plugin_of

LOOK_TIMEOUT_S = 60.0
MAX_FILE_BYTES = 4_000_000
MAX_FILES = 200
_PLAIN_FIELDS = {own.name for own in dataclasses.fields(Plugin)} - {"kind", "target", "gives", "recognises"}
_JSON_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}


@dataclass
class Look(Message):
    """Asks a child process what a plugin declares."""

    reference: str
    kind: Kind
    text: np.ndarray


@dataclass
class Declaration(Message):
    fields: dict[str, Any]
    """Those of `Plugin` that are plain data."""
    gives: dict[str, dict[str, Any]]
    """Only the fields of each spec that the plugin has set."""
    parameters: tuple[Parameter, ...]
    hook_names: list[str]
    settings_schema: dict[str, Any]
    summary: str
    files: tuple[str, ...]
    texts: dict[str, np.ndarray]
    """Of those files, if they are few and small enough to keep."""
    code: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Foreign(Plugin):
    """Stands for a plugin that this process has not imported. Its own process checks the settings' values."""

    reference: str
    text: bytes | None
    """Its file as it was, so that a restart runs the same code."""
    declared: Declaration = field(repr=False)

    @property
    def code(self) -> str:
        return self.declared.code

    @property
    def code_files(self) -> tuple[Path, ...]:
        modules, own = tuple(map(Path, self.declared.files)), loading.file_of(self.reference)
        return (own, *modules) if own else modules

    @cached_property
    def schema(self) -> dict[str, Any]:
        return self.declared.settings_schema

    @property
    def summary(self) -> str:
        return self.declared.summary

    @cached_property
    def hook_names(self) -> frozenset[str]:
        return frozenset(self.declared.hook_names)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.declared.parameters

    def code_on_disk(self) -> str:
        path = loading.file_of(self.reference)
        return loading.digest(loading.content_of(path) if path else None, self.declared.files)

    def _settings_model(self, no_default: Any) -> type[BaseModel]:
        fields: dict[str, Any] = {}
        for name, setting in self.schema["properties"].items():
            options = setting.get("anyOf", [setting])
            # It takes anything here. The types say how to read what was typed.
            kind: Any = reduce(or_, (_JSON_TYPES.get(str(option.get("type")), Any) for option in options), Any)
            if any(option.get("format", "").endswith("path") for option in options):
                kind = Path | None
            fields[name] = (kind, no_default if name in self.schema.get("required", ()) else setting.get("default"))
        return create_model("Settings", __config__={"protected_namespaces": ()}, **fields)


_seen: dict[tuple[str, Kind], Foreign] = {}


def anchored(reference: str, folder: Path) -> str:
    """The reference with its file, if it names one, made absolute."""
    path = loading.file_of(reference)
    return f"{beside(folder, path).absolute()}:{reference.rpartition(':')[2]}" if path else reference


def find(reference: Any, kind: Kind) -> Plugin:
    """The plugin that a string names, or that an object is."""
    if not isinstance(reference, str):
        return plugin_of(reference, kind, f"'{getattr(reference, '__name__', reference)}'")
    if reference.lower().endswith(".py"):
        raise InputError(f"'{reference}' names no {kind}; write {reference}:NAME")
    if ":" not in reference and is_trusted(loading.entry_point(reference, kind).module):
        return loading.load(reference, kind)
    known = _seen.get((reference, kind))
    if known is None or known.code_on_disk() != known.code:
        known = _seen[reference, kind] = _look_at(reference, kind)
    return known


def declaration(look: Look) -> Declaration:
    """What `Foreign` is made from. This runs in the other process."""
    text = look.text.tobytes()
    plugin = loading.load(look.reference, look.kind, text)
    files = loading.own_modules(plugin, look.reference)
    texts = {file: loading.content_of(file) for file in files if file.endswith(".py")}
    can_be_kept = len(texts) <= MAX_FILES and sum(map(len, texts.values())) <= MAX_FILE_BYTES
    return Declaration(
        fields={key: value for key, value in vars(plugin).items() if key in _PLAIN_FIELDS},
        gives={name: spec.model_dump(exclude_unset=True) for name, spec in plugin.gives.items()},
        parameters=plugin.parameters if look.kind == "stage" else (),
        hook_names=sorted(plugin.hook_names),
        settings_schema=plugin.schema,
        summary=plugin.summary,
        files=tuple(files),
        texts={file: as_array(text) for file, text in texts.items()} if can_be_kept else {},
        code=loading.digest(text, files),
    )


def _look_at(reference: str, kind: Kind) -> Foreign:
    path, text = loading.file_of(reference), None
    if path:
        if not path.is_file():
            raise InputError(f"{path}: no such file; paths are relative to the file that names them")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB; keep data in other files")
        text = path.read_bytes()
    try:
        with Child([Declaration]) as child:
            declared, _ = child.ask(Look(reference, kind, as_array(text)), LOOK_TIMEOUT_S)
    except ChildError as error:
        raise InputError(f"{path or reference} can't be loaded: {error.with_place()}; correct it") from None
    assert isinstance(declared, Declaration)
    plain: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in declared.fields.items()
    }
    gives = {name: ArraySpec.model_validate(spec) for name, spec in declared.gives.items()}
    return Foreign(kind, Foreign, gives, **plain, reference=reference, text=text, declared=declared)
