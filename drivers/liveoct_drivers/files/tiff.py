"""TIFF stacks: spectra as a camera's software saves them, and images made elsewhere."""

import logging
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
from liveoct_drivers.files.stack import volume_of

log = logging.getLogger(__name__)

_SOFTWARE = 305
_ROWS_ARE_LINES, _ROWS_ARE_DEPTHS = ("line", "sample"), ("sample", "line")


def is_tiff(path: Path, head: bytes) -> bool:
    return head.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))


@reader(recognises=is_tiff)
class Tiff:
    """Each page is a frame. A row of spectra is a line, and a row of an image is a depth."""

    def __init__(self, path: Path, *, axes: AxesSetting = None) -> None:
        self._path, self._axes = path, axes

    def open(self, system: System) -> Description:
        with self._opened() as file:
            frames, first = len(file.pages), file.pages.first
            self._check(first)
            # Past 4 GB, ImageJ describes only the first of its pages.
            stacked = (file.imagej_metadata or {}).get("images", 1) if frames == 1 and first.is_contiguous else 1
            dtype, frames = first.dtype.newbyteorder(file.byteorder), max(frames, stacked)
            self._stacked = (
                OnDisk(self._path, first.dataoffsets[0], (stacked, *first.shape), dtype) if stacked > 1 else None
            )
            self._myoct = myoct.header(first.tags.valueof(_SOFTWARE), self._path)
        if (
            self._myoct
            and system.model_fields_set & {"content", "db_per_count"}
            and (system.content, system.db_per_count) != ("db", 1)
        ):
            raise InputError(
                f"{self._path} is myOCT's, and says how to read its values; leave out content and db_per_count"
            )
        self._is_turned = self._page_axes(first.shape, system) == _ROWS_ARE_DEPTHS
        lines, samples = first.shape[:: -1 if self._is_turned else 1]
        carried = self._myoct.calibration if self._myoct else {}
        is_volume = system.frame_pitch_um or carried.get("frame_pitch_um")
        own = System.from_values({"scan": volume_of(frames if is_volume else 1, system), **carried}, str(self._path))
        dtype_name = "float32" if self._myoct else first.dtype.name
        return Description(frames=frames, lines=lines, samples=samples, dtype=dtype_name, system=own)

    def frames(self) -> Iterator[np.ndarray]:
        return self.frames_from(0)

    def frames_from(self, first: int) -> Iterator[np.ndarray]:
        with self._opened() as file:
            for index in range(first, self._stacked.shape[0] if self._stacked else len(file.pages)):
                page = self._stacked[index,] if self._stacked else self._check(file.pages[index]).asarray(maxworkers=1)
                page = self._myoct.decibels(page) if self._myoct else page
                yield page.T if self._is_turned else page

    def _page_axes(self, shape: tuple[int, ...], system: System) -> tuple[str, ...]:
        if self._axes:
            three = len(str(self._axes).split(",")) == 3
            return typed_axes(self._axes, (1, *shape) if three else shape, str(self._path))[-2:]
        if self._myoct or system.content == "spectra":
            return _ROWS_ARE_DEPTHS if self._myoct else _ROWS_ARE_LINES
        if len(fitting := fitting_axes(shape, system)) == 1:
            return fitting[0]
        log.info("%s: its rows are taken as depths; if they are lines, add --set source.axes=line,depth", "TIFF")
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
