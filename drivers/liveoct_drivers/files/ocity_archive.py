"""A Thorlabs `.oct` file, zipped or as a folder: its entries and its header."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

import numpy as np

import liveoct
from liveoct import InputError, note_input
from liveoct.stored import check_regular, reported_as_damage
from liveoct_drivers.files.notices import log
from liveoct_drivers.files.thorlabs import Layout

HEADER = "header.xml"
MAX_HEADER_BYTES = 32_000_000
MAX_TABLE_BYTES = 1_000_000
MAX_ENTRIES = 200_000


def key_of(name: str) -> str:
    """Names come with either slash, and in any case."""
    return name.strip().replace("\\", "/").lower().rpartition("/")[2]


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._zip: zipfile.ZipFile | None = None
        self._entries: dict[str, Path | zipfile.ZipInfo] = {}
        try:
            with reported_as_damage(self.path):
                self._list()
                if HEADER not in self._entries:
                    raise InputError(f"{path} is a zip file with no Header.xml, and so is no Thorlabs file")
                self.header = ElementTree.fromstring(self.read(HEADER, MAX_HEADER_BYTES))
        except InputError:
            self.close()
            raise
        self.listed = {key_of(entry.text or ""): entry for entry in self.header.iter("DataFile")}

    def _list(self) -> None:
        if self.path.is_dir():
            folders = (self.path, *(child for child in self.path.iterdir() if child.name.lower() == "data"))
            note_input(*folders)
            self._entries = {key_of(file.name): file for folder in folders for file in folder.iterdir()}
        else:
            self._zip = zipfile.ZipFile(self.path)
            self._entries = {key_of(info.filename): info for info in self._zip.infolist()}
        if len(self._entries) > MAX_ENTRIES:
            raise InputError(f"{self.path} has over {MAX_ENTRIES:,} entries; save it in parts")

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def size(self, key: str) -> int:
        entry = self._entries[key]
        if isinstance(entry, Path):
            check_regular(entry)
            return entry.stat().st_size
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others inflate with no limit
            raise InputError(f"{self.path}: its {key} is compressed in an unusual way; unzip it, and name the folder")
        return entry.file_size

    def open(self, key: str) -> IO[bytes]:
        entry = self._entries[key]
        return entry.open("rb") if isinstance(entry, Path) else self._zip.open(entry)  # type: ignore[union-attr]

    def read(self, key: str, max_bytes: int) -> bytes:
        if (size := self.size(key)) > max_bytes:
            raise InputError(f"{self.path}: its {key} is over the limit of {max_bytes // 10**6} MB")
        with self.open(key) as file:
            return file.read(size)

    def table(self, key: str) -> np.ndarray | None:
        return np.frombuffer(self.read(key, MAX_TABLE_BYTES), "<f4") if key in self else None

    def blocks(self, key: str, shape: tuple[int, int], dtype: np.dtype, numbers: range) -> Iterator[np.ndarray]:
        """Of an entry that holds several of that shape."""
        with reported_as_damage(self.path), self.open(key) as file:
            file.seek(numbers.start * shape[0] * shape[1] * dtype.itemsize)
            for _ in numbers:
                block = liveoct.empty(shape, dtype)
                block[:] = np.frombuffer(file.read(block.nbytes), dtype).reshape(shape)
                yield block

    def number(self, place: str) -> float:
        """Zero if the header lacks it."""
        text = (self.header.findtext(place) or "").strip() or "0"
        with suppress(ValueError):
            if math.isfinite(value := float(text.replace(",", "."))):
                return value
        raise InputError(f"{self.path}: {place} in its header is '{text:.40}', and no finite number; save it again")

    def layout(self, entry: ElementTree.Element, lines: int) -> Layout:
        """With no scan region, the lines after the reference are the image, if there are any."""
        reference, scan = (
            range(*(int(entry.get(f"{kind}Region{end}0", 0)) for end in ("Start", "End"))) for kind in ("Apo", "Scan")
        )
        return Layout(f"{self.path}, {entry.text}", reference, scan or range(reference.stop, lines))

    def calibration(self, camera: str = "") -> dict[str, Any]:
        """What holds for raw frames."""
        values = {
            "k_positions": self.table(f"chirp{camera}.data"),
            "bits": int(self.number("Instrument/BitDepth")) or None,
        }
        return {key: value for key, value in values.items() if value is not None}

    def pitch_um(self, axis: str, pixels: int = 0) -> float | None:
        """`pixels` is their number in the file, where averaging has left fewer in the vendor's image."""
        own = self.number(f"Image/SizePixel/Size{axis}")
        size_mm = self.number(f"Image/PixelSpacing/Size{axis}") * (own or pixels or 1)
        size_mm = size_mm or (self.number(f"Image/SizeReal/Size{axis}") if own or pixels else 0)
        return 1000 * size_mm / (pixels or own or 1) or None

    def depth_pitch_um(self, is_wanted: bool) -> float | None:
        """Whether its depths are divided by the index is not documented, so they count only where that is no matter."""
        pitch_um, index = self.pitch_um("Z"), self.number("Acquisition/RefractiveIndex") or 1
        if pitch_um and index != 1 and is_wanted:
            log.warning(
                "%s doesn't say whether its depths are in air or at its index of %g, so they stay in pixels; "
                "choose with --set system.depth_pitch_um=%.5g or %.5g",
                *(self.path, index, pitch_um, pitch_um * index),
            )
        return pitch_um if index == 1 else None

    def close(self) -> None:
        if self._zip:
            self._zip.close()
