"""Galvo output through NI-DAQmx, one sample for each line trigger."""

from contextlib import ExitStack
from typing import Any

import numpy as np

from liveoct import InputError, Pattern, System
from liveoct_drivers.hardware.sdk import package, translated

RAMP_RATE_HZ = 10_000
RAMP_SLEW_SHARE = 0.1
SYNC_V = 3.0
MAX_SAMPLES = 20_000_000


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
        if galvo.sync:
            is_early_in_sweep = np.arange(len(volts)) % pattern.period < max(pattern.period // 4, 1)
            volts = np.column_stack([volts, SYNC_V * is_early_in_sweep])
            self._park = np.append(self._park, 0.0)
        self._waveform = np.ascontiguousarray(volts.T)
        self._daq = package("nidaqmx", "NI's DAQmx driver and liveoct's extra: pip install '.[galvo]'")
        self._at = self._park

    def start(self, undo: ExitStack) -> None:
        """Outputs hold their last voltage, so `undo` ramps them to the park position."""
        self._ramp_to(np.append(self._waveform[:2, 0], self._park[2:]))
        undo.callback(self._ramp_to, self._park)
        constants = self._daq.constants
        with translated("galvo", self._daq.errors.Error):
            task = undo.enter_context(self._task())
            undo.callback(self._stop, task)
            endless = constants.AcquisitionType.CONTINUOUS
            task.timing.cfg_samp_clk_timing(
                self._line_rate_hz, self._galvo.clock, sample_mode=endless, samps_per_chan=self._waveform.shape[1]
            )
            task.out_stream.regen_mode = constants.RegenerationMode.ALLOW_REGENERATION
            task.write(self._waveform, auto_start=False)
            task.control(constants.TaskMode.TASK_COMMIT)  # so that it still has its count after a stop
            task.start()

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
            for channel, limit_v in ((galvo.x, galvo.limit_v), (galvo.y, galvo.limit_v), (galvo.sync, SYNC_V)):
                if channel:
                    task.ao_channels.add_ao_voltage_chan(channel, min_val=-limit_v, max_val=limit_v)
            undo.pop_all()
        return task
