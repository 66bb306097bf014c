"""`reconstruct` on the GPU."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import cupy
import numpy as np
from cupy.cuda import cufft

from liveoct import Description, Header, LineFlag, read_only
from liveoct_plugins.cuda.program import Program, on_card
from liveoct_plugins.reconstruction import stage
from liveoct_plugins.reconstruction.clipping import clipped_lines
from liveoct_plugins.reconstruction.transform import LARGEST_SAMPLE

_C_TYPES = {"uint8": "unsigned char", "uint16": "unsigned short", "int16": "short", "float32": "float"}


def _lines_of(frame: Any, numbers: np.ndarray) -> np.ndarray:
    return np.asarray(frame[on_card(numbers, np.int32)].get())


class Reconstruct:
    def __init__(self, host: stage.Reconstruct, description: Description) -> None:
        self._host, resampling = host, host.transform.resampling
        self._length, taps = resampling.weights.shape
        self._dtype = description.arrays["spectra"].dtype or "float32"
        self._dtype = self._dtype if self._dtype in _C_TYPES else "float32"
        self._program = Program(
            "reconstruct.cu",
            SAMPLE=_C_TYPES[self._dtype],
            LINES=description.lines,
            SAMPLES=description.samples,
            DEPTHS=description.depths,
            LENGTH=self._length,
            TAPS=taps,
            LARGEST_SAMPLE=float(LARGEST_SAMPLE),
            **{name: int(flag) for name, flag in LineFlag.__members__.items()},
        )
        self._tables = (
            on_card(host.limits),
            on_card(resampling.first, np.int32),
            on_card(resampling.weights.T),
            on_card(host.transform.factors, np.complex64),
        )
        self._gain = on_card(host.transform.gain)
        self._background = on_card(np.zeros(description.samples) if host.background is None else host.background)
        self._smoothing = host.smoothing and tuple(on_card(matrix, np.float64) for matrix in host.smoothing)
        self._plans: dict[int, Any] = {}
        self._plan(description.lines)  # the first loads cuFFT, which takes long
        self._first_frame = True

    def __call__(self, spectra: Any, headers: Sequence[Header]) -> tuple[Any, Any]:
        if self._first_frame:
            self._first_frame = False
            self._host(read_only(spectra[0].get()), headers[0])  # for its advice on saturation and background
        spectra = spectra.astype(self._dtype, copy=False)
        frames, lines, samples = spectra.shape
        fields, flags = cupy.empty((frames, lines, self._length), np.complex64), cupy.zeros((frames, lines), np.uint8)
        background, stride, own = self._background, 0, [self._host.reference_of(header) for header in headers]
        if self._host.background is not None and any(one is not None for one in own):
            background, stride = on_card(np.array([self._host.background if o is None else o for o in own])), samples
        self._program("resample", frames * lines, 128, spectra, background, stride, *self._tables, fields, flags)
        if self._host.background is None:  # that pass has only found the lines that the mean may use
            usable = (flags == 0)[..., None]
            means = cupy.where(usable, spectra, 0).sum(axis=1, dtype=np.float64) / cupy.maximum(usable.sum(axis=1), 1)
            means = (means @ self._smoothing[0] @ self._smoothing[1] if self._smoothing else means).astype(np.float32)
            self._program("resample", frames * lines, 128, spectra, means, samples, *self._tables, fields, flags)
        for index, header in enumerate(headers):
            if header.line_flags is not None:
                flags[index] |= on_card(header.line_flags, np.uint8)
        for sign in self._host.unseen_limits:
            self._flag_clipped(spectra, sign, flags)
        self._plan(frames * lines).fft(fields, fields, cufft.CUFFT_FORWARD)
        intensity = cupy.empty((frames, lines, samples // 2), np.float32)
        self._program("power", frames * lines, 128, fields, self._gain, flags, intensity)
        return intensity, flags

    def _flag_clipped(self, spectra: Any, sign: int, flags: Any) -> None:
        """Only each line's extreme, and the few lines that reach the frame's, leave the card."""
        extremes = (spectra.max(axis=2) if sign > 0 else spectra.min(axis=2)).get()
        found = np.zeros(extremes.shape, np.uint8)
        for index, frame in enumerate(spectra):
            found[index, clipped_lines(extremes[index], partial(_lines_of, frame), sign)] = LineFlag.SATURATED
        flags |= on_card(found, np.uint8)

    def _plan(self, lines: int) -> Any:
        if lines not in self._plans:
            self._plans[lines] = cufft.Plan1d(self._length, cufft.CUFFT_C2C, lines)
        return self._plans[lines]
