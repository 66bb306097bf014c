"""A folder of files as one scan."""

import inspect
import math
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from liveoct import (
    Description,
    Frame,
    Gap,
    Header,
    InputError,
    Scan,
    SourceItem,
    System,
    frames_shape,
    reader,
)
from liveoct.stored.axes import AxesSetting, ChannelSetting
from liveoct_drivers.files import dicom_header, pixels
from liveoct_drivers.files.base import FileReader
from liveoct_drivers.files.binary import Cut
from liveoct_drivers.files.containers import Container, VariableSetting
from liveoct_drivers.files.dicom import Dicom
from liveoct_drivers.files.folder_contents import DICOM, KINDS, TEXT, frames_under, is_plain_folder
from liveoct_drivers.files.notices import each_kind_once, log
from liveoct_drivers.files.numbering import CHOOSE, Dot, Series, numbered_series
from liveoct_drivers.files.stack import volume_of
from liveoct_drivers.files.text import Text

_SHARED_KEYS = ("content", "depth_pitch_um", "line_pitch_um", "simulated")
"""What a file may say of itself, and must then say as the others do."""


def _agree(one: object, other: object) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-3)
    return one == other


class _File(NamedTuple):
    path: Path
    frames: int
    missing_before: int
    shape: tuple[int, int]


@reader(recognises=is_plain_folder)
class Folder(FileReader):
    """Its files of one kind, in the order of the numbers in their names. With none, those of the folders in it."""

    has_header = False  # each of its files answers for itself

    def __init__(
        self,
        path: Path,
        *,
        files: Annotated[str, Field(pattern=r"^[^/\\]+$", description="Their names, such as raw_*.tif.")] = "*",
        dot: Annotated[Dot | None, Field(description="In names: whether 1.10 is a decimal, or 1 and 10.")] = None,
        axes: AxesSetting = None,
        channel: ChannelSetting = None,
        variable: VariableSetting = None,
        cut: Cut = False,
    ) -> None:
        super().__init__(path)
        self._pattern, self._dot = files, dot
        settings = {"axes": axes, "channel": channel, "variable": variable, "cut": cut or None}
        self._settings: dict[str, Any] = {key: value for key, value in settings.items() if value is not None}
        self._warnings: set[object] = set()
        self._shape: tuple[int, int]

    def _open(self, system: System) -> Description:
        self._system, self._files = system, list[_File]()
        all_series = self._series()
        for key in self._settings:
            if key not in inspect.signature(self._kind.reader).parameters:
                raise InputError(
                    f"{self._path} holds {self._kind.name} files, to which source.{key} doesn't apply; leave it out"
                )
        self._first: Description | None = None
        self._slow_axis: str | None = None
        self._first_name = all_series[0].paths[0].name
        lengths = [self._add(series) for series in all_series]
        assert self._first
        if missing := sum(file.missing_before for file in self._files):
            self.complete = False
            log.warning("%s: the numbers of its files skip %d of the series, so it has gaps", self._path, missing)
        lines, samples = (max(sizes) for sizes in zip(*(file.shape for file in self._files), strict=True))
        self._shape = frames_shape((lines, samples), np.dtype(self._first.dtype), str(self._path))[1:]
        slow_axis = self._slow_axis or self._first.system.scan.slow_axis
        update: dict[str, Any] = {"scan": self._scan(lengths).model_copy(update={"slow_axis": slow_axis})}
        update |= pixels.frame_pitch_um(all_series[0].frame_pitch_um)
        own = self._first.system.model_copy(update=update)
        return self._first.changed(frames=sum(lengths), lines=lines, samples=samples, system=own)

    def _frames_from(self, first: int) -> Iterator[SourceItem]:
        for file in self._files:
            yield Gap(file.missing_before - max(first, 0), "missing from the folder")
            first -= file.missing_before
            if first < file.frames:
                yield from self._frames_of(file, max(first, 0))
            first -= file.frames

    def _frames_of(self, file: _File, first: int) -> Iterator[SourceItem]:
        with self._opened(file.path) as (own, _):
            items = own.frames_from(first)
            while True:
                with each_kind_once(self._warnings):
                    item = next(items, None)
                if isinstance(item, Frame):  # its place in the folder counts, and not that in its file
                    arrays = {name: self._like_the_others(array) for name, array in item.arrays.items()}
                    yield Frame(item.header._replace(place=Header().place), arrays)
                elif isinstance(item, np.ndarray):
                    yield self._like_the_others(item)
                else:
                    return

    def _like_the_others(self, frame: np.ndarray) -> np.ndarray:
        """A small image is filled up with no data."""
        if self._kind is TEXT and self._first:
            frame = frame.astype(self._first.dtype, copy=False)
        if all(np.greater_equal(frame.shape, self._shape)):
            return frame
        padded = np.full(self._shape, np.nan, np.result_type(frame.dtype, np.float32))
        padded[: frame.shape[0], : frame.shape[1]] = frame
        return padded

    @contextmanager
    def _opened(self, path: Path) -> Iterator[tuple[FileReader, Description]]:
        """One at a time, since there may be thousands."""
        with closing(self._kind.reader(path, **self._settings)) as file:
            with each_kind_once(self._warnings):
                description = file.open(self._system)
            yield file, description

    def _series(self) -> list[Series]:
        with_frames = frames_under(self._path, self._pattern, self._system)
        if not with_frames:
            raise InputError(
                f"{self._path} holds no files of {', '.join(kind.name for kind in KINDS)} named {self._pattern}; name "
                "the folder that has the frames. For files with no header, give dtype and samples in a system file"
            )
        self._kind = with_frames[0].kind
        if other := next((paths[0].parent for kind, paths in with_frames if kind != self._kind), None):
            raise InputError(f"{other} holds other files than the folders beside it; name one of them, or {CHOOSE}")
        return [self._in_order(paths) for _, paths in with_frames]

    def _in_order(self, paths: list[Path]) -> Series:
        series = dicom_header.as_series(paths) if self._kind == DICOM else Series(paths, None)
        return numbered_series(paths, self._dot) if series.gaps is None else series

    def _add(self, series: Series) -> int:
        """Returns its frames, with those that are missing."""
        added: list[_File] = []
        for path, missing in zip(series.paths, series.gaps or [0] * len(series.paths), strict=True):
            with self._opened(path) as (file, description):
                self.complete &= file.complete
                if isinstance(file, Container | Text):
                    self._settings["axes"] = file.axes  # so that all are read as the first is
                if isinstance(file, Dicom) and series.rises is not None:
                    self._slow_axis = file.slow_axis(series.rises, self._system)
            self._first = self._joined(self._first, description, path) if self._first else description
            added.append(_File(path, description.frames or 0, missing, (description.lines, description.samples)))
        if any(file.frames != 1 for file in added):
            added = [file._replace(missing_before=0) for file in added]
        self._files += added
        return sum(file.frames + file.missing_before for file in added)

    def _joined(self, first: Description, own: Description, path: Path) -> Description:
        """What holds for the files so far, and for this one."""
        is_image = first.system.overridden_by(self._system).content != "spectra"
        is_alike = is_image or (own.lines, own.samples) == (first.lines, first.samples)
        if self._kind is TEXT and own.dtype != first.dtype:  # one may happen to have only whole numbers
            first = first.changed(dtype="float64")
        elif own.dtype != first.dtype or not is_alike:
            sizes = [f"{one.lines} lines of {one.samples} {one.dtype} samples" for one in (own, first)]
            raise InputError(
                f"{path} has {sizes[0]}, but {self._first_name} has {sizes[1]}; "
                f"keep only the frames of one volume in the folder, or {CHOOSE}"
            )
        if own.arrays.keys() != first.arrays.keys():
            raise InputError(f"{path} has other channels than {self._first_name}; give source.channel, or {CHOOSE}")
        for key in _SHARED_KEYS:
            values = [getattr(one.system, key) for one in (own, first)]
            is_overridden = key != "simulated" and key in self._system.model_fields_set
            if not (is_overridden or _agree(*values)):
                raise InputError(f"{path} has {key} = {values[0]}, but {self._first_name} has {values[1]}; {CHOOSE}")
        if own.system.db_per_count < first.system.db_per_count:  # a guessed scale must hold the brightest picture
            first = first.changed(system=first.system.model_copy(update={"db_per_count": own.system.db_per_count}))
        return first.changed(has_scale=first.has_scale and own.has_scale)

    def _scan(self, lengths: list[int]) -> Scan:
        """`lengths` are the frames of each series."""
        assert self._first
        counts = {file.frames for file in self._files}
        if len({file.shape for file in self._files}) > 1:
            log.warning(
                "%s: its images differ in size, and so make no volume; each is filled up to %d by %d with no data",
                *(self._path, *self._shape),
            )
            return Scan(frames_per_volume=1)
        own, repeats_given = self._first.system.scan, self._system.scan.repeats
        if len(counts) == 1 and 1 < own.frames_per_volume < max(counts) / max(own.repeats, repeats_given):
            return own  # each file has several volumes
        if len(counts) == 1 and self._kind.holds_volumes and max(counts) > repeats_given:
            return own if own.frames_per_volume > 1 else volume_of(max(counts), self._system)
        if len(set(lengths)) > 1:
            return Scan(frames_per_volume=1)
        told = re.search(r"_BTotal0*([1-9]\d{0,2})_", self._files[0].path.name)  # as myOCT names its files
        repeats: dict[str, Any] = {"repeats": int(told[1])} if told else {}
        system = System(scan=Scan(**repeats)).overridden_by(self._system)
        return volume_of(lengths[0], system).model_copy(update=repeats)
