"""OCTproZ's recordings, which have no header but a settings file beside them."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from liveoct import Description, InputError, System, reader
from liveoct_drivers.files.binary import Binary, Cut
from liveoct_drivers.files.notices import log
from liveoct_drivers.files.octproz_settings import Settings
from liveoct_drivers.files.stack import volume_of

_NAME = re.compile(r"(.*)_(raw\.raw|processed\.raw|meta\.txt)", re.IGNORECASE)
BITSHIFT = 4


def _beside(path: Path, ending: str) -> Path | None:
    """The file of the same recording with that ending."""
    match = _NAME.fullmatch(path.name)
    own = path.with_name(f"{match[1]}_{ending}") if match else None
    return own if own and os.path.isfile(own) else None  # noqa: PTH113  (the name may be too long for Path's)


def even_lines(lines: int) -> np.ndarray:
    """For each of N evenly spaced columns k, the line of a sinusoidal sweep at N / pi * arccos(1 - 2 k / N).

    OCTproZ mixes the images of the two lines around that place. Mixed fringes would cancel, so this takes the nearer.
    """
    places = lines / np.pi * np.arccos(1 - 2 * np.arange(lines) / lines)
    return np.asarray(np.minimum(np.rint(places), lines - 1), np.intp)


@reader(recognises=lambda path, head: _beside(path, "meta.txt") is not None)
class OctProZ(Binary):
    """Its raw or its processed file. Given the settings, it takes the raw one if there is one."""

    def __init__(self, path: Path, *, cut: Cut = False) -> None:
        self._settings = Settings(_beside(path, "meta.txt") or path)
        data: Path | None = path
        if path == self._settings.path:
            data = _beside(path, "raw.raw") or _beside(path, "processed.raw")
        if not data:
            raise InputError(f"{path} has no _raw.raw or _processed.raw file beside it; copy that too")
        super().__init__(data, cut=cut)
        self._is_raw = data.name.lower().endswith("_raw.raw")

    def _open(self, system: System) -> Description:
        settings, is_raw = self._settings, self._is_raw
        width = settings.acquired("width")
        lines = system.lines or settings.acquired("height")
        samples = system.line_length or (width if is_raw else width // 2)
        bits_of_dtype = 8 * np.dtype(system.dtype).itemsize if system.dtype else 0
        self._bits = bits = settings.acquired("bit_depth") or system.bits or bits_of_dtype
        is_float = not is_raw and settings.is_on("save_as_32_bit_float", "record")
        if not (lines and samples and (bits or is_float)):
            raise InputError(
                f"{settings.path} doesn't give the frame size of the system that was in use; "
                "give samples, lines and bits in a system file"
            )
        if settings.active_system == "virtual oct system" and not (system.lines and system.line_length):
            log.warning(
                "%s: frames are taken as %d lines of %d samples, as its virtual system has them; "
                "if a scanner made this recording, give samples, lines and bits",
                *(settings.path, lines, samples),
            )
        if not (system.dtype or is_float or bits <= 16 or 24 < bits <= 32):
            raise InputError(f"{settings.path} has {bits} bits, which OCTproZ writes and reads differently; give dtype")
        dtype = np.dtype(system.dtype or ("<f4" if is_float else f"<u{math.ceil(bits / 8)}"))
        self._lay_out(system, lines, samples, dtype)
        self._per_buffer = settings.acquired("depth")
        is_shifted = is_raw and settings.is_on("bitshift") and dtype.kind == "u" and dtype.itemsize < 4
        self._shift = BITSHIFT if is_shifted else 0
        self._flips = is_raw and settings.is_on("flip_bscans")
        # A processed file is corrected already, and a scan that the user describes is corrected by its pattern.
        is_uneven = is_raw and settings.is_on("sinusoidal_scan_correction")
        is_described = system.scan.resonant or system.scan.positions is not None
        self._even_lines = even_lines(lines) if is_uneven and not is_described else slice(None)
        per_volume = self._per_buffer * max(settings.acquired("buffers_per_volume"), 1)
        carried = {"scan": volume_of(max(per_volume, 1), system)}
        if not is_raw:
            self._scale = self._image_scale(dtype)
            content = "db" if settings.is_on("log") else "amplitude"
            return self._stack.describe(system, carried | {"content": content}).changed(dtype="float32")
        known_bits = {"bits": min(bits, 8 * dtype.itemsize - self._shift)}
        return self._stack.describe(system, {**carried, **known_bits, **settings.calibration(samples, system)})

    def _frames_from(self, first: int) -> Iterator[np.ndarray]:
        for number, frame in enumerate(super()._frames_from(first), first):
            if not self._is_raw:
                yield (frame * np.float32(self._scale[0]) + np.float32(self._scale[1])).astype(np.float32)
                continue
            frame = frame >> self._shift if self._shift else frame
            is_even = number % (self._per_buffer or 2) % 2 == 0  # it counts within each buffer
            frame = frame[::-1] if self._flips and is_even else frame
            yield frame[self._even_lines]

    def _image_scale(self, dtype: np.dtype) -> tuple[float, float]:
        """The factor and the offset that undo v = coeff * ((x - min) / (max - min) + addend)."""
        settings = self._settings
        low, high = settings.number("min"), settings.number("max")
        coeff, addend = settings.number("coeff", default=1), settings.number("addend", default=0)
        if not coeff or low == high:
            raise InputError(f"{settings.path}: its min, max and coeff leave no range, so the image can't be scaled")
        full = 1
        if dtype.kind != "f":
            stored_bits = next(bits for bits in (8, 10, 12, 16, 32) if bits >= self._bits)
            full = 2**stored_bits - 1
        return (high - low) / coeff / full, low - addend * (high - low)
