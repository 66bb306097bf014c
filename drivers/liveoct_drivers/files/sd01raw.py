"""SD01RAW: one B-scan of a spectral-domain scanner, with its reference lines and its chirp."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from liveoct import ArraySpec, Description, InputError, System, frames_shape, make_system, reader
from liveoct.stored import OnDisk
from liveoct_drivers.files.base import FileReader

MAGIC = b"SD01RAW"
HEADER_BYTES = 552
_COUNTS = np.dtype("<u2")
_TABLE = np.dtype("<f4")


@reader(recognises=lambda path, head: head.startswith(MAGIC))
class Sd01Raw(FileReader):
    """After the header come the reference lines, the B-scan, an offset table and the chirp."""

    def _open(self, system: System) -> Description:
        path, size = self._path, self._path.stat().st_size
        if size < HEADER_BYTES:
            raise InputError(f"{path} is cut: {size} bytes are less than its header; copy it again")
        header = self._block(0, (HEADER_BYTES,), np.dtype(np.uint8)).tobytes()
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
            "k_positions": self._block(size - samples * _TABLE.itemsize, (samples,), _TABLE),
            "depth_pitch_um": round(pitch_mm * 1000, 5) or None,
            "line_pitch_um": width_mm * 1000 / lines or None,
        }
        if system.has_k_table:
            del carried["k_positions"]  # so that a good table can stand in for a damaged one
        attrs: dict[str, Any] = {}
        if 0 < band_nm < centre_nm < 20_000:
            # Not as band_nm: the header doesn't say which end comes first, and that key sets the dispersion's sign.
            attrs["assumed_band_nm"] = [centre_nm - band_nm / 2, centre_nm + band_nm / 2]
        dark_electrons = float(np.median(self._block(size - 2 * samples * _TABLE.itemsize, (samples,), _TABLE)))
        if 0 < dark_electrons < electrons_per_count * 2**16:
            attrs["dark_counts"] = dark_electrons / electrons_per_count
        return Description(
            arrays={"spectra": ArraySpec(attrs=attrs)},
            frames=1,
            lines=lines,
            samples=samples,
            dtype="uint16",
            system=make_system(carried, str(path)),
            reference_lines=self._block(HEADER_BYTES, (references, samples), _COUNTS) if references else None,
        )

    def _frames_from(self, first: int) -> Iterator[np.ndarray]:
        if not first:
            yield self._block(self._offset, self._shape, _COUNTS)

    def _block(self, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        return OnDisk(self._path, offset, shape, dtype)[()]
