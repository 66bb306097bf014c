"""SD01RAW: one B-scan of a spectral-domain scanner, with its reference lines and its chirp."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from liveoct import ArraySpec, Description, InputError, System, frames_shape, reader
from liveoct_drivers.files.blocks import read_block

MAGIC = b"SD01RAW"
HEADER_BYTES = 552
_COUNTS = np.dtype("<u2")
_TABLE = np.dtype("<f4")


@reader(recognises=lambda path, head: head.startswith(MAGIC))
class Sd01Raw:
    """After the header come the reference lines, the B-scan, an offset table and the chirp."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def open(self, system: System) -> Description:
        path, size = self._path, self._path.stat().st_size
        if size < HEADER_BYTES:
            raise InputError(f"{path} is cut: {size} bytes are less than its header; copy it again")
        header = read_block(path, 0, (HEADER_BYTES,), np.dtype(np.uint8)).tobytes()
        _, first, depths, _, _, second, _ = struct.unpack_from("<7i", header, 16)
        centre_nm, band_nm, width_mm = struct.unpack_from("<3f", header, 64)
        (references,) = struct.unpack_from("<H", header, 84)
        electrons_per_count, pitch_mm = struct.unpack_from("<2f", header, 100)
        # Which of the two sizes counts samples is not documented, but there are two to a depth pixel.
        samples, lines = (second, first) if second == 2 * depths != first else (first, second)
        expected = HEADER_BYTES + (references + lines) * samples * _COUNTS.itemsize + 2 * samples * _TABLE.itemsize
        if min(samples, lines) < 1 or size != expected:
            raise InputError(
                f"{path} is {'cut' if size < expected else 'damaged'}: it has {size} bytes, but {lines} lines of "
                f"{samples} samples need {expected}; copy it again"
            )
        frames_shape((lines + references, samples), _COUNTS, str(path))
        self._shape, self._offset = (lines, samples), HEADER_BYTES + references * samples * _COUNTS.itemsize
        carried = {
            "k_positions": read_block(path, size - samples * _TABLE.itemsize, (samples,), _TABLE),
            "depth_pitch_um": round(pitch_mm * 1000, 5) or None,
            "line_pitch_um": width_mm * 1000 / lines or None,
        }
        if system.has_k_table:
            del carried["k_positions"]  # so that a good table can stand in for a damaged one
        attrs: dict[str, Any] = {}
        if 0 < band_nm < centre_nm < 20_000:
            # Not as band_nm: the header doesn't say which end comes first, and that key sets the dispersion's sign.
            attrs["assumed_band_nm"] = [centre_nm - band_nm / 2, centre_nm + band_nm / 2]
        dark_electrons = float(np.median(read_block(path, size - 2 * samples * _TABLE.itemsize, (samples,), _TABLE)))
        if 0 < dark_electrons < electrons_per_count * 2**16:
            attrs["dark_counts"] = dark_electrons / electrons_per_count
        return Description(
            arrays={"spectra": ArraySpec(attrs=attrs)},
            frames=1,
            lines=lines,
            samples=samples,
            dtype="uint16",
            system=System.from_values(carried, str(path)),
            reference_lines=read_block(path, HEADER_BYTES, (references, samples), _COUNTS) if references else None,
        )

    def frames(self) -> Iterator[np.ndarray]:
        return self.frames_from(0)

    def frames_from(self, first: int) -> Iterator[np.ndarray]:
        if not first:
            yield read_block(self._path, self._offset, self._shape, _COUNTS)
