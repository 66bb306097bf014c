"""TIFF stacks: spectra as a camera's software saves them, and images made elsewhere."""

import logging
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from liveoct import Description, InputError, System, frames_shape, reader
from liveoct_drivers.files import myoct
from liveoct_drivers.files.axes import AxesSetting, fitting_axes, typed_axes
from liveoct_drivers.files.blocks import OnDisk
from liveoct_drivers.files.stack import Channel, check_channel, volume_of

log = logging.getLogger(__name__)

_SOFTWARE = 305
_ROWS_ARE_LINES, _ROWS_ARE_DEPTHS = ("line", "sample"), ("sample", "line")


def is_tiff(path: Path, head: bytes) -> bool:
    return head.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))


@reader(recognises=is_tiff)
class Tiff:
    """Each page is a frame. A row of spectra is a line, and a row of an image is a depth."""

    def __init__(self, path: Path, *, axes: AxesSetting = None, channel: Channel = None) -> None:
        self._path, self._axes, self._channel, self.complete = path, axes, channel, True

    def open(self, system: System) -> Description:
        with self._opened() as file:
            first = self._check(file.pages.first)
            self._find_pages(file)
            self._myoct = myoct.header(first.tags.valueof(_SOFTWARE), self._path)
        scale = (system.content, system.db_per_count)
        if self._myoct and system.model_fields_set & {"content", "db_per_count"} and scale != ("db", 1):
            raise InputError(f"{self._path} is myOCT's, and has its own scale; leave out content and db_per_count")
        self._is_turned = self._page_axes(first.shape, system) == _ROWS_ARE_DEPTHS
        (lines, samples), frames = first.shape[:: -1 if self._is_turned else 1], len(self._pages)
        carried = self._myoct.calibration if self._myoct else {}
        is_volume = system.frame_pitch_um or carried.get("frame_pitch_um")
        own = System.from_values({"scan": volume_of(frames if is_volume else 1, system), **carried}, str(self._path))
        dtype_name = "float32" if self._myoct else first.dtype.name
        return Description(frames=frames, lines=lines, samples=samples, dtype=dtype_name, system=own)

    def frames(self) -> Iterator[np.ndarray]:
        return self.frames_from(0)

    def frames_from(self, first: int) -> Iterator[np.ndarray]:
        with self._opened() as file:
            for index in map(int, self._pages[first:]):
                page = self._stacked[index,] if self._stacked else self._check(file.pages[index]).asarray(maxworkers=1)
                page = self._myoct.decibels(page) if self._myoct else page
                yield page.T if self._is_turned else page

    def _find_pages(self, file: Any) -> None:
        """Pages that lie in one piece need only the first's description, and ImageJ writes no other past 4 GB."""
        first, count, self._stacked = file.pages.first, len(file.pages), None
        series = file.series[0] if file.is_imagej or file.is_ome or (file.is_shaped and count == 1) else None
        told = math.prod(series.shape[:-2]) if series else count
        if count == 1 < told and first.is_contiguous:
            dtype = first.dtype.newbyteorder(file.byteorder)
            self._stacked = OnDisk(self._path, first.dataoffsets[0], (told, *first.shape), dtype)
            count = min(told, (file.filehandle.size - first.dataoffsets[0]) // first.nbytes)
        file.filehandle.seek(file.pages.next_page_offset)
        if count < told or (not self._stacked and any(file.filehandle.read(file.tiff.offsetsize))):
            self.complete = False
            log.warning("%s is cut; its %d whole pages are read", self._path, count)
        self._pages, channels = np.arange(count), series.sizes.get("channel", 1) if series else 1
        if channels == told > 1 and file.is_imagej and self._channel is None:
            # Writers call a plain stack that, unless they are told better.
            log.warning("%s: its %d channels are taken as frames; to read one, give source.channel", self._path, told)
            return
        check_channel(self._channel, channels, str(self._path))
        if series and channels > 1:
            own = self._pages // math.prod(series.shape[series.axes.index("C") + 1 : -2])
            self._pages = self._pages[own % channels == self._channel]

    def _page_axes(self, shape: tuple[int, ...], system: System) -> tuple[str, ...]:
        if self._axes:
            names = typed_axes(
                self._axes, shape if "frame" not in str(self._axes).lower() else (1, *shape), str(self._path)
            )
            if set(names[-2:]) != set(_ROWS_ARE_LINES):
                raise InputError(
                    f"{self._path}: each page must be a frame, so give the axes line,sample or sample,line"
                )
            return names[-2:]
        if self._myoct or system.content == "spectra":
            return _ROWS_ARE_DEPTHS if self._myoct else _ROWS_ARE_LINES
        if len(fitting := fitting_axes(shape, system)) == 1:
            return fitting[0]
        log.warning("a TIFF image's rows are taken as depths; to say so or not, give samples in the system file")
        return _ROWS_ARE_DEPTHS

    def _check(self, page: Any) -> Any:
        if len(page.shape) != 2 or page.dtype is None:
            raise InputError(f"{self._path} has pages of {page.shape}; give grey ones")
        frames_shape(page.shape, page.dtype, str(self._path))
        return page

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import tifffile  # every reader is asked about every file, and most are not TIFF

        logging.getLogger("tifffile").setLevel(logging.CRITICAL)
        try:
            with tifffile.TiffFile(self._path) as file:
                yield file
        except (ValueError, IndexError, KeyError, EOFError, RuntimeError, TypeError, struct.error) as error:
            raise InputError(f"{self._path} is cut, or can't be decoded ({error!s:.200}); save it again") from None
