"""From what a user names as a source to an opened one."""

import logging
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np

from liveoct import stored
from liveoct.discovery import finding
from liveoct.files.file_use import FileUse, note_input, tracks_files
from liveoct.model.description import RAW_SPECTRA, Description
from liveoct.model.errors import InputError, one_line, suggest
from liveoct.model.system import System
from liveoct.sdk import packages
from liveoct.sdk.plugin import Plugin, plugin_of, source
from liveoct.sdk.settings import validate
from liveoct.sdk.sources import Source, SourceItem
from liveoct.sources.describing import check_frame_size
from liveoct.sources.feed import Feed
from liveoct.sources.isolated import IsolatedSource
from liveoct.sources.system_file import load_system, make_system

log = logging.getLogger(__name__)

_ARRAY = "the array"


def frames_shape(shape: tuple[int, ...], dtype: np.dtype, name: str) -> tuple[int, int, int]:
    """Check that an array can be a scan, and return its shape as (frames, lines, samples)."""
    if dtype.kind not in "iufc":
        raise InputError(f"{name} holds {dtype} values; give integer, floating-point or complex samples")
    if not 1 <= len(shape) <= 3 or min(shape) < 1:
        raise InputError(f"{name} has the shape {shape}; give (frames, lines, samples) or (lines, samples)")
    frames, lines, samples = (1, 1, *shape)[-3:]
    check_frame_size(lines, samples, name)
    return frames, lines, samples


@source()
class _InMemory:
    """An array, with the axes that a `.npy` file of it would have."""

    def __init__(self, *, axes: stored.axes.AxesSetting = None, channel: stored.axes.ChannelSetting = None) -> None:
        self._axes, self._channel = axes, channel

    def take(self, array: np.ndarray) -> None:
        if self._axes:
            names = stored.axes.typed_axes(self._axes, array.shape, _ARRAY)
        else:
            names = stored.axes.usual_axes(array.shape, _ARRAY)
        ordered = stored.axes.in_order(array, names)
        volumes, bscans, channels, lines, samples = ordered.shape
        self._shape = frames_shape((volumes * bscans, lines, samples), array.dtype, _ARRAY)
        chosen = stored.channels.chosen_channels(self._channel, channels, _ARRAY)
        self._volumes = ordered[:, :, chosen.start : chosen.stop]
        self._has_volumes = "volume" in names

    def open(self, system: System) -> Description:
        frames, lines, samples = self._shape
        dtype = self._volumes.dtype.name
        side = stored.channels.channel_specs(self._volumes.shape[2], dtype)
        description = Description(frames=frames, lines=lines, samples=samples, dtype=dtype, arrays=side)
        if not self._has_volumes:
            return description
        bscans = math.ceil(self._volumes.shape[1] / system.scan.repeats)
        return description.changed(system=make_system({"scan": {"frames_per_volume": bscans}}, _ARRAY))

    def frames(self) -> Iterator[SourceItem]:
        for planes in chain.from_iterable(self._volumes):
            yield stored.channels.with_channels(RAW_SPECTRA, planes)


@tracks_files
def open_source(
    source: Any,
    system: str | Path | System | Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Feed:
    """Open a driver by name, a file or folder of scans, an array, or an instance of a source class.

    `system` is a system file, or its keys. `settings` are named `source.KEY` and `system.KEY`, as with `--set`.
    """
    feed = _opened(source, system, settings or {})
    use = FileUse.current()
    assert use
    feed.input_files = use.inputs
    return feed


def _opened(source: Any, system: object, settings: Mapping[str, Any]) -> Feed:
    overrides = system_overrides(settings)
    given = _as_system(system).overridden_by(overrides)

    if isinstance(source, np.ndarray):
        plugin = plugin_of(_InMemory, "source", _ARRAY)
        in_memory = _InMemory(**dict(validate(plugin.settings, overrides.source, _ARRAY)))
        in_memory.take(source)
        return Feed(_ARRAY, plugin, in_memory, given)
    if not isinstance(source, str | Path):
        name = type(source).__name__
        plugin = plugin_of(type(source), "source", name)
        if overrides.source:
            key = next(iter(overrides.source))
            raise InputError(f"setting 'source.{key}': this {name} is already made; give {key} when you make it")
        return Feed(name, plugin, source, given)
    name, path = str(source), Path(source)
    if name.lower() in packages.installed("sources") or ".py:" in name.lower():
        plugin = finding.find(finding.anchored(name, Path()), "source")
        return Feed(name, plugin, _made(plugin, given.source, f"source {name}"), given)
    plugin = _reader_for(path, given)
    # A system file's [source] table is for its driver, and may come along to replay that driver's files.
    return Feed(name, plugin, _made(plugin, overrides.source, name, path), given)


def _as_system(system: object) -> System:
    if system is None:
        return System()
    if isinstance(system, System):
        return system
    if isinstance(system, str | Path):
        return load_system(system)
    if isinstance(system, Mapping):
        return make_system(system)
    raise InputError(f"system is {system!r:.60}; give the path of a system file, a dict of its keys, or a System")


def split_settings(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split `--set` values into those of the source and the system, and those of the pipeline."""
    of_source = {key: value for key, value in settings.items() if key.lower().startswith(("source.", "system."))}
    return of_source, {key: value for key, value in settings.items() if key not in of_source}


def system_overrides(settings: Mapping[str, Any], folder: Path = Path()) -> System:
    """From settings named `source.KEY` and `system.KEY`."""
    overrides: dict[str, Any] = {}
    tables: dict[str, dict[str, Any]] = {}
    for dotted, value in settings.items():
        group, _, key = dotted.partition(".")
        if group.lower() not in ("source", "system"):
            raise InputError(f"setting '{dotted}': only source.KEY and system.KEY apply to a source")
        if group.lower() == "source":
            table = "source"
        else:
            table, _, key = key.rpartition(".")
        if table:
            tables.setdefault(table, {})[key] = value
        else:
            overrides[key] = value
    if twice := overrides.keys() & tables.keys():
        raise InputError(f"--set system: [{twice.pop()}] is given both whole and by its keys; keep one")
    return make_system(overrides | tables, "--set system", folder)


def _made(plugin: Plugin, settings: Mapping[str, Any], where: str, *path: Path) -> Source:
    values = validate(plugin.settings, settings, where)
    note_input(*path, *plugin.code_files, *(value for _, value in values if isinstance(value, Path)))
    if isinstance(plugin, finding.Foreign):
        return IsolatedSource(plugin, values.model_dump(exclude_unset=True), where, *path)
    return cast(Source, plugin.target(*path, **dict(values)))


def is_recording(path: Path) -> bool:
    return os.path.lexists(path) and _reader_for(path, System()).records


def _reader_for(path: Path, system: System) -> Plugin:
    head = _head_of(path)
    readers, last_resorts = packages.installed("readers"), {}
    for name in readers:
        with _passed_over_if_broken():
            plugin = finding.find(name, "reader")
            if plugin.last_resort:
                last_resorts[name] = plugin
            elif _recognises(name, plugin, path, head):
                return plugin
    for name, plugin in last_resorts.items():
        with _passed_over_if_broken():
            if _recognises(name, plugin, path, head):
                return plugin
    if head and (system.dtype or system.packing):
        return finding.find(packages.name_for("headerless"), "reader")
    raise InputError(
        f"{path} is cut, or in no format that liveoct knows; it reads {', '.join(sorted(readers))}. "
        "Text must be UTF-8. For a file with no header, give dtype, samples and lines in a system file"
    )


def _recognises(name: str, plugin: Plugin, path: Path, head: bytes) -> bool:
    if isinstance(plugin, finding.Foreign):
        return IsolatedSource(plugin, {}, f"reader {name}", path).recognises(head)
    return bool(plugin.recognises and plugin.recognises(path, head))


@contextmanager
def _passed_over_if_broken() -> Iterator[None]:
    """One broken reader must not keep the others from a file."""
    try:
        yield
    except InputError as error:
        log.warning("%s", one_line(error))


def _head_of(path: Path) -> bytes:
    """What readers know a file by. A folder has none."""
    if not os.path.lexists(path):
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"{path!s:.300}: no such file or folder; check the path")
        remedy = suggest(str(path), packages.installed("sources"))
        raise InputError(f"{path!s:.300}: no such file, folder or driver; {remedy}")
    if path.is_dir():
        with stored.reported_as_damage(path):
            for pipe in filter(Path.is_fifo, path.glob("[!.]*")):  # whichever reader takes it would wait there
                stored.check_regular(pipe)
        return b""
    stored.check_regular(path)
    with stored.reported_as_damage(path), path.open("rb") as file:
        head = file.read(512)
    if not head:
        raise InputError(f"{path} is empty; copy or record it again")
    return head
