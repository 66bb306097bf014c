"""The `thorlabs` source."""

import logging
import math
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from liveoct import Description, InputError, Pattern, System, make_system, source
from liveoct_drivers.files.ocity_archive import Archive
from liveoct_drivers.files.thorlabs import Layout
from liveoct_drivers.hardware import Buffer, Device, DeviceError, LineRate, package, translated

log = logging.getLogger("liveoct_drivers.devices")

_REMEDY = "pyspectralradar, which comes with Thorlabs' SpectralRadar SDK"


@source(self_paced=True)
@dataclass(kw_only=True)
class Thorlabs(Device):
    """A Thorlabs system, which steers its own beam, by the line or raster of `[scan]`."""

    line_rate_hz: LineRate
    probe: Annotated[dict[str, float], Field(description="Properties to set, such as factor_x.")] | None = None
    no_trigger = "check that it is on, and any external trigger"
    _volume = -1
    """That of the last frame. It goes on over connections."""

    def connect(self, system: System, undo: ExitStack) -> Description:
        scan = system.scan
        if scan.pattern not in ("line", "raster") or not scan.width_mm or system.galvo:
            raise InputError("thorlabs: give [scan] the pattern line or raster, lines and width_mm, and no [galvo]")
        pitches = Pattern(scan).pitches_um
        self._sdk, self._types = (package(name, _REMEDY) for name in ("pyspectralradar", "pyspectralradar.types"))
        self._handles: dict[str, Any] = {}
        undo.callback(self._release)
        with translated("thorlabs", Exception), ExitStack() as armed:
            self._create(system)
            self.arm(armed)
            lines = self._next_lines()
            armed.close()
            self._layout, calibration = self._regions(), self._calibration()
        self._layout.check(lines.shape, scan.lines or 0)
        return Description(
            lines=len(self._layout.scan),
            samples=lines.shape[1],
            dtype=lines.dtype.name,
            live=True,
            decoded=True,  # its frames are B-scans already
            frame_period_s=len(lines) / self.line_rate_hz,
            reference_lines=self._layout.reference_lines(lines),
            system=make_system({**calibration, **pitches, "scan": scan}, "thorlabs"),
        )

    def _create(self, system: System) -> None:
        handles, scan, types = self._handles, system.scan, self._types
        handles["system"] = own = self._sdk.OCTSystem()
        handles["probe"] = probe = own.probe_factory.from_gui_settings()
        handles["processing"], handles["raw"] = own.processing_factory.from_device(), self._sdk.RawData()
        own.dev.trigger_mode.set_timeout(math.ceil(self.timeout_s))
        self._is_signed = bool(own.dev.properties.get_data_signed())
        for name, value in (self.probe or {}).items():
            getattr(probe.properties, f"set_{name}")(value)
        if scan.pattern == "line":
            handles["pattern"] = probe.scan_pattern.create_bscan_pattern(scan.width_mm, scan.lines)
            return
        probe.properties.set_oversampling_slow_axis(scan.repeats)
        size = (scan.width_mm, scan.lines, scan.height_mm or 0.0, scan.frames_per_volume)
        how = (types.ApodizationType.EACH_BSCAN, types.AcquisitionOrder.FRAME_BY_FRAME)
        handles["pattern"] = probe.scan_pattern.create_volume_pattern(*size, *how)

    def _regions(self) -> Layout:
        """Each region is a pair of its first line and one past its last."""
        raw = self._handles["raw"]
        reference, scan = (np.ravel(pairs).astype(int).tolist() for pairs in (raw.get_apo_scans(), raw.get_scans()))
        return Layout("thorlabs", *(range(*ends[:2]) if ends else range(0) for ends in (reference, scan)))

    def _calibration(self) -> dict[str, Any]:
        calibration = {}
        try:
            calibration = self._saved_scales()
        except Exception as error:  # the SDK has no class of its own for them
            log.warning(
                "thorlabs: its depth scale and bits can't be learnt (%.120s); give depth_pitch_um and bits in the "
                "system file, or point TMP to a folder with a plain name",
                error,
            )
        if self._is_signed:  # such counts are moved to the middle of their whole word
            calibration.pop("bits", None)
        chirp = self._handles["processing"].calibration.get(self._types.CalibrationType.CHIRP)
        return calibration | {"k_positions": chirp.to_numpy().flatten()}

    def _saved_scales(self) -> dict[str, Any]:
        """Its examples show no call for these, but do show saving them."""
        own, file = self._handles, self._sdk.OCTFile(filetype=self._types.FileFormat.OCITY)
        file.add_data(own["raw"], "data\\Spectral0.data")
        file.save_calibration(own["processing"], 0)
        file.set_metadata(own["system"].dev, own["processing"], own["probe"], own["pattern"])
        with tempfile.TemporaryDirectory() as folder:
            file.save(str(path := Path(folder) / "first.oct"))
            with closing(Archive(path)) as archive:
                return archive.calibration() | {"depth_pitch_um": archive.depth_pitch_um(is_wanted=False)}

    def _release(self) -> None:
        """Each closes when it is dropped, and the device must be the last."""
        while self._handles:
            self._handles.popitem()

    def arm(self, undo: ExitStack) -> None:
        with translated("thorlabs", Exception):
            self._handles["system"].dev.acquisition.start(
                self._handles["pattern"], self._types.AcqType.ASYNC_CONTINUOUS
            )
        undo.callback(self._stop)
        self._number, self._first_volume = -1, self._volume + 1  # the pattern begins at its first B-scan again

    def _stop(self) -> None:
        with translated("thorlabs", Exception):
            self._handles["system"].dev.acquisition.stop()

    def _next_lines(self) -> np.ndarray:
        """(line, sample), as a copy."""
        raw = self._handles["raw"]
        try:
            self._handles["system"].dev.acquisition.get_raw_data(buffer=raw)
        except Exception as error:  # a time-out too
            raise DeviceError(f"no frame came ({error!s:.150}); {self.no_trigger}") from None
        samples, lines = raw.shape[:2]
        # The array is (sample, line, 1) in Fortran's order, so its memory has one spectrum after the other.
        counts = raw.to_numpy().flatten(order="K").reshape(lines, samples)
        counts = counts.view(f"u{counts.itemsize}")
        if self._is_signed:
            counts ^= 1 << (8 * counts.itemsize - 1)
        return np.asarray(counts)

    def read(self) -> Buffer:
        """Waits up to `timeout_s`. Lost frames are taken to be since the last read, as the SDK's examples have it."""
        with translated("thorlabs", Exception):
            lines, lost = self._next_lines(), int(self._handles["raw"].lost_frames)
        self._number += 1 + lost
        place = self._system.scan.place(self._number)
        self._volume = self._first_volume + place.volume
        return Buffer(self._layout.scan_lines(lines), self._number, place=place._replace(volume=self._volume))
