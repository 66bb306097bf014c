"""Which files a command reads and which it writes, so that no output takes the place of another of them.

Whatever opens an input calls `note_input`, and whatever claims an output tells the `FileUse` that is open. They may
come in either order, and no command needs a list of its own.
"""

import os
from collections.abc import Callable, Iterable, Sequence, Set
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, wraps
from pathlib import Path
from typing import ParamSpec, Protocol, Self, TypeVar, runtime_checkable

from liveoct.model.errors import InputError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Identity = str | tuple[int, int]
"""A file's real path, or its device and inode, which its hard links share."""

_current: ContextVar["FileUse | None"] = ContextVar("file_use", default=None)


class FileUse:
    """The files of one command, or of a part of one. As a context manager, it hears of all that this thread uses.

    A part that succeeds leaves its inputs to the whole.
    """

    def __init__(self, within: "FileUse | None") -> None:
        self._within = within
        self.inputs: frozenset[Path] = frozenset()
        self.outputs: list[Path] = []

    @staticmethod
    def current() -> "FileUse | None":
        return _current.get()

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        _current.reset(self._token)
        if self._within and error is None:
            self._within._add(self.inputs)

    def reads(self, paths: Iterable[Path]) -> None:
        """A folder stands for the files that are in it now."""
        files = {file for path in paths for file in _with_members(path.absolute())}
        _check_apart(files, [output for use in self._chain() for output in use.outputs])
        self._add(files)

    def writes(self, paths: Iterable[Path]) -> None:
        paths = list(paths)
        inputs = (path for use in self._chain() for path in use.inputs)
        _check_apart(inputs, [output for use in self._chain() for output in use.outputs] + paths)
        self.outputs += paths

    def _add(self, files: Set[Path]) -> None:
        """As a new set, since another thread may be going through the old one."""
        if not files <= self.inputs:
            self.inputs = self.inputs.union(files)

    def _chain(self) -> list["FileUse"]:
        return [*self._within._chain(), self] if self._within else [self]


def note_input(*paths: str | Path) -> None:
    """Say that the command reads these files or folders, so that none of its outputs replaces one."""
    if use := FileUse.current():
        use.reads(map(Path, paths))


@runtime_checkable
class MadeFromFiles(Protocol):
    """Such as a `System`. They stay inputs of whatever command it is given to, however much later."""

    @property
    def input_files(self) -> frozenset[Path]: ...


def tracks_files(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a command, so that none of its outputs can replace one of its inputs.

    Each call gets a `FileUse`, which begins with the files that its arguments were made from.
    """

    @wraps(function)
    def tracked(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with FileUse(FileUse.current()) as use:
            for argument in (*arguments, *options.values()):
                if isinstance(argument, MadeFromFiles):
                    use.reads(argument.input_files)
            return function(*arguments, **options)

    return tracked


def is_same_file(one: Path, other: Path) -> bool:
    """Through any links and `..`. Neither need exist."""
    identities = set(_Place(one, os.path.realpath).identities)
    return not identities.isdisjoint(_Place(other, os.path.realpath).identities)


def _with_members(path: Path) -> list[Path]:
    try:
        with os.scandir(path) as entries:
            return [path, *(Path(entry.path) for entry in entries if entry.is_file())]
    except (OSError, ValueError):
        return [path]


def _check_apart(inputs: Iterable[Path], outputs: Sequence[Path]) -> None:
    if not outputs:
        return
    real_folder = cache(os.path.realpath)  # an archive has thousands of files in a few folders
    places = [_Place(output, real_folder) for output in outputs]
    written: dict[Identity, Path] = {}
    for place in places:
        if other := _first_in(written, place.identities):
            raise InputError(f"{place.path} is also another output ({other}); give each a name of its own")
        written |= dict.fromkeys(place.identities, place.path)
    if not any(place.exists for place in places):
        return
    for place in places:
        if folder := _first_in(written, place.folders()):
            raise InputError(f"{place.path} lies in {folder}, which is an output too; choose another folder")
    for place in (_Place(path, real_folder) for path in inputs):
        if clash := _first_in(written, place.identities):
            raise InputError(f"{clash} is also the source or another input ({place.path}); choose another name for it")
        if folder := _first_in(written, place.folders()):
            raise InputError(f"{folder} holds the input {place.path}; choose another name for the output")


def _first_in(written: dict[Identity, Path], identities: Iterable[Identity]) -> Path | None:
    return next((written[identity] for identity in identities if identity in written), None)


class _Place:
    """Where a path leads, through any links and `..`."""

    def __init__(self, path: Path, real_folder: Callable[[Path], str]) -> None:
        self.path, self.exists = path, False
        self._names = [Path(real_folder(path.parent), path.name)]
        if os.path.islink(path) or path.name == "..":  # noqa: PTH114 (Path's own raises for a name that is too long)
            self._names.append(Path(os.path.realpath(path)))
        self.identities: list[Identity] = [os.path.normcase(self._names[-1])]
        with suppress(OSError):
            status, self.exists = path.stat(), True
            if status.st_ino:  # some network drives have none
                self.identities.append((status.st_dev, status.st_ino))

    def folders(self) -> list[Identity]:
        """Those around the name itself and, if that is a link, around its file."""
        return [os.path.normcase(folder) for name in self._names for folder in name.parents]
