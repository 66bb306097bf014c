"""Finding plugins. Other people's code is looked at in a process of its own, since importing it can crash or hang."""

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
from liveoct.model.description import ArraySpec
from liveoct.model.errors import InputError
from liveoct.sdk.packages import is_trusted
from liveoct.sdk.plugin import Kind, Parameter, Plugin, plugin_of

LOOK_TIMEOUT_S = 60.0
MAX_FILE_BYTES = 4_000_000
MAX_FILES = 200
_JSON_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}


@dataclass(frozen=True, eq=False, kw_only=True)
class Foreign(Plugin):
    """Stands for a plugin that this process has not imported. Its own process checks the settings' values."""

    reference: str
    text: bytes | None
    """Its file as it was, so that a restart runs the same code."""
    files: tuple[str, ...]
    declared: dict[str, Any] = field(repr=False)

    @property
    def code(self) -> str:
        return str(self.declared["code"])

    @property
    def code_files(self) -> tuple[Path, ...]:
        modules, own = tuple(map(Path, self.files)), loading.file_of(self.reference)
        return (own, *modules) if own else modules

    @cached_property
    def schema(self) -> dict[str, Any]:
        return dict(self.declared["schema"])

    @property
    def summary(self) -> str:
        return str(self.declared["summary"])

    @cached_property
    def hooks(self) -> frozenset[str]:
        return frozenset(self.declared["hooks"])

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(Parameter(*parameter) for parameter in self.declared["parameters"])

    def code_on_disk(self) -> str:
        path = loading.file_of(self.reference)
        return loading.digest(loading.content_of(path) if path else None, self.files)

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


def declaration(reference: str, kind: Kind, text: bytes | None) -> dict[str, Any]:
    """What `Foreign` is made from. This runs in the other process."""
    plugin = loading.load(reference, kind, text)
    files = loading.own_modules(plugin, reference)
    texts = {file: loading.content_of(file) for file in files if file.endswith(".py")}
    can_be_kept = len(texts) <= MAX_FILES and sum(map(len, texts.values())) <= MAX_FILE_BYTES
    plain: tuple[str, ...] = ("memory", "cuda", "takes", "link", "run_in", "lingers", "self_paced", "endless")
    plain += ("records", "image", "last_resort")
    return {
        "fields": {key: getattr(plugin, key) for key in plain},
        "gives": {name: spec.model_dump(exclude_unset=True) for name, spec in plugin.gives.items()},
        "parameters": plugin.parameters if kind == "stage" else (),
        "hooks": sorted(plugin.hooks),
        "schema": plugin.schema,
        "summary": plugin.summary,
        "files": files,
        "texts": {file: np.frombuffer(text, np.uint8) for file, text in texts.items()} if can_be_kept else {},
        "code": loading.digest(text, files),
    }


def _look_at(reference: str, kind: Kind) -> Foreign:
    path, text = loading.file_of(reference), None
    if path:
        if not path.is_file():
            raise InputError(f"{path}: no such file; paths are relative to the file that names them")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB; keep data in other files")
        text = path.read_bytes()
    try:
        with Child() as child:
            request = {"type": "look", "use": reference, "kind": kind, **Child.carrying(text)}
            declared = child.ask(request, LOOK_TIMEOUT_S)[0]
    except ChildError as error:
        raise InputError(f"{path or reference} can't be loaded: {error.with_place()}; correct it") from None
    fields: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in declared["fields"].items()
    }
    gives = {name: ArraySpec.model_validate(spec) for name, spec in declared["gives"].items()}
    files = tuple(declared["files"])
    return Foreign(kind, Foreign, gives, **fields, reference=reference, text=text, files=files, declared=declared)
