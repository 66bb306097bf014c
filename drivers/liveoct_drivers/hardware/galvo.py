"""Galvo output through NI-DAQmx, one sample for each line trigger."""

import time
from contextlib import ExitStack
from typing import Any

import numpy as np

from liveoct import InputError, Pattern, RunError, System
from liveoct_drivers.hardware.sdk import DeviceError, package, translated

RAMP_RATE_HZ = 10_000
RAMP_SLEW_SHARE = 0.1
MAX_SAMPLES = 20_000_000
TTL_SYNC_V = 3.0
ANALOGUE_SYNC_V = 0.2
"""Into a digitiser's 50 ohms that is 4 mA, about all that an analogue output gives."""
LINES_AT_REST = 20


def sync_v(system: System) -> float | None:
    """What the galvos' sync output gives at the start of a sweep, if there is one."""
    if not (system.galvo and system.galvo.sync):
        return None
    return system.galvo.sync_v or (ANALOGUE_SYNC_V if system.scan.sync == "line" else TTL_SYNC_V)


class Galvos:
    """Making one checks the whole waveform against the limits, and moves nothing."""

    def __init__(self, system: System, line_rate_hz: float) -> None:
        assert system.galvo
        self._galvo = galvo = system.galvo
        pattern, self._line_rate_hz = Pattern(system.scan), line_rate_hz
        if pattern.cycle * pattern.period > MAX_SAMPLES:
            raise InputError(
                f"a volume has over {MAX_SAMPLES:,} line triggers, which no galvo card holds; make it smaller"
            )
        waveform_mm = pattern.waveform_mm()
        if system.scan.resonant:  # that mirror swings by itself
            waveform_mm[:, 0] = 0
        volts = waveform_mm * galvo.volts_per_mm + galvo.centre_v
        self._park = np.array(galvo.park_v, float)
        for axis, (name, own) in enumerate(zip("xy", volts.T, strict=True)):
            most_v = max(np.abs(own).max(), abs(self._park[axis]))
            slew = np.abs(np.diff(own, append=own[0])).max() * line_rate_hz / 1000
            if not most_v <= galvo.limit_v:
                raise InputError(
                    f"[galvo] {name} would reach {most_v:.3g} V, and limit_v is {galvo.limit_v:g}; scan a smaller field"
                )
            if not slew <= galvo.slew_v_per_ms:
                raise InputError(
                    f"[galvo] {name} would move at {slew:.3g} V/ms, and slew_v_per_ms is {galvo.slew_v_per_ms:g}; "
                    "raise scan.flyback_lines or scan.lines, or scan a smaller field"
                )
        self._sync_v = sync_v(system) or 0.0
        if galvo.sync:
            is_early_in_sweep = np.arange(len(volts)) % pattern.period < max(pattern.period // 4, 1)
            volts = np.column_stack([volts, self._sync_v * is_early_in_sweep])
            self._park = np.append(self._park, 0.0)
        self._waveform = np.ascontiguousarray(volts.T)
        self._daq = package("nidaqmx", "NI's DAQmx driver and liveoct's extra: pip install '.[galvo]'")
        self._at = self._park

    def prepare(self, undo: ExitStack) -> None:
        """All that is slow. Outputs hold their last voltage, so `undo` ramps them to the park position."""
        self._ramp_to(np.append(self._waveform[:2, 0], self._park[2:]))
        undo.callback(self._ramp_to, self._park)
        constants = self._daq.constants
        with translated("galvo", self._daq.errors.Error):
            self._sweeps = task = undo.enter_context(self._task())
            undo.callback(self._stop, task)
            endless = constants.AcquisitionType.CONTINUOUS
            task.timing.cfg_samp_clk_timing(
                self._line_rate_hz, self._galvo.clock, sample_mode=endless, samps_per_chan=self._waveform.shape[1]
            )
            task.out_stream.regen_mode = constants.RegenerationMode.ALLOW_REGENERATION
            task.write(self._waveform, auto_start=False)
            task.control(constants.TaskMode.TASK_COMMIT)  # so that it still has its count after a stop

    def start(self) -> None:
        """From now on, each edge of the clock moves them."""
        with translated("galvo", self._daq.errors.Error):
            self._sweeps.start()

    def check_at_rest(self) -> None:
        """For a detector that is not armed yet, and will have no sync to tell how far they have gone by then."""
        with translated("galvo", self._daq.errors.Error):
            before = self._sweeps.out_stream.total_samp_per_chan_generated
            time.sleep(LINES_AT_REST / self._line_rate_hz)
            has_moved = self._sweeps.out_stream.total_samp_per_chan_generated != before
        if has_moved:
            raise RunError(
                f"[galvo] clock {self._galvo.clock} runs before the detector does, so they would be out of step; "
                "wire it to the detector's trigger output, or wire a sync"
            )

    def check(self) -> None:
        """The card tells of an underrun only when it is asked."""
        with translated("galvo", self._daq.errors.Error):
            if self._sweeps.is_task_done():
                raise DeviceError("galvo: the output has stopped")

    def _stop(self, task: Any) -> None:
        with translated("galvo", self._daq.errors.Error):
            try:
                task.stop()
            finally:  # a fault of the output, such as an underrun, is raised by the stop
                if generated := task.out_stream.total_samp_per_chan_generated:
                    self._at = self._waveform[:, (generated - 1) % self._waveform.shape[1]]

    def _ramp_to(self, target: np.ndarray) -> None:
        step_v = RAMP_SLEW_SHARE * self._galvo.slew_v_per_ms * 1000 / RAMP_RATE_HZ
        ramp = np.linspace(self._at, target, int(np.abs(target - self._at)[:2].max() / step_v) + 3).T
        ramp[2:] = 0
        with translated("galvo", self._daq.errors.Error), self._task() as task:
            task.timing.cfg_samp_clk_timing(RAMP_RATE_HZ, samps_per_chan=ramp.shape[1])
            task.write(np.ascontiguousarray(ramp), auto_start=False)
            task.start()
            task.wait_until_done(ramp.shape[1] / RAMP_RATE_HZ + 2)
        self._at = target

    def _task(self) -> Any:
        galvo = self._galvo
        with ExitStack() as undo:
            task = undo.enter_context(self._daq.Task())
            for channel, limit_v in ((galvo.x, galvo.limit_v), (galvo.y, galvo.limit_v), (galvo.sync, self._sync_v)):
                if channel:
                    task.ao_channels.add_ao_voltage_chan(channel, min_val=-limit_v, max_val=limit_v)
            undo.pop_all()
        return task
