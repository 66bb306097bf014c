"""What a DICOM file says of its frames: their values, their size and their places."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from liveoct import InputError
from liveoct.stored import reported_as_damage
from liveoct_drivers.files.numbering import Series, gaps_before
from liveoct_drivers.files.own_exports import Export

_PRIVATE_GROUP, _PRIVATE_CREATOR, _PROVENANCE = 0x0011, "liveoct", 0x01
_SAME_PLACE_UM = 0.01
_META_GROUP = 2


class BoundedFile(io.BufferedReader):
    """pydicom asks for as many bytes as a damaged length says, and Python would set that much memory aside."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self._nbytes = path.stat().st_size

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, self._nbytes))


@contextmanager
def quietly() -> Iterator[None]:
    """pydicom warns of each value that breaks the standard, as many scanners' do."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


class DicomHeader:
    def __init__(self, path: Path) -> None:
        self.path = path
        with quietly():
            self.dataset = dataset = _read(path)
            self.frames = int(dataset.get("NumberOfFrames") or 1)
            if not 0 < self.frames <= path.stat().st_size // 8:
                raise InputError(f"{path} is too short for its {self.frames!s:.20} frames; copy it again")
            self.shape = (int(dataset.Rows), int(dataset.Columns))
            self.photometric = str(dataset.get("PhotometricInterpretation", ""))
            self.bits = int(dataset.get("BitsStored") or dataset.BitsAllocated)
            self.export = Export.described_by(self._provenance())
            unit = str(self._value("PixelValueTransformation", "RescaleType"))
            self.is_in_db = bool(self.export) or unit in ("DB", "dB")
            self.padding = self._padding()
            self.dtype = self._dtype()
            if dataset.get("SamplesPerPixel", 1) not in (1, 3) or "ModalityLUTSequence" in dataset:
                raise InputError(f"{path} has a table of values, or pixels neither grey nor RGB; export it as TIFF")

    def rescale(self, frame: int) -> tuple[float, float]:
        """The slope and the intercept."""
        slope = self._value("PixelValueTransformation", "RescaleSlope", frame)
        intercept = self._value("PixelValueTransformation", "RescaleIntercept", frame)
        return 1.0 if slope is None else float(slope), float(intercept or 0)

    @property
    def spacing_um(self) -> tuple[float | None, float | None]:
        """Between rows, and between columns."""
        spacing_mm = self._value("PixelMeasures", "PixelSpacing")
        return (1000 * float(spacing_mm[0]), 1000 * float(spacing_mm[1])) if spacing_mm else (None, None)

    @property
    def slice_spacing_um(self) -> float | None:
        spacing_mm = self._value("PixelMeasures", "SpacingBetweenSlices")
        return 1000 * abs(float(spacing_mm)) if spacing_mm else None

    def position_um(self, frame: int) -> float | None:
        """Across the frames."""
        corner_mm = self._value("PlanePosition", "ImagePositionPatient", frame)
        directions = self._value("PlaneOrientation", "ImageOrientationPatient", frame)
        if not (corner_mm and directions):
            return None
        along_row, along_column = np.array(directions, float).reshape(2, 3)
        return float(1000 * np.cross(along_row, along_column) @ np.array(corner_mm, float))

    def _value(self, group: str, keyword: str, frame: int = 0) -> Any:
        """The frame's own, else that which all frames share, else that of an older kind of file."""
        # Ours has only places there, and parsing them would take memory for each frame.
        own = [] if self.export else self.dataset.get("PerFrameFunctionalGroupsSequence") or []
        shared = self.dataset.get("SharedFunctionalGroupsSequence") or []
        for groups in ([own[frame]] if frame < len(own) else []) + list(shared):
            for item in groups.get(f"{group}Sequence") or []:
                if item.get(keyword) is not None:
                    return item.get(keyword)
        return self.dataset.get(keyword)

    def _provenance(self) -> str | None:
        if _PRIVATE_CREATOR not in self.dataset.private_creators(_PRIVATE_GROUP):
            return None
        text = self.dataset.get_private_item(_PRIVATE_GROUP, _PROVENANCE, _PRIVATE_CREATOR).value
        return text.decode("ascii") if isinstance(text, bytes) else str(text)

    def _padding(self) -> tuple[int, int] | None:
        """The stored values that mean no data."""
        value = self.dataset.get("PixelPaddingValue")
        if value is None:
            return None
        limit = self.dataset.get("PixelPaddingRangeLimit", value)
        return min(value, limit), max(value, limit)

    def _dtype(self) -> np.dtype:
        if self.rescale(0) != (1, 0) or "PixelRepresentation" not in self.dataset:
            return np.dtype(np.float32)
        return np.dtype(f"{'i' if self.dataset.PixelRepresentation else 'u'}{max(self.dataset.BitsAllocated // 8, 1)}")


def _read(path: Path) -> Any:
    from pydicom import dcmread, filereader  # slow to import, and most files are not DICOM
    from pydicom.pixels.decoders.base import get_decoder

    with BoundedFile(path) as file:
        filereader.read_preamble(file, force=False)
        meta = filereader.read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != _META_GROUP)
        syntax = meta.TransferSyntaxUID
        if syntax.is_deflated:  # pydicom would inflate all of it at once, with no limit
            raise InputError(f"{path} is deflated as a whole; save it with another transfer syntax")
        file.seek(0)
        dataset = dcmread(file, stop_before_pixels=True)
    if "Rows" not in dataset or "Columns" not in dataset:
        raise InputError(f"{path} is cut, or is DICOM with no image in it; name a file or a folder of images")
    decoder = get_decoder(syntax)
    if not decoder.is_available:
        raise InputError(
            f"{path} is {syntax.name}; to decode it, install one of {'; '.join(decoder.missing_dependencies)}"
        )
    return dataset


class VolumeLayout(NamedTuple):
    order: Sequence[int]
    """Of a file's frames."""
    bscans: int
    step_um: float | None
    """Between them, if that is even."""
    rises: bool | None = None
    """Whether they go the way of their right-handed normal, if they have places."""


def volume_layout(header: DicomHeader) -> VolumeLayout:
    frames = header.frames
    with quietly():
        has_places = frames > 1 and "PerFrameFunctionalGroupsSequence" in header.dataset and not header.export
        places = [header.position_um(frame) for frame in range(frames)] if has_places else [None]
        if None in places:
            as_taken = header.export.order_of_scan(frames) if header.export else range(frames)
            return VolumeLayout(as_taken, frames, header.slice_spacing_um)
    positions_um = np.array(places, float)
    # A volume ends where its first place comes again.
    again = np.flatnonzero(np.abs(positions_um[1:] - positions_um[0]) < _SAME_PLACE_UM)
    bscans = int(again[0]) + 1 if len(again) else frames
    order: Sequence[int] = range(frames)
    steps_um = np.diff(positions_um[:bscans])
    if bscans == frames and (steps_um > 0).any() and (steps_um < 0).any():
        order, steps_um = np.argsort(positions_um).tolist(), np.diff(np.sort(positions_um))
    return VolumeLayout(order, bscans, _even_step_um(steps_um), bool(steps_um.sum() > 0) if bscans > 1 else None)


def as_series(paths: list[Path]) -> Series:
    """The slices of a folder by their places, or else by their numbers. Their names may be anything."""
    names_by_series, positions_um, numbers = {}, [], []
    for path in paths:
        with reported_as_damage(path), quietly():
            header = DicomHeader(path)
            names_by_series[str(header.dataset.get("SeriesInstanceUID")) if header.frames == 1 else ""] = path.name
            positions_um.append(header.position_um(0) if header.frames == 1 else None)
            number = header.dataset.get("InstanceNumber")
            numbers.append(None if number in (None, "") else int(number))
    if 1 < len(names_by_series) < len(paths):
        one, other, *_ = names_by_series.values()
        raise InputError(
            f"{paths[0].parent} holds {one} and {other}, which are of different series; "
            "choose with --set source.files=PATTERN, or give each series a folder"
        )
    are_placed, are_numbered = (None not in own and len(set(own)) == len(paths) for own in (positions_um, numbers))
    if not (are_placed or are_numbered):
        return Series(paths, None)
    keys = np.array(positions_um if are_placed else numbers, float)
    order = np.argsort(keys)
    if are_placed and are_numbered and np.array(numbers)[order[0]] > np.array(numbers)[order[-1]]:
        order = order[::-1]  # the way that the scanner went
    steps = np.abs(np.diff(keys[order]))
    ordered = [paths[index] for index in order]
    gaps = gaps_before(ordered, steps.tolist())
    if not are_placed or len(paths) == 1:
        return Series(ordered, gaps)
    step_um = _even_step_um(steps / (np.array(gaps[1:]) + 1))
    return Series(ordered, gaps, step_um, rises=bool(keys[order[-1]] > keys[order[0]]))


def _even_step_um(steps_um: np.ndarray) -> float | None:
    if not len(steps_um) or np.ptp(steps_um) > 0.1 * abs(steps_um.mean()):
        return None
    return round(abs(float(steps_um.mean())), 6)
