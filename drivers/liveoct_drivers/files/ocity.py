"""The reader of Thorlabs' `.oct` files."""

import math
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from pydantic import Field

from liveoct import (
    ArraySpec,
    Description,
    Frame,
    Gap,
    Header,
    InputError,
    SourceItem,
    System,
    frames_shape,
    make_system,
    reader,
)
from liveoct.stored import reported_as_damage
from liveoct.stored.channels import channel_name, channel_specs
from liveoct_drivers.files.base import FileReader
from liveoct_drivers.files.notices import each_kind_once, log
from liveoct_drivers.files.ocity_archive import HEADER, MAX_ENTRIES, Archive, key_of
from liveoct_drivers.files.thorlabs import Layout

CameraSetting = Annotated[
    Annotated[int, Field(ge=0, le=1)] | None, Field(description="Of a system for polarisation, to read only that one.")
]
_SECOND_CAMERA = "_cam1"
_SECOND, _SECOND_REFERENCE = channel_name(1), f"{channel_name(1)}_reference"


def is_ocity(path: Path, head: bytes) -> bool:
    if path.is_dir():
        return any(child.name.lower() == HEADER for child in path.iterdir())
    if head.startswith(b"PK\3\4"):
        with suppress(InputError), reported_as_damage(path), zipfile.ZipFile(path) as archive:
            return HEADER in map(key_of, archive.namelist())
        return b"Header.xml" in head or b".data" in head  # so that a cut one is called cut
    return path.name.lower() == HEADER and b"<Ocity" in head


class _Entry(NamedTuple):
    """Frames that lie one after another."""

    key: str
    frames: int
    shape: tuple[int, int]
    layout: Layout | None


def _is_all_reference(listed: Element) -> bool:
    return listed.get("ScanRegionEnd0") is None and listed.get("ApoRegionEnd0", "") == listed.get("SizeX")


@reader(recognises=is_ocity)
class Ocity(FileReader):
    """Its raw frames with their chirp and reference lines or, if it has none, the vendor's image."""

    def __init__(
        self,
        path: Path,
        *,
        processed: Annotated[bool, Field(description="The vendor's image, although there are raw frames.")] = False,
        camera: CameraSetting = None,
    ) -> None:
        super().__init__(path.parent if path.name.lower() == HEADER else path)
        self._processed, self._camera = processed, _SECOND_CAMERA if camera else ""
        self._wants_both = camera is None
        self._second: Ocity | None = None
        self._second_entries: dict[str, _Entry] = {}
        """By the key of the first camera's entry that each goes with."""
        self._second_reference: np.ndarray | None = None
        self._resources = ExitStack()

    def _open(self, system: System) -> Description:
        warnings: set[object] = set()
        with each_kind_once(warnings):
            description = self._open_camera(system)
            if self._wants_both and any(key.endswith(f"{_SECOND_CAMERA}.data") for key in self._archive):
                description = self._with_second_camera(description, system)
        self._raw_name = description.raw_name
        return description

    def _open_camera(self, system: System) -> Description:
        self._archive = archive = self._resources.enter_context(closing(Archive(self._path)))
        pattern = re.compile(rf"spectral(\d+|float){self._camera}\.data")
        raw = {match[1]: key for key in (*archive.listed, *archive) if (match := pattern.fullmatch(key))}
        has_raw = any(key in archive for key in raw.values()) and not self._processed
        described, carried = self._open_raw(raw) if has_raw else self._open_image()
        return self._with_geometry(described, carried, system)

    def _with_second_camera(self, first: Description, system: System) -> Description:
        """Its own chirp and dark counts are in its spec's `attrs`."""
        second = Ocity(self._path, processed=first.raw_name != "spectra", camera=1)
        self._resources.enter_context(closing(second))
        try:
            own = second.open(system)
            if (own.lines, own.samples, own.dtype) != (first.lines, first.samples, first.dtype):
                raise InputError(f"{self._path}: its two cameras have frames of different sizes")
        except InputError as error:
            log.warning("%s; so only the first camera is read", error)
            return first
        self._second = second
        self._second_entries = {entry.key.replace(_SECOND_CAMERA, ""): entry for entry in second._entries}
        specs = channel_specs(2, own.dtype)
        if own.raw_name == "spectra":
            attrs = dict(own.arrays["spectra"].attrs)
            if own.system.k_positions is not None:
                attrs["k_positions"] = own.system.k_positions
            specs[_SECOND] = specs[_SECOND].model_copy(update={"attrs": attrs})
        if own.reference_lines is not None:
            self._second_reference = own.reference_lines.mean(axis=0).astype(np.float32)
            specs[_SECOND_REFERENCE] = ArraySpec(axes=("sample",), dtype="float32", unit="counts")
        return first.changed(arrays=first.arrays | specs)

    def close(self) -> None:
        self._resources.close()

    def _frames_from(self, first: int) -> Iterator[SourceItem]:
        for entry in self._entries:
            numbers = range(max(first, 0), entry.frames)
            first -= entry.frames
            if not numbers:
                continue
            if entry.key not in self._archive:
                yield Gap(len(numbers), "missing from the file")
                continue
            seconds = self._second_camera(entry, numbers)
            for frame in self._frames_of(entry, numbers):
                yield Frame(frame.header, {**frame.arrays, **next(seconds, {})})

    def _frames_of(self, entry: _Entry, numbers: range) -> Iterator[Frame]:
        for block in self._archive.blocks(entry.key, entry.shape, self._dtype, numbers):
            yield entry.layout.frame(block) if entry.layout else Frame(Header(), {self._raw_name: block})

    def _second_camera(self, beside: _Entry, numbers: range) -> Iterator[dict[str, np.ndarray]]:
        """The side arrays of those frames of an entry, as far as the file has them."""
        entry = self._second_entries.get(beside.key)
        if not (self._second and entry and entry.key in self._archive):
            return
        for frame in self._second._frames_of(entry, range(numbers.start, min(numbers.stop, entry.frames))):
            arrays = {_SECOND: frame[self._raw_name]}
            reference = self._second_reference if frame.header.reference is None else frame.header.reference
            if reference is not None:
                arrays[_SECOND_REFERENCE] = reference
            yield arrays

    def _open_raw(self, keys: dict[str, str]) -> tuple[Description, dict[str, Any]]:
        archive, numbers = self._archive, sorted(int(number) for number in keys if number != "float")
        if numbers and numbers[-1] > MAX_ENTRIES:
            raise InputError(f"{self._path} numbers its frames up to {numbers[-1]!s:.20}, over {MAX_ENTRIES:,}")
        if numbers:
            names = [f"spectral{number}{self._camera}.data" for number in range(numbers[0], numbers[-1] + 1)]
        else:
            names = [keys["float"]]
        listed = next((archive.listed[key] for key in names if key in archive.listed), None)
        if listed is None:
            raise InputError(f"{self._path}: its header describes none of its raw frames; save it again")
        is_signed = (archive.header.findtext("Instrument/RawDataIsSigned") or "").strip().lower() == "true"
        size = int(archive.number("Instrument/BytesPerPixel") or listed.get("BytesPerPixel", 2))
        if size not in (1, 2, 4):
            raise InputError(f"{self._path} has {size} bytes a pixel; liveoct reads 1, 2 and 4")
        kind = "i" if is_signed else "u"
        self._dtype = np.dtype(f"<{kind}{size}" if numbers else "<f4")
        self._entries, reference = [], None
        bare = Element("DataFile", SizeZ=listed.get("SizeZ", ""))
        for key in names:
            # The SDK may describe only the first. The regions of one that is all reference hold for no other.
            listed = archive.listed.get(key, bare if _is_all_reference(listed) else listed)
            entry = self._raw_entry(key, listed) if key in archive else _Entry(key, 1, (0, 0), None)
            if entry.layout and entry.layout.reference and reference is None:
                reference = entry.layout.reference_lines(next(archive.blocks(key, entry.shape, self._dtype, range(1))))
            is_frame = bool(entry.layout.scan) if entry.layout else not _is_all_reference(listed)
            if is_frame:
                self._entries.append(entry)
        self.complete = all(entry.layout for entry in self._entries)
        first = next((entry for entry in self._entries if entry.layout), None)
        if not first or not first.layout:
            raise InputError(f"{self._path} has reference lines, but no frame; save it again")
        # Its tables are in electrons. The offset is in every line alike, and so goes with the background.
        electrons, attrs = archive.number("Instrument/BinaryToElectronCountScaling") or 1, {}
        spectrum, offset = (
            archive.table(f"{name}{self._camera}.data") for name in ("apodizationspectrum", "offseterrors")
        )
        if reference is None and spectrum is not None and len(spectrum) == first.shape[1]:
            reference = spectrum[None] / np.float32(electrons)
        if offset is not None and offset.size:
            attrs["dark_counts"] = float(np.median(offset) / electrons)
        facts: dict[str, Any] = {"lines": len(first.layout.scan), "samples": first.shape[1], "dtype": self._dtype.name}
        described = Description(reference_lines=reference, arrays={"spectra": ArraySpec(attrs=attrs)}, **facts)
        carried = archive.calibration(self._camera)
        if not numbers:
            carried.pop("bits", None)  # floats have no highest count
        return described, carried

    def _raw_entry(self, key: str, listed: Element) -> _Entry:
        """Headers that the SDK wrote may be wrong, so the bytes count the lines."""
        archive = self._archive
        samples = int(listed.get("SizeZ") or archive.number("Instrument/SpectrometerElements"))
        lines, rest = divmod(archive.size(key), max(samples, 1) * self._dtype.itemsize)
        if rest or not lines:
            raise InputError(
                f"{self._path}: {key} has {archive.size(key)} bytes, which are no whole lines of {samples}"
            )
        told, frames = int(listed.get("SizeX", 0)), int(listed.get("SizeY", 1))
        if frames > 1 and lines == frames * told:
            lines = told
        else:
            frames = 1
        frames_shape((lines, samples), self._dtype, f"{self._path}, {key}")
        layout = archive.layout(listed, lines)
        if layout.scan or layout.reference.stop > lines:
            layout.check((lines, samples))
        return _Entry(key, frames, (lines, samples), layout)

    def _open_image(self) -> tuple[Description, dict[str, Any]]:
        archive, kinds = self._archive, {"intensity": ("<f4", "db"), "complex": ("<c8", "amplitude")}
        for name, (dtype, content) in kinds.items():
            if (key := f"{name}{self._camera}.data") in archive and key in archive.listed:
                depths, lines = (max(int(archive.listed[key].get(f"Size{axis}", 1)), 1) for axis in "ZX")
                self._dtype = np.dtype(dtype)
                frames, rest = divmod(archive.size(key), depths * lines * self._dtype.itemsize)
                if rest or not frames:
                    raise InputError(f"{self._path}: {key} holds no whole frames of {lines} by {depths}; copy it again")
                frames_shape((lines, depths), np.dtype("f4"), f"{self._path}, {key}")
                self._entries = [_Entry(key, frames, (lines, depths), None)]
                return Description(lines=lines, samples=depths, dtype=self._dtype.name), {"content": content}
        raise InputError(
            f"{self._path} has no {'image' if self._processed else 'raw frames and no image'} of this camera"
        )

    def _with_geometry(self, described: Description, carried: dict[str, Any], system: System) -> Description:
        archive, frames = self._archive, sum(entry.frames for entry in self._entries)
        is_raw = "content" not in carried
        repeats = max(int(archive.number("Acquisition/SpeckleAveraging/SlowAxis")), 1) if is_raw else 1
        mode = archive.header.findtext("MetaInfo/AcquisitionMode") or ""
        is_volume = archive.number("Image/SizePixel/SizeY") > 1 or "3" in mode
        is_known = system.depth_pitch_um or system.end_wavelengths_nm
        depth_um = archive.depth_pitch_um(is_wanted=not is_known)
        if depth_um and is_raw and (depths := archive.number("Image/SizePixel/SizeZ")) > described.samples // 2:
            depth_um *= depths / (described.samples // 2)  # the vendor's transform was padded with zeros
        carried |= {"line_pitch_um": archive.pitch_um("X", described.lines), "depth_pitch_um": depth_um}
        carried |= {"frame_pitch_um": archive.pitch_um("Y") if is_volume else None}
        carried["scan"] = {"frames_per_volume": math.ceil(frames / repeats) if is_volume else 1, "repeats": repeats}
        if system.has_k_table:
            carried.pop("k_positions", None)  # so that a good table can stand in for a damaged one
        self.complete &= frames >= archive.number("Image/SizePixel/SizeY") * repeats
        if not self.complete:
            log.warning("%s lacks some of its frames; those between others become gaps", self._path)
        own = make_system({key: value for key, value in carried.items() if value is not None}, str(self._path))
        return described.changed(frames=frames, system=own)
