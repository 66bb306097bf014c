"""Which pages of a TIFF are frames, and in what order."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from liveoct import InputError
from liveoct.stored import OnDisk
from liveoct_drivers.files.notices import log

_PREVIEW_OR_MASK = 0b101
"""The bits of a page's subfile type."""


class Pages:
    """They have the `axes` and the `shape` that ImageJ, OME or tifffile have given them, or else make one series."""

    def __init__(self, file: Any, path: Path) -> None:
        self._path = path
        self.stacked: OnDisk | None = None
        """Where they lie in one piece and only the first is described, as ImageJ writes them past 4 GB."""
        first, count = file.pages.first, len(file.pages)
        self.axes, self.shape = _declared_axes(file)
        told = math.prod(self.shape)
        if count == 1 < told and first.is_contiguous:
            dtype = first.dtype.newbyteorder(file.byteorder)
            self.stacked = OnDisk(path, first.dataoffsets[0], (told, *first.shape), dtype)
            count = min(told, (file.filehandle.size - first.dataoffsets[0]) // first.nbytes)
        file.filehandle.seek(file.pages.next_page_offset)
        has_next = not self.stacked and any(file.filehandle.read(file.tiff.offsetsize))
        self.complete = count >= told and not has_next
        if not self.complete:
            log.warning("%s is cut; its %d whole pages are read", path, count)
        self._numbers = np.arange(count) if self.axes and count <= told else _without_previews(file, path)

    def size(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1

    @property
    def frames_per_volume(self) -> int | None:
        """Where the file has both slices and times."""
        sizes = [size for axis, size in zip(self.axes, self.shape, strict=True) if axis != "C" and size > 1]
        if len(sizes) < 2:
            return None
        return self.size("Z") if self.size("Z") > 1 else sizes[-1]

    def numbers(self, channel: int | None) -> np.ndarray:
        """Of the pages of a channel, or of all, with the slices of each volume side by side."""
        places = np.arange(len(self._numbers))
        if channel is not None:
            places = places[self._index_along("C", places) == channel]
        after_slices = self.shape[self.axes.index("Z") + 1 :] if self.size("Z") > 1 else ()
        if math.prod(after_slices) > (self.size("C") if "C" in self.axes.partition("Z")[2] else 1):
            if len(self._numbers) != math.prod(self.shape):
                raise InputError(f"{self._path} is cut, and has no whole volume; copy it again")
            slices = self._index_along("Z", places)
            places = places[np.lexsort((slices, places - slices * math.prod(after_slices)))]
        return np.asarray(self._numbers[places])

    def _index_along(self, axis: str, places: np.ndarray) -> np.ndarray:
        if axis not in self.axes:
            return np.zeros_like(places)
        stride: int = math.prod(self.shape[self.axes.index(axis) + 1 :])
        return np.asarray(places // stride % self.size(axis))


def _declared_axes(file: Any) -> tuple[str, tuple[int, ...]]:
    """Those before a page's own."""
    first = file.pages.first
    if not (file.is_imagej or file.is_ome):
        # tifffile describes each page that is added by itself, and to join those it would read them all.
        description = first.shaped_description or ""
        if not description.startswith("{") or len(json.loads(description)["shape"]) <= len(first.shape):
            return "", ()
    series = file.series[0]
    count = len(series.shape) - len(first.shape)
    return series.axes[:count], tuple(series.shape[:count])


def _without_previews(file: Any, path: Path) -> np.ndarray:
    """Not every writer marks its thumbnail, but a small page before or after all others can be nothing else."""
    sizes = {}
    for number, page in enumerate(file.pages):
        page = page.aspage()  # of a series, tifffile keeps only the first page's tags
        if not page.subfiletype & _PREVIEW_OR_MASK:
            sizes[number] = (page.imagelength, page.imagewidth)
    numbers = list(sizes) or [0]
    if len(numbers) == 1:
        return np.array(numbers)
    for end in (numbers[0], numbers[-1]):
        others = {size for number, size in sizes.items() if number != end}
        if len(others) > 1:
            continue
        (other_rows, other_columns), (rows, columns) = min(others), sizes[end]
        if rows <= math.ceil(other_rows / 2) and columns <= math.ceil(other_columns / 2):
            log.warning("%s: its page %d is smaller than the others, and is left out as a thumbnail", path, end + 1)
            numbers.remove(end)
    return np.array(numbers)
