"""The `thorlabs` source."""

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
from liveoct_drivers.hardware import Buffer, Device, LineRate, package, translated

_REMEDY = "pyspectralradar, which comes with Thorlabs' SpectralRadar SDK"


@source(self_paced=True)
@dataclass(kw_only=True)
class Thorlabs(Device):
    """A Thorlabs system, which steers its own beam, by the line or raster of `[scan]`."""

    line_rate_hz: LineRate
    probe: Annotated[dict[str, float], Field(description="Properties to set, such as factor_x.")] | None = None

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
            self._layout, calibration = self._saved_layout(len(lines))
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
        handles["probe"] = probe = own.probe_factory.create_default()
        handles["processing"], handles["raw"] = own.processing_factory.from_device(), self._sdk.RawData()
        for name, value in (self.probe or {}).items():
            getattr(probe.properties, f"set_{name}")(value)
        if scan.pattern == "line":
            handles["pattern"] = probe.scan_pattern.create_bscan_pattern(scan.width_mm, scan.lines)
            return
        probe.properties.set_oversampling_slow_axis(scan.repeats)
        size = (scan.width_mm, scan.lines, scan.height_mm or 0.0, scan.frames_per_volume)
        how = (types.ApodizationType.EACH_BSCAN, types.AcquisitionOrder.FRAME_BY_FRAME)
        handles["pattern"] = probe.scan_pattern.create_volume_pattern(*size, *how)

    def _saved_layout(self, lines: int) -> tuple[Layout, dict[str, Any]]:
        """Its examples show no call for the chirp or the regions, but do show saving them."""
        own, file = self._handles, self._sdk.OCTFile(filetype=self._types.FileFormat.OCITY)
        file.add_data(own["raw"], "data\\Spectral0.data")
        file.save_calibration(own["processing"], 0)
        file.set_metadata(own["system"].dev, own["processing"], own["probe"], own["pattern"])
        with tempfile.TemporaryDirectory() as folder:
            file.save(str(path := Path(folder) / "first.oct"))
            with closing(Archive(path)) as archive:
                raw = next(entry for entry in archive.listed.values() if entry.get("Type") == "Raw")
                depth = {"depth_pitch_um": archive.depth_pitch_um(is_wanted=False)}
                return archive.layout(raw, lines), archive.calibration() | depth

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
        self._number = 0

    def _stop(self) -> None:
        with translated("thorlabs", Exception):
            self._handles["system"].dev.acquisition.stop()

    def _next_lines(self) -> np.ndarray:
        raw = self._handles["raw"]
        self._handles["system"].dev.acquisition.get_raw_data(buffer=raw)
        return np.array(raw.to_numpy()).reshape(raw.shape[1], raw.shape[0])

    def read(self) -> Buffer:
        """The SDK has no time-out here. Lost frames are taken to be since the last read, as its examples have it."""
        with translated("thorlabs", Exception):
            lines, lost = self._next_lines(), int(self._handles["raw"].lost_frames)
        self._number += 1 + lost
        return Buffer(self._layout.scan_lines(lines), self._number)
