"""`patches` on the GPU."""

from typing import Any

import cupy
import numpy as np

from liveoct import Description
from liveoct_plugins.classification import correction, patch_grid, patches
from liveoct_plugins.cuda.program import Program, on_card
from liveoct_plugins.cuda.structure import NoiseFloor, blank_inputs
from liveoct_plugins.imaging.line_states import tissue_surface


class Patches:
    def __init__(self, host: patches.Patches, description: Description) -> None:
        self._host, how, self._floor = host, host.correction, NoiseFloor(host.floor, description)
        usable = len(how.inverse_rolloff)
        self._program = Program(
            "patches.cu",
            patches,
            correction,
            patch_grid,
            LINES=description.lines,
            DEPTHS=description.depths,
            USABLE=usable,
            ROWS=host.rows,
            COLUMNS=host.columns,
            PATCHES=len(host.starts),
            TOP_PX=host.top_px,
            PITCH_MM=host.pitch_mm,
            **{name.upper(): float(getattr(how, name)) for name in ("focus_px", "focus_shift", "defocus_per_px")},
        )
        source_px = how.source_px if len(how.source_px) else np.arange(usable)
        self._correction = (on_card(how.inverse_rolloff), on_card(source_px, np.int32), float(how.clipped_at))
        self._starts, self._nearest = on_card(host.starts, np.int32), on_card(host.nearest, np.int32)
        self(*blank_inputs(description))

    def __call__(self, intensity: Any, surface: Any, line_state: Any = None) -> tuple[Any, ...]:
        surface = tissue_surface(surface, line_state)
        host, (frames, lines), count = self._host, surface.shape, len(self._host.starts)
        power, noise = (cupy.empty((frames, lines, host.rows), np.float32) for _ in range(2))
        usable, floor = cupy.empty((frames, lines), np.uint8), self._floor.of(intensity)
        self._program(
            "flatten", frames * lines, 64, intensity, surface, *floor, *self._correction, power, noise, usable
        )
        ranked, nearest, of_line = (cupy.empty((frames, lines), np.int32) for _ in range(3))
        self._program("nearest_usable", frames, 256, usable, ranked, nearest)
        pixels = cupy.empty((frames, count, host.rows, host.columns), np.float32)
        fits, min_snr = [cupy.empty((frames, count), np.float32) for _ in range(3)], 10 ** (host.min_snr_db / 10)
        self._program("cut", frames * count, 128, power, noise, nearest, self._starts, min_snr, pixels, *fits)
        self._program("patch_of_line", frames, 256, usable, fits[0], self._nearest, of_line)
        return pixels, *fits, of_line
