"""A system: one instrument with one probe, and its calibration."""

import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveFloat, model_validator

from liveoct.model.errors import InputError
from liveoct.model.frame import Place
from liveoct.model.table_types import Background, Column, KTable, MultipleScattering, Positions, RawPositions, Rolloff

MAX_DISPERSION_TERMS = 8
ARMS_OF_A_CROSS = 2
K_TABLES = ("wavelengths_nm", "k_positions", "raw_positions")
ALTERNATIVES = (K_TABLES, ("rolloff_w", "rolloff_db"), ("dispersion_rad", "line_phase_rad"))
"""Each group of keys says one thing in different ways."""


def _sample_type(value: Any) -> str:
    """NumPy's bare u8 has 64 bits, where most people mean 8."""
    name = str(value).strip().lower()
    if not re.fullmatch(r"u?int(8|16|32|64)|float(16|32|64)|[<>]([ui][1248]|f[248])|[ui][124]|f4", name):
        raise ValueError(f"is '{value!s:.40}'; give a name such as uint8, int16 or float32, or for big-endian '>u2'")
    return name


Wavelength = Annotated[float, Field(ge=200, le=20_000)]
Index = Annotated[float, Field(ge=1, le=5)]


class Scan(BaseModel, frozen=True, allow_inf_nan=False):
    """How frames make up volumes. Each of a volume's B-scans is taken `repeats` times in a row.

    With a `pattern`, the source gives one line for each trigger, and the keys after it make B-scans of those.
    """

    MAX_FRAMES_PER_VOLUME: ClassVar[int] = 16_384

    frames_per_volume: int = Field(default=1, ge=1, le=MAX_FRAMES_PER_VOLUME)
    repeats: int = Field(default=1, ge=1, le=1024)
    compounded: bool = False
    """Each repeat has other speckle by design, so a change of speckle says nothing of flow."""
    slow_axis: Literal["down", "up"] = "down"
    """Where the next B-scan lies, for one who looks down the beam and sees the lines run to the right."""
    skip_lines: int = Field(default=0, ge=0)
    pattern: Literal["none", "line", "raster", "bidirectional", "radial", "cross"] | None = None
    lines: int | None = Field(default=None, ge=1, le=65_536)
    flyback_lines: int = Field(default=0, ge=0, le=65_536)
    lag_lines: int = Field(default=0, ge=0, le=65_536)
    width_mm: PositiveFloat | None = None
    height_mm: PositiveFloat | None = None
    resonant: bool = False
    positions: Positions | None = None
    sync: Literal["none", "buffer", "line"] = "none"

    @model_validator(mode="before")
    @classmethod
    def _with_the_arms_of_a_cross(cls, keys: Any) -> Any:
        """As if they were given, so that they override a source's or another file's number of B-scans."""
        is_cross = isinstance(keys, dict) and keys.get("pattern") == "cross"
        return {"frames_per_volume": ARMS_OF_A_CROSS} | keys if is_cross else keys

    @property
    def has_spokes(self) -> bool:
        """Whether its B-scans cross in the middle, and don't lie side by side."""
        return self.pattern in ("radial", "cross")

    def place(self, number: int) -> Place:
        """Of the frame with this number, counting from the start of a volume."""
        volume, within = divmod(number, self.frames_per_volume * self.repeats)
        bscan, repeat = divmod(within, self.repeats)
        return Place(volume, bscan, repeat)

    def ends_group(self, place: Place) -> bool:
        """Whether a frame in this place is the last repeat of its B-scan."""
        return place.repeat == self.repeats - 1

    def ends_volume(self, place: Place) -> bool:
        """Whether a frame in this place is the last of its volume."""
        return self.ends_group(place) and place.bscan == self.frames_per_volume - 1


class Galvo(BaseModel, frozen=True, allow_inf_nan=False):
    """The outputs that steer the beam. Pairs are x, then y. Only the lab knows the limits, so it must say."""

    x: str = Field(min_length=1)
    y: str = Field(min_length=1)
    clock: str = Field(min_length=1)
    sync: str = ""
    sync_v: float | None = Field(default=None, gt=0, le=10)
    volts_per_mm: tuple[float, float]
    limit_v: float = Field(gt=0, le=10)
    slew_v_per_ms: float = Field(ge=0.01)
    centre_v: tuple[float, float] = (0.0, 0.0)
    park_v: tuple[float, float] = (0.0, 0.0)


class System(BaseModel):
    """An instrument and its calibration, with all tables read in. docs/reference/system-files.md explains each key."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, arbitrary_types_allowed=True)

    version: Literal[1] = 1
    name: str = ""
    calibrated_at: Annotated[str, BeforeValidator(lambda v: v.isoformat() if isinstance(v, date) else v)] = ""
    simulated: bool = False
    check_plausibility: bool = True
    samples: int | None = Field(default=None, ge=1)
    bits: int | None = Field(default=None, ge=1, le=32)
    dtype: Annotated[str, BeforeValidator(_sample_type)] | None = None
    lines: int | None = Field(default=None, ge=1)
    header_bytes: int = Field(default=0, ge=0)
    frame_header_bytes: int = Field(default=0, ge=0)
    packing: Literal["Mono10p", "Mono12p", "Mono14p", "Mono10Packed", "Mono12Packed"] | None = None
    alternating_sweeps: bool = False
    flip_depth: bool = False
    content: Literal["spectra", "intensity", "amplitude", "db"] = "spectra"
    db_per_count: PositiveFloat = 1.0
    background: Background | None = None
    wavelengths_nm: KTable | None = None
    k_positions: KTable | None = None
    raw_positions: RawPositions | None = None
    band_nm: tuple[Wavelength, Wavelength] | None = None
    depth_pitch_um: float | None = Field(default=None, ge=0.05, le=1000)
    noise_db: Column | None = None
    ignore_depths_px: tuple[tuple[int, int], ...] = ()
    dispersion_rad: Column | None = None
    line_phase_rad: Column | None = None
    rolloff_w: float | None = Field(default=None, ge=0, le=5)
    rolloff_db: Rolloff | None = None
    focus_mm: float | None = Field(default=None, ge=-100, le=100)
    rayleigh_mm: float | None = Field(default=None, gt=0, le=100)
    na: float | None = Field(default=None, gt=0, lt=1)
    multiple_scattering: MultipleScattering | None = None
    refractive_index: Index = 1.36
    medium_index: Index = 1.0
    line_pitch_um: PositiveFloat | None = None
    frame_pitch_um: PositiveFloat | None = None
    phantom_per_mm: PositiveFloat | None = None
    scan: Scan = Scan()
    galvo: Galvo | None = None
    source: dict[str, Any] = Field(default_factory=dict)
    origins: dict[str, str] = Field(default_factory=dict, exclude=True)
    """The file that gave each key, for error messages."""
    input_files: frozenset[Path] = Field(default=frozenset(), exclude=True)
    """Its own and its tables', which no output may replace."""

    @property
    def has_rolloff(self) -> bool:
        """Whether roll-off can be corrected for."""
        return self.rolloff_w is not None or self.rolloff_db is not None

    @property
    def has_focus(self) -> bool:
        """Whether the focus can be corrected for."""
        return self.focus_mm is not None and self.rayleigh_mm is not None

    def overridden_by(self, other: "System") -> "System":
        """This system with each key that `other` sets replaced. Simulated data stay simulated."""
        update = {key: getattr(other, key) for key in other.model_fields_set}
        for keys in ALTERNATIVES:
            if update.keys() & keys:
                update = dict.fromkeys(keys) | update
        if "scan" in update:
            update["scan"] = self.scan.model_copy(update=other.scan.model_dump(exclude_unset=True))
        update["source"] = self.source | other.source
        update["origins"] = self.origins | other.origins
        update["input_files"] = self.input_files | other.input_files
        update["simulated"] = self.simulated or other.simulated
        return self.model_copy(update=update)

    def check_fits(self, samples: int, source: str) -> None:
        """Refuse a calibration that can't belong to lines of this length."""

        def refuse(key: str, fault: str, remedy: str) -> InputError:
            return InputError(f"{self.origins.get(key, source)}: {key} {fault}; {remedy}")

        lines = f"but {source} has {samples} samples a line"
        if self.samples not in (None, samples):
            raise refuse("samples", f"is {self.samples}, {lines}", "use this scanner's system file")
        depths = samples // 2 if self.content == "spectra" else samples
        lengths = {key: [samples] for key in (*K_TABLES, "background", "line_phase_rad")} | {
            "noise_db": [1, depths],
            "dispersion_rad": [*range(1, MAX_DISPERSION_TERMS + 1), samples],
        }
        for key, allowed in lengths.items():
            table = getattr(self, key)
            if isinstance(table, np.ndarray) and table.shape[-1] not in allowed:
                raise refuse(key, f"has {table.shape[-1]} values, {lines}", f"give a table of {allowed[-1]}")
        if (table := self.wavelengths_nm) is not None and not 200 <= table.min() < table.max() <= 20_000:
            raise refuse("wavelengths_nm", f"runs from {table[0]:g} to {table[-1]:g}", "give nanometres")
        if (table := self.raw_positions) is not None and (
            table.min() < -samples / 8 or table.max() > 9 / 8 * samples or np.ptp(table) < samples / 4
        ):
            fault = f"runs from {table[0]:g} to {table[-1]:g}"
            raise refuse("raw_positions", fault, f"give places from 0 to {samples - 1}")
        if self.band_nm and self.band_nm[0] == self.band_nm[1]:
            raise refuse("band_nm", "has no width", "give the wavelengths of the first and the last sample")
        for first, last in self.ignore_depths_px:
            if not 0 <= first <= last <= depths:
                raise refuse("ignore_depths_px", f"has [{first}, {last}]", f"give rising pixels up to {depths}")

    def sample_places(self, samples: int) -> np.ndarray:
        """Where each raw sample lies on the even k axis 0 ... samples - 1, rising along the line."""
        even = np.arange(samples, dtype=np.float64)
        if self.raw_positions is not None:
            raw = np.sort(self.raw_positions)
            before = np.minimum(even - raw[0], 0) / (raw[1] - raw[0])
            after = np.maximum(even - raw[-1], 0) / (raw[-1] - raw[-2])
            return np.asarray(np.interp(even, raw, even) + before + after)
        k = self.k_positions if self.wavelengths_nm is None else 1 / self.wavelengths_nm
        return even if k is None else (k - k[0]) / (k[-1] - k[0]) * (samples - 1)

    def dispersion_phase_rad(self, samples: int) -> np.ndarray:
        """The phase that the instrument adds to a fringe, at each even place along the line."""
        if self.line_phase_rad is not None:
            return self.line_phase_rad
        given = np.zeros(1) if self.dispersion_rad is None else self.dispersion_rad
        x = np.linspace(-1, 1, samples)
        phase = given if len(given) == samples else x**2 * np.polynomial.polynomial.polyval(x, given)
        # Where k falls along the line, the FFT's first half holds the fringe's conjugate.
        return np.asarray(phase if self.k_rises else -phase[::-1])

    @property
    def k_table_key(self) -> str | None:
        """The key that gives the k table, if any does."""
        return next((key for key in K_TABLES if getattr(self, key) is not None), None)

    @property
    def has_k_table(self) -> bool:
        """Whether a table says where each sample lies in k."""
        return self.k_table_key is not None

    @property
    def line_length(self) -> int | None:
        """Of a raw line or an image's, if any key shows it."""
        tables = (getattr(self, key) for key in (*K_TABLES, "background") if self.content == "spectra")
        return self.samples or next((table.shape[-1] for table in tables if isinstance(table, np.ndarray)), None)

    @property
    def end_wavelengths_nm(self) -> tuple[float, float] | None:
        """Of the first and the last sample."""
        table = self.wavelengths_nm
        return self.band_nm if table is None else (float(table[0]), float(table[-1]))

    @property
    def k_rises(self) -> bool:
        """Whether k rises along the line. With no wavelengths, it is taken to."""
        ends = self.end_wavelengths_nm
        return ends is None or ends[0] > ends[1]

    def highest_count(self, dtype: np.dtype) -> float:
        """At which samples of this type clip. Floats have no limit of their own."""
        bits = min(self.bits or 64, 8 * dtype.itemsize) if dtype.kind in "iu" else self.bits
        return 2.0 ** (bits - (dtype.kind == "i")) - 1 if bits else np.inf

    def depth_pitch_mm(self, samples: int) -> float | None:
        """A depth pixel in air: as given, or pi / (samples * dk)."""
        if self.depth_pitch_um is not None:
            return self.depth_pitch_um / 1000
        if self.content != "spectra" or (ends := self.end_wavelengths_nm) is None:
            return None
        step_per_nm = 2 * np.pi * abs(1 / ends[0] - 1 / ends[1]) / np.ptp(self.sample_places(samples))
        return float(np.pi / (samples * step_per_nm) / 1e6)
