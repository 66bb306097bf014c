"""TIFF stacks: spectra as a camera's software saves them, and images made elsewhere."""

import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from liveoct import Description, InputError, SourceItem, System, frames_shape, make_system, reader
from liveoct.stored.axes import AxesSetting, ChannelSetting, check_channel
from liveoct.stored.channels import channel_specs, chosen_channels, with_channels
from liveoct_drivers.files import myoct, pixels, scales, tiff_tags
from liveoct_drivers.files.base import FileReader
from liveoct_drivers.files.notices import log
from liveoct_drivers.files.own_exports import IMAGE, Export
from liveoct_drivers.files.stack import MAX_SLAB_SAMPLES, volume_of
from liveoct_drivers.files.tiff_pages import Pages

_SOFTWARE, _ORIENTATION = 305, 274
_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB, _PALETTE, _YCBCR = 0, 1, 2, 3, 6
_JPEG_COMPRESSIONS = (6, 7)
_ALPHA = (1, 2)


def is_tiff(path: Path, head: bytes) -> bool:
    return head.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))


def _export_of(file: Any) -> Export | None:
    return Export.described_by(tiff_tags.ome_annotation(file, "provenance"))


@reader(recognises=is_tiff)
class Tiff(FileReader):
    """Each page is a frame. A row of spectra is a line, and a row of an image is a depth."""

    def __init__(self, path: Path, *, axes: AxesSetting = None, channel: ChannelSetting = None) -> None:
        super().__init__(path)
        self._axes, self._channel = axes, channel

    def is_export(self) -> bool:
        with self._opened() as file:
            return _export_of(file) is not None

    def _open(self, system: System) -> Description:
        with self._opened() as file:
            self._check(file.pages.first)
            self._pages, self._is_imagej = Pages(file, self._path), file.is_imagej
            self.complete = self._pages.complete
            export = _export_of(file)
            if export and self._channel is None and IMAGE in export.arrays:
                self._channel = export.arrays.index(IMAGE)
            self._choose_pages(export)
            first = self._check(file.pages[0 if self._pages.stacked else int(self._numbers[0, 0])].aspage())
            self._check_no_frames_as_colours(first)
            self._myoct = myoct.header(first.tags.valueof(_SOFTWARE), self._path)
            carried = self._own_calibration(export, system)
            is_picture = first.photometric in (_RGB, _YCBCR) or self._has_palette(first)
            self._content = carried.get("content") or (scales.picture_content(system) if is_picture else system.content)
            self._orientation = first.tags.valueof(_ORIENTATION, 1) if self._content != "spectra" else 1
            shape = pixels.upright_pair((first.imagelength, first.imagewidth), self._orientation)
            axes = self._axes or ("sample,line" if "content" in carried else None)
            self._is_turned = pixels.rows_are_depths(axes, shape, system, self._content, str(self._path))
            if self._content != "spectra" and "content" not in carried:
                carried |= self._pitches_um(tiff_tags.spacing_of(file, first))
            dtype = "float32" if self._myoct else self._values_dtype(first).name
        lines, samples = shape[::-1] if self._is_turned else shape
        frames, is_volume = len(self._numbers), system.frame_pitch_um or carried.get("frame_pitch_um")
        scan = volume_of(self._pages.frames_per_volume or (frames if is_volume else 1), system)
        own = make_system({"scan": scan} | carried, str(self._path))
        side = channel_specs(self._numbers.shape[1], dtype)
        description = Description(frames=frames, lines=lines, samples=samples, dtype=dtype, system=own, arrays=side)
        if export:
            description = description.changed(has_scale=export.has_scale)
        elif is_picture:
            description = scales.as_picture(description, system, self._first_plane)
        self._raw_name = description.raw_name
        return description

    def _frames_from(self, first: int) -> Iterator[SourceItem]:
        with self._opened() as file:
            for numbers in self._numbers[first:]:
                yield with_channels(self._raw_name, [self._plane(file, int(number)) for number in numbers])

    def _first_plane(self) -> np.ndarray:
        with self._opened() as file:
            return self._plane(file, int(self._numbers[0, 0]))

    def _plane(self, file: Any, number: int) -> np.ndarray:
        """(line, sample) of a page."""
        stacked = self._pages.stacked
        page = self._check(file.pages[0 if stacked else number])
        values = self._values(page, stacked[number,] if stacked else page.asarray(maxworkers=1))
        values = pixels.upright(values, self._orientation)
        return values.T if self._is_turned else values

    def _choose_pages(self, export: Export | None) -> None:
        """The setting `channel` chooses among pages, or else among the values of each pixel."""
        channels, where = self._pages.size("C"), str(self._path)
        self._channel_in_pixel = self._channel if channels == 1 else None
        chosen: Sequence[int | None] = [None]
        if channels == math.prod(self._pages.shape) > 1 and self._is_imagej and self._channel is None:
            # Writers call a plain stack that, unless they are told better.
            log.warning("%s: its %d channels are taken as frames; to read one, give source.channel", where, channels)
        elif channels > 1:
            if export:  # its channels are results of different kinds
                check_channel(self._channel, channels, where)
            chosen = chosen_channels(self._channel, channels, where)
        by_channel = [self._pages.numbers(channel) for channel in chosen]
        frames = min(map(len, by_channel))  # a cut file may lack some channels of its last
        order = export.order_of_scan(frames) if export else range(frames)
        self._numbers = np.column_stack([numbers[:frames] for numbers in by_channel])[list(order)]
        """(frame, channel): the number of each page."""
        if not frames:
            raise InputError(f"{where} is cut before its first frame; copy it again")

    def _own_calibration(self, export: Export | None, system: System) -> dict[str, Any]:
        """Of a file by myOCT or by liveoct, which know their scale."""
        if self._myoct:
            scales.check_no_other_scale(system, "db", f"{self._path} is myOCT's")
            return dict(self._myoct.calibration)
        if export and export.arrays[self._channel or 0] == IMAGE:
            scales.check_no_other_scale(system, "intensity", f"{self._path} is liveoct's", export)
            return export.calibration | {"content": "intensity"}
        return export.mark if export else {}

    def _pitches_um(self, spacing: tiff_tags.Spacing) -> dict[str, float]:
        row_um, column_um = pixels.upright_pair((spacing.row_um, spacing.column_um), self._orientation)
        pitches_um = pixels.pitches_um(row_um, column_um, self._is_turned)
        # Times have no distance between them, whatever the file says of slices.
        is_in_time = self._pages.size("T") > 1 and self._pages.size("Z") == 1
        return pitches_um if is_in_time else pitches_um | pixels.frame_pitch_um(spacing.page_um)

    def _has_palette(self, page: Any) -> bool:
        """ImageJ's is only a way of showing the values."""
        return bool(page.photometric == _PALETTE and not self._is_imagej)

    def _values_dtype(self, page: Any) -> np.dtype:
        return np.dtype(np.uint8 if page.bitspersample <= 8 and page.dtype.kind != "i" else page.dtype)

    def _values(self, page: Any, stored: np.ndarray) -> np.ndarray:
        """(row, column), as the page's tags say."""
        where = str(self._path)
        if self._myoct:
            return self._myoct.decibels(stored)
        if "S" in page.axes:
            stored = np.moveaxis(stored, page.axes.index("S"), -1)
        if self._has_palette(page):
            return pixels.grey_of(self._palette(page)[stored.astype(np.intp)], self._channel_in_pixel, where)
        last_sample = page.extrasamples[-1] if page.extrasamples else None
        has_alpha = page.samplesperpixel in (2, 4) and last_sample in _ALPHA
        if page.photometric in (_RGB, _YCBCR):
            return pixels.grey_of(stored if has_alpha else stored[..., :3], self._channel_in_pixel, where)
        if page.photometric == _MIN_IS_WHITE and self._content != "spectra":
            stored = self._inverted(page, stored, has_alpha)
        if has_alpha and page.samplesperpixel == 2:
            return pixels.grey_of(stored, self._channel_in_pixel, where)
        check_channel(self._channel_in_pixel, page.samplesperpixel, where)
        return np.atleast_3d(stored)[..., self._channel_in_pixel or 0]

    def _palette(self, page: Any) -> np.ndarray:
        """(index, colour). Its entries have 16 bits, but an image of 8 bits has 8, and some writers store those."""
        entries = page.colormap.T
        if page.bitspersample > 8:
            return np.asarray(entries)
        return np.asarray(entries >> 8 if entries.max() > 255 else entries, np.uint8)

    def _inverted(self, page: Any, stored: np.ndarray, has_alpha: bool) -> np.ndarray:
        if self._is_imagej or stored.dtype.kind != "u":
            log.warning("%s is shown with its lowest value as white; its values are read as they are", self._path)
            return stored
        inverted = stored ^ stored.dtype.type(2**page.bitspersample - 1)
        if has_alpha:
            inverted[..., -1] = stored[..., -1]
        return np.asarray(inverted)

    def _check(self, page: Any) -> Any:
        is_known = page.photometric in (_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB, _PALETTE) or (
            page.photometric == _YCBCR and page.compression in _JPEG_COMPRESSIONS  # which decodes to RGB
        )
        if page.axes.replace("S", "") != "YX" or page.dtype is None or not is_known:
            raise InputError(f"{self._path} has pages of {page.shape} that are neither grey nor RGB; give grey ones")
        frames_shape((page.imagelength, page.imagewidth), page.dtype, str(self._path))
        if max(page.size, math.prod(page.chunks)) > 4 * MAX_SLAB_SAMPLES:
            raise InputError(f"{self._path} has tiles or channels over the limit of 256 million values; save it again")
        if max(page.databytecounts, default=0) > max(page.parent.filehandle.size, page.nbytes):
            raise InputError(f"{self._path} is cut or damaged: a page has more bytes than the file; copy it again")
        return page

    def _check_no_frames_as_colours(self, page: Any) -> None:
        """tifffile describes three frames just as it does three planes of colour, so only their author can tell."""
        may_be_frames = page.photometric == _RGB and page.axes == "SYX" and page.parent.is_shaped
        if not may_be_frames or self._channel is not None:
            return
        planes = page.asarray(maxworkers=1)[:3]
        if (planes != planes[0]).any():
            raise InputError(
                f"{self._path} has planes of colour, which is also how tifffile stores 3 or 4 frames; save frames "
                "with photometric='minisblack', or choose a colour with --set source.channel=0, 1 or 2"
            )

    def _opened(self) -> Any:
        import tifffile  # every reader is asked about every file, and most are not TIFF

        logging.getLogger("tifffile").setLevel(logging.CRITICAL)
        return tifffile.TiffFile(self._path, _multifile=False)  # OME's header may name any other file
