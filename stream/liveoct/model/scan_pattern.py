"""A scan's geometry: where the beam is told to go at each line trigger, and where each line then belongs."""

import numpy as np

from liveoct.model.errors import InputError
from liveoct.model.frame import Place
from liveoct.model.system import ARMS_OF_A_CROSS, Scan


class Pattern:
    """Where a scan pattern puts each line, and how it steers the beam.

    A sweep is `period` triggers: a B-scan's lines, then the flyback. Lengths are in mm from the field's middle.
    """

    def __init__(self, scan: Scan) -> None:
        if not (scan.pattern and scan.lines):
            raise InputError("[scan] has a pattern but no lines, or the reverse; give both")
        if scan.resonant and scan.pattern != "bidirectional":
            raise InputError("[scan] is resonant, so its pattern must be bidirectional")
        if scan.positions is not None and len(scan.positions) != scan.lines:
            raise InputError(
                f"[scan] positions has {len(scan.positions)} values, but lines is {scan.lines}; give one each"
            )
        if scan.pattern in ("none", "line") and scan.frames_per_volume > 1:
            raise InputError(
                f"[scan] has the pattern {scan.pattern}, which makes no volume; leave out frames_per_volume"
            )
        if scan.pattern == "cross" and scan.frames_per_volume != ARMS_OF_A_CROSS:
            raise InputError("[scan]: a cross has 2 B-scans; leave out frames_per_volume, or choose radial")
        self.scan, self.lines, self.period = scan, scan.lines, scan.lines + scan.flyback_lines
        self.both_ways = scan.pattern == "bidirectional"
        per_volume = scan.frames_per_volume * scan.repeats
        self.cycle = 2 * per_volume if self.both_ways and per_volume % 2 else per_volume
        """The sweeps after which the waveform repeats."""
        self._along = self._shares_along()
        # At the widest spacing that the sweep has, so that no line is used twice.
        count = int(1 / np.diff(self._along).max() + 1e-6) + 1 if self.lines > 1 else 1
        even = np.linspace(-0.5, 0.5, count)
        self.columns = count
        self._forward = np.rint(np.interp(even, self._along, np.arange(self.lines))).astype(np.intp)
        self._backward = self.lines - 1 - self._forward

    @property
    def pitches_um(self) -> dict[str, float]:
        """Those that follow from its size, as keys of a system file."""
        scan, pitches_um = self.scan, {}
        if scan.pattern != "none" and scan.width_mm and self.columns > 1:
            pitches_um["line_pitch_um"] = 1000 * (scan.width_mm / (self.columns - 1))
        if scan.pattern in ("raster", "bidirectional") and scan.height_mm and scan.frames_per_volume > 1:
            pitches_um["frame_pitch_um"] = 1000 * (scan.height_mm / (scan.frames_per_volume - 1))
        return pitches_um

    def place(self, sweep: int) -> Place:
        """The volume, B-scan and repeat of the sweep with this number."""
        return self.scan.place(sweep)

    def order(self, sweep: int) -> np.ndarray:
        """For each column of the B-scan, the line of this sweep."""
        return self._backward if self._runs_backward(sweep) else self._forward

    def positions_mm(self, sweep: int) -> np.ndarray:
        """(line, 2): x and y of the sweep's lines, in the order in which they are taken."""
        scan, bscan = self.scan, self.place(sweep).bscan
        width_mm = scan.width_mm if scan.width_mm and scan.pattern != "none" else 0
        along = width_mm * (self._along[::-1] if self._runs_backward(sweep) else self._along)
        if scan.has_spokes:
            angle = np.pi * bscan / scan.frames_per_volume
            return np.outer(along, (np.cos(angle), np.sin(angle)))
        share = bscan / (scan.frames_per_volume - 1) - 0.5 if scan.frames_per_volume > 1 else 0
        return np.column_stack([along, np.full(self.lines, share * (scan.height_mm or 0))])

    def waveform_mm(self) -> np.ndarray:
        """(trigger, 2) of one cycle. A flyback is the cubic that leaves a sweep and meets the next at their speeds."""
        scan, steps = self.scan, self.scan.flyback_lines + 1
        needed = {
            "width_mm": scan.pattern != "none",
            "height_mm": not scan.has_spokes and scan.frames_per_volume > 1,
        }
        if missing := next((key for key, is_needed in needed.items() if is_needed and not getattr(scan, key)), None):
            raise InputError(f"[scan] has no {missing}, so the beam can't be steered; give it")
        t = np.arange(1, steps)[:, None] / steps
        parts, sweep = [], self.positions_mm(0)
        for index in range(1, self.cycle + 1):
            following = self.positions_mm(index % self.cycle)
            leaving, meeting = (steps * np.diff(ends, axis=0).sum(axis=0) for ends in (sweep[-2:], following[:2]))
            flyback = sweep[-1] + (following[0] - sweep[-1]) * t**2 * (3 - 2 * t)
            parts += [sweep, flyback + t * (1 - t) * (leaving * (1 - t) - meeting * t)]
            sweep = following
        return np.concatenate(parts)

    def _runs_backward(self, sweep: int) -> bool:
        return self.both_ways and sweep % 2 == 1

    def _shares_along(self) -> np.ndarray:
        """Of each line of a forward sweep, from -0.5 to 0.5."""
        if self.lines == 1:
            return np.zeros(1)
        along = np.arange(self.lines, dtype=float)
        if self.scan.positions is not None:
            along = np.asarray(self.scan.positions)
        elif self.scan.resonant:
            along = -np.cos(np.pi * (along + (self.scan.flyback_lines + 1) / 2) / self.period)
        return np.asarray((along - along[0]) / (along[-1] - along[0]) - 0.5)
