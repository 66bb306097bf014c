"""Finding plugins: by entry point, by `file.py:name` or by `package.module:name`."""

import hashlib
import importlib
import sys
import traceback
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from liveoct.errors import InputError, one_line, suggest
from liveoct.plugin import Kind, Plugin, plugin_of
from liveoct.settings import beside


@cache
def installed(group: str) -> dict[str, metadata.EntryPoint]:
    """The entry points of `liveoct.<group>` by name. Listing them imports nothing."""
    return {point.name: point for point in metadata.entry_points(group=f"liveoct.{group}")}


def anchored(reference: str, folder: Path) -> str:
    """The reference with its file, if it names one, made absolute."""
    place, _, name = reference.rpartition(":")
    return f"{beside(folder, place).absolute()}:{name}" if place.lower().endswith(".py") else reference


def find(reference: Any, kind: Kind) -> Plugin:
    """The plugin that a string names, or that an object is."""
    if not isinstance(reference, str):
        return plugin_of(reference, kind, f"'{getattr(reference, '__name__', reference)}'")
    place, colon, name = reference.rpartition(":")
    if reference.lower().endswith(".py"):
        raise InputError(f"'{reference}' names no {kind}; write {reference}:NAME")
    known = installed(f"{kind}s")
    if not colon and name.lower() not in known and name not in known:
        raise InputError(f"no {kind} called '{name}' is installed; {suggest(name, known)}")
    try:
        if not colon:
            return plugin_of((known.get(name) or known[name.lower()]).load(), kind, f"'{name}'")
        module = _load_file(Path(place)) if place.lower().endswith(".py") else importlib.import_module(place)
    except InputError:
        raise
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == place]
        at = f", line {lines[-1]}" if lines else ""
        raise InputError(f"{place or name}{at} can't be loaded: {one_line(error)}; correct it") from error
    if not hasattr(module, name):
        public = (key for key in vars(module) if not key.startswith("_"))
        raise InputError(f"{place} has no '{name}'; {suggest(name, public)}")
    return plugin_of(getattr(module, name), kind, f"{place}: '{name}'")


def _load_file(path: Path) -> ModuleType:
    """The file as a module. It is named by its content, so that an edited file is never served from a cache."""
    if not path.is_file():
        raise InputError(f"{path}: no such file; paths are relative to the file that names them")
    code = path.read_bytes()
    name = f"liveoct_file_{hashlib.sha256(bytes(path) + code).hexdigest()[:16]}"
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # for the modules beside it
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(code, str(path), "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
