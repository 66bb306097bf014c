"""DICOM images of one frame or of many, which include liveoct's own."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, cast

import numpy as np

from liveoct import Description, InputError, System, frames_shape, make_system, reader
from liveoct.stored.axes import AxesSetting, ChannelSetting
from liveoct_drivers.files import pixels, scales
from liveoct_drivers.files.base import FileReader
from liveoct_drivers.files.dicom_header import BoundedFile, DicomHeader, quietly, volume_layout
from liveoct_drivers.files.own_exports import IMAGE
from liveoct_drivers.files.stack import volume_of


def is_dicom(path: Path, head: bytes) -> bool:
    return head[128:132] == b"DICM"


@reader(recognises=is_dicom)
class Dicom(FileReader):
    """Rows are depths. Unless it or the system file says what its values are, it is taken as a picture."""

    def __init__(self, path: Path, *, axes: AxesSetting = None, channel: ChannelSetting = None) -> None:
        super().__init__(path)
        self._axes, self._channel = axes, channel

    def _open(self, system: System) -> Description:
        self._header = header = DicomHeader(self._path)
        where, export = str(self._path), header.export
        if export and export.arrays != [IMAGE]:
            raise InputError(f"{where} holds a map of {export.arrays[0]}, and no scan; name the image beside it")
        if header.is_in_db:
            scales.check_no_other_scale(system, "db", f"{where} is in dB", export)
        axes = self._axes or ("sample,line" if export else None)
        self._is_turned = pixels.rows_are_depths(axes, header.shape, system, scales.picture_content(system), where)
        shape = (header.frames, *(header.shape[::-1] if self._is_turned else header.shape))
        frames, lines, samples = frames_shape(shape, header.dtype, where)
        self._order, bscans, step_um, rises = volume_layout(header)
        carried: dict[str, Any] = pixels.pitches_um(*header.spacing_um, self._is_turned)
        carried |= pixels.frame_pitch_um(step_um)
        is_volume = system.frame_pitch_um or "frame_pitch_um" in carried
        carried["scan"] = volume_of(bscans if is_volume else 1, system)
        if rises is not None:
            carried["scan"] = carried["scan"].model_copy(update={"slow_axis": self.slow_axis(rises, system)})
        if header.is_in_db:
            carried["content"] = "db"
        own = make_system(carried | (export.calibration if export else {}), where)
        description = Description(frames=frames, lines=lines, samples=samples, dtype=header.dtype.name, system=own)
        if header.is_in_db:
            return description.changed(dtype="float32", has_scale=not export or export.has_scale)
        return scales.as_picture(description, system, lambda: next(self._frames_from(0)))

    def slow_axis(self, rises: bool, system: System) -> str:
        """Of frames like its own that go the way of their normal, or against it."""
        mirrorings = [not rises, not self._is_turned, system.flip_depth]
        return "down" if sum(mirrorings) % 2 else "up"

    def _frames_from(self, first: int) -> Iterator[np.ndarray]:
        from pydicom.pixels.utils import iter_pixels

        numbers = self._order[first:]
        if not numbers:
            return  # pydicom takes none for all
        # Given no numbers, it reads on from frame to frame, and need not search for each.
        indices = None if numbers == range(self._header.frames) else numbers
        with BoundedFile(self._path) as file, closing(cast(Any, iter_pixels(file, indices=indices))) as stored:
            for number in numbers:
                with quietly():
                    frame = next(stored, None)
                    if frame is None:
                        raise InputError(f"{self._path} is cut before its frame {number}; copy it again")
                    values = self._values(frame, number)
                yield values.T if self._is_turned else values

    def _values(self, stored: np.ndarray, number: int) -> np.ndarray:
        from pydicom.pixels.processing import apply_color_lut

        header, where = self._header, str(self._path)
        if header.photometric == "PALETTE COLOR":
            colours = apply_color_lut(stored, header.dataset)
            if colours.dtype != header.dtype and colours.max() > 255:
                colours = (colours >> 8).astype(np.uint8)
            return pixels.grey_of(colours, self._channel, where)
        values = pixels.grey_of(stored, self._channel, where)
        if header.photometric == "MONOCHROME1" and not header.is_in_db:
            values = ~values & values.dtype.type(2**header.bits - 1) if values.dtype.kind == "u" else -1 - values
        slope, intercept = header.rescale(number)
        if (slope, intercept) != (1, 0):
            with np.errstate(all="ignore"):
                values = (values * slope + intercept).astype(np.float32)
        if header.padding is not None and stored.ndim == 2:
            low, high = header.padding
            values = np.where((stored >= low) & (stored <= high), np.float32("nan"), values).astype(np.float32)
        return values
