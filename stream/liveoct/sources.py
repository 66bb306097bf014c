"""From what a user names as a source to an opened one."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np

from liveoct import discovery, loading
from liveoct.description import Description
from liveoct.errors import InputError, one_line, suggest
from liveoct.feed import Feed, check_frame_size
from liveoct.file_use import note_input, tracks_files
from liveoct.isolated_source import IsolatedSource
from liveoct.plugin import Plugin, Source, plugin_of, source
from liveoct.settings import validate
from liveoct.system import System

log = logging.getLogger(__name__)


def frames_shape(shape: tuple[int, ...], dtype: np.dtype, name: str) -> tuple[int, int, int]:
    """An array's shape as (frames, lines, samples), or an error."""
    if dtype.kind not in "iuf":
        raise InputError(f"{name} holds {dtype} values; give integer or floating-point samples")
    if not 1 <= len(shape) <= 3 or min(shape) < 1:
        raise InputError(f"{name} has the shape {shape}; give (frames, lines, samples) or (lines, samples)")
    frames, lines, samples = (1, 1, *shape)[-3:]
    check_frame_size(lines, samples, name)
    return frames, lines, samples


@source()
class _InMemory:
    def __init__(self, array: np.ndarray) -> None:
        self._frames = array.reshape(frames_shape(array.shape, array.dtype, "the array"))

    def open(self, system: System) -> Description:
        frames, lines, samples = self._frames.shape
        return Description(frames=frames, lines=lines, samples=samples, dtype=self._frames.dtype.name)

    def frames(self) -> Iterator[np.ndarray]:
        return iter(self._frames)


@tracks_files
def open_source(
    source: Any, system: str | Path | System | None = None, settings: Mapping[str, Any] | None = None
) -> Feed:
    """Open a driver by name, a file or folder of scans, an array, or an instance of a source class.

    `settings` are named `source.KEY` and `system.KEY`, as with `--set`.
    """
    given = System.load(system) if isinstance(system, str | Path) else system or System()
    overrides = system_overrides(settings or {})
    given = given.overridden_by(overrides)

    if isinstance(source, np.ndarray):
        return Feed("the array", plugin_of(_InMemory, "source", ""), _InMemory(source), given)
    if not isinstance(source, str | Path):
        name = type(source).__name__
        return Feed(name, plugin_of(type(source), "source", name), source, given)
    name, path = str(source), Path(source)
    if name.lower() in loading.installed("sources") or ".py:" in name.lower():
        plugin = discovery.find(discovery.anchored(name, Path()), "source")
        return Feed(name, plugin, _made(plugin, given.source, f"source {name}"), given)
    plugin = _reader_for(path, given)
    # A system file's [source] table is for its driver, and may come along to replay that driver's files.
    return Feed(name, plugin, _made(plugin, overrides.source, name, path), given)


def split_settings(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those for `system_overrides`, and those of the pipeline."""
    of_source = {key: value for key, value in settings.items() if key.lower().startswith(("source.", "system."))}
    return of_source, {key: value for key, value in settings.items() if key not in of_source}


def system_overrides(settings: Mapping[str, Any], folder: Path = Path()) -> System:
    """From settings named `source.KEY` and `system.KEY`."""
    overrides: dict[str, Any] = {}
    for dotted, value in settings.items():
        group, _, key = dotted.partition(".")
        if group.lower() not in ("source", "system"):
            raise InputError(f"setting '{dotted}': only source.KEY and system.KEY apply to a source")
        *tables, key = key.split(".") if group.lower() == "system" else ("source", key)
        (overrides.setdefault(tables[0], {}) if tables else overrides)[key] = value
    return System.from_values(overrides, "--set system", folder)


def _made(plugin: Plugin, settings: Mapping[str, Any], where: str, *path: Path) -> Source:
    values = validate(plugin.settings, settings, where)
    note_input(*path, *plugin.code_files, *(value for _, value in values if isinstance(value, Path)))
    if isinstance(plugin, discovery.Foreign):
        return IsolatedSource(plugin, values.model_dump(exclude_unset=True), where, *path)
    return cast(Source, plugin.target(*path, **dict(values)))


def is_recording(path: Path) -> bool:
    return path.exists() and _reader_for(path, System()) is discovery.find("mcap", "reader")


def _reader_for(path: Path, system: System) -> Plugin:
    if not path.exists():
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"{path}: no such file or folder; check the path")
        raise InputError(f"{path}: no such file, folder or driver; {suggest(str(path), loading.installed('sources'))}")
    head = b""
    if not path.is_dir():
        with path.open("rb") as file:
            head = file.read(512)
        if not head:
            raise InputError(f"{path} is empty; copy or record it again")
    readers = loading.installed("readers")
    for name in readers:
        try:
            plugin = discovery.find(name, "reader")
            if isinstance(plugin, discovery.Foreign):
                if IsolatedSource(plugin, {}, f"reader {name}", path).recognises(head):
                    return plugin
            elif plugin.recognises and plugin.recognises(path, head):
                return plugin
        except InputError as error:
            log.warning("%s", one_line(error))
    if system.dtype and not path.is_dir():
        return discovery.find("binary", "reader")
    raise InputError(
        f"{path} is cut, or in no format that liveoct knows; it reads {', '.join(sorted(readers))}. "
        "For a file with no header, give dtype, samples and lines in a system file"
    )
