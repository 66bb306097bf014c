"""Importing a plugin into this process: by entry point, by `file.py:name` or by `package.module:name`."""

import hashlib
import importlib
import importlib.util
import linecache
import sys
import traceback
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from liveoct.model.errors import InputError, one_line, suggest
from liveoct.sdk.packages import installed, is_trusted
from liveoct.sdk.plugin import Kind, Plugin, plugin_of

_pinned: dict[str, bytes] = {}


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
        if not file or top == "liveoct" or (is_trusted(top) and top != package):
            continue
        if (
            Path(file).is_relative_to(path.parent / top) or Path(file) == path.with_stem(top)
            if path
            else top == package
        ):
            files.add(file)
    return sorted(files - {str(path)})


def digest(text: bytes | None, files: Iterable[str]) -> str:
    """Names a version of a plugin's code, whichever machine it is on."""
    contents = [text or b"", *(_pinned.get(file) or content_of(file) for file in files)]
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:16]


def content_of(file: str | Path) -> bytes:
    return Path(file).read_bytes() if Path(file).is_file() else b""


def pin(texts: Mapping[str, bytes]) -> None:
    """Have this process import these texts, whatever is in their files now."""
    _pinned.update(texts)
    sys.meta_path.insert(0, _PinnedFinder())


class _PinnedFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec is None or spec.origin not in _pinned:
            return None
        spec.loader = _TextLoader(name, spec.origin, _pinned[spec.origin])
        return spec


class _TextLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, text: bytes) -> None:
        super().__init__(name, path)
        self._text = text

    def get_code(self, fullname: str) -> CodeType:
        code = compile(self._text, self.path, "exec", dont_inherit=True)
        lines = importlib.util.decode_source(self._text).splitlines(keepends=True)
        linecache.cache[self.path] = (len(self._text), None, lines, self.path)  # tracebacks quote the code that ran
        return code


@cache
def _module_of(path: Path, text: bytes) -> ModuleType:
    """Under the file's own name unless that is taken, since caches and pickles find code by its module's name."""
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for the modules beside it
    name = path.stem
    taken = not name.isidentifier() or getattr(sys.modules.get(name), "__file__", str(path)) != str(path)
    if taken or getattr(importlib.util.find_spec(name), "origin", str(path)) != str(path):
        name = f"liveoct_file_{hashlib.sha256(bytes(path)).hexdigest()[:16]}"
    loader = _TextLoader(name, str(path), text)
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
