"""Importing a plugin into this process: by entry point, by `file.py:name` or by `package.module:name`."""

import hashlib
import importlib
import importlib.util
import linecache
import sys
import traceback
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType

from liveoct.errors import InputError, one_line, suggest
from liveoct.plugin import Kind, Plugin, plugin_of


@cache
def installed(group: str) -> dict[str, metadata.EntryPoint]:
    """The entry points of `liveoct.<group>` by name, ours first. Listing them imports nothing."""
    points = sorted(metadata.entry_points(group=f"liveoct.{group}"), key=lambda point: not is_ours(point))
    return {point.name: next(p for p in points if p.name == point.name) for point in points}


def is_ours(point: metadata.EntryPoint) -> bool:
    return point.value.startswith(("liveoct_plugins.", "liveoct_drivers."))


def entry_point(name: str, kind: Kind) -> metadata.EntryPoint:
    known = installed(f"{kind}s")
    if point := known.get(name) or known.get(name.lower()):
        return point
    raise InputError(f"no {kind} called '{name}' is installed; {suggest(name, known)}")


def file_of(reference: str) -> Path | None:
    place = reference.rpartition(":")[0]
    return Path(place) if place.lower().endswith(".py") else None


def load(reference: str, kind: Kind, text: bytes | None = None) -> Plugin:
    """`text` is the content of the reference's file, where the one on disk may have changed or may not exist."""
    place, colon, name = reference.rpartition(":")
    try:
        if not colon:
            return plugin_of(entry_point(name, kind).load(), kind, f"'{name}'")
        path = file_of(reference)
        module = _module_of(path, text or path.read_bytes()) if path else importlib.import_module(place)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == place]
        at = f", line {lines[-1]}" if lines else ""
        raise InputError(f"{place or name}{at} can't be loaded: {one_line(error)}; correct it") from error
    if not hasattr(module, name):
        public = (key for key in vars(module) if not key.startswith("_"))
        raise InputError(f"{place} has no '{name}'; {suggest(name, public)}")
    return plugin_of(getattr(module, name), kind, f"{place}: '{name}'")


def own_modules(plugin: Plugin, reference: str) -> list[str]:
    """The other files that a loaded plugin is made of: its package's modules, or those imported from beside it."""
    path, package = file_of(reference), plugin.target.__module__.partition(".")[0]
    files = set()
    for name, module in list(sys.modules.items()):
        file, top = getattr(module, "__dict__", {}).get("__file__"), name.partition(".")[0]
        if not file or top in ("liveoct", "liveoct_plugins", "liveoct_drivers"):
            continue
        if (
            Path(file).is_relative_to(path.parent / top) or Path(file) == path.with_stem(top)
            if path
            else top == package
        ):
            files.add(file)
    return sorted(files)


def digest(text: bytes | None, files: Iterable[str]) -> str:
    """Names a version of a plugin's code, whichever machine it is on."""
    contents = [text or b"", *(Path(file).read_bytes() if Path(file).is_file() else b"" for file in files)]
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:16]


def _module_of(path: Path, text: bytes) -> ModuleType:
    """Named by its content, so that an edited file is never served from a cache."""
    name = f"liveoct_file_{hashlib.sha256(bytes(path) + text).hexdigest()[:16]}"
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # for the modules beside it
        code = compile(text, str(path), "exec")
        lines = importlib.util.decode_source(text).splitlines(keepends=True)
        linecache.cache[str(path)] = (len(text), None, lines, str(path))  # tracebacks quote the code that ran
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(code, vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
