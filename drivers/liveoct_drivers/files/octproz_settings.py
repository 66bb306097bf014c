"""OCTproZ's settings file, and the calibration that its coefficients and curves amount to."""

import configparser
import os
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote

import numpy as np

from liveoct import InputError, System, read_text

MAX_BYTES = 4_000_000


class Settings:
    def __init__(self, path: Path) -> None:
        self.path = path
        parser = configparser.ConfigParser(interpolation=None, strict=False, delimiters=("=",), allow_no_value=True)
        try:
            parser.read_string("[]]\n" + "\n".join(map(str.strip, read_text(path, MAX_BYTES).splitlines())))
        except (configparser.Error, AttributeError) as error:
            raise InputError(f"{path} is not OCTproZ's settings file ({error!s:.200}); name that") from None
        self._sections = {unquote(name).strip().lower(): dict(parser[name]) for name in parser.sections()}
        if "processing" not in self._sections:
            raise InputError(f"{path} has no section [processing]; name OCTproZ's settings or a recording's _meta.txt")

    def text(self, section: str, key: str) -> str:
        return (self._sections.get(section, {}).get(key) or "").strip().strip('"')

    def is_on(self, key: str, section: str = "processing") -> bool:
        if (text := self.text(section, key).lower()) not in ("", "false", "0", "true", "1"):
            raise InputError(f"{self.path}: {key} is '{text:.40}'; give true or false")
        return text in ("true", "1")

    def number(self, key: str, section: str = "processing", default: float | None = None) -> float:
        text = self.text(section, key)
        try:
            if np.isfinite(value := default if not text and default is not None else float(text)):
                return value
        except ValueError:
            pass
        raise InputError(f"{self.path}: {key} in [{section}] is '{text:.40}'; give a number, with a decimal point")

    @property
    def active_system(self) -> str:
        """Empty if none is named. It is noted when the program closes, so it may be that of the time before."""
        return self.text("main_window_settings", "main_active_system").lower()

    def acquired(self, key: str) -> int:
        """Zero if it is not known. Only the system that was in use can say: the virtual one keeps old values."""
        return max(int(self.number(key, self.active_system, default=0)), 0) if self.active_system else 0

    def calibration(self, samples: int, system: System) -> dict[str, Any]:
        """Keys of a system file. `system` has what the user gives besides."""
        values: dict[str, Any] = {}
        t = np.linspace(0, 1, samples)
        if self.is_on("resampling") and not system.has_k_table:
            if self.is_on("custom_resampling"):
                values["raw_positions"] = self._curve()
            else:
                values["raw_positions"] = np.polyval([self.number(f"resampling_c{n}") for n in (3, 2, 1, 0)], t)
        if self.is_on("dispersion_compensation"):
            values["line_phase_rad"] = np.polyval(
                [self.number(f"dispersion_compensation_d{n}") for n in (3, 2, 1, 0)], t
            )
        if self.is_on("fixed_pattern_removal"):
            values["background"] = "frame-mean"
        return values

    def _curve(self) -> Path:
        """Its path is from the computer that recorded, so a copy beside the settings comes first."""
        named = self.text("processing", "custom_resampling_filepath")
        for path in (self.path.with_name(PureWindowsPath(named).name or "_"), Path(named)):
            if os.path.isfile(path):  # noqa: PTH113  (a name may be too long for Path's)
                return path.absolute()
        raise InputError(
            f"{self.path} resamples by the curve '{named:.200}'; put that file beside it, or give it as raw_positions"
        )
