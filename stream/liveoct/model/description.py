"""What holds for all frames of a stream."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator

from liveoct.model.errors import InputError
from liveoct.model.frame import read_only
from liveoct.model.system import System

RAW_SPECTRA = "spectra"
UNCORRECTED = "not corrected for "
"""How a note begins that says what an array's values still have in them. A remedy may follow in brackets."""


class Axis(BaseModel, frozen=True):
    """One axis of an array. Element i is centred on `origin + i * step`, in `unit`."""

    name: str
    size: int
    origin: float = 0.0
    step: float = 1.0
    unit: str = "px"

    def values(self) -> np.ndarray:
        """The centre of each element, in `unit`."""
        return self.origin + self.step * np.arange(self.size)

    def edges(self) -> tuple[float, float]:
        """Where the first element begins, and the last ends."""
        return self.origin - self.step / 2, self.origin + (self.size - 0.5) * self.step


class ArraySpec(BaseModel):
    """What one named array holds.

    An axis given by name (`line`, `depth`, `sample`, `bscan`, `class`) takes its size and
    scale from the stream. With `axes` or `dtype` left out, the array isn't checked for them.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    axes: tuple[Axis | str, ...] | None = None
    dtype: str | None = None
    unit: str = ""
    label: str = ""
    """The name to show, such as "apparent attenuation"."""
    range: tuple[float, float] | None = None
    """The ends of its colour scale. For power, in dB."""
    class_names: tuple[str, ...] = ()
    tints: bool = False
    """It is drawn as the image's colour, with the intensity as brightness. A last axis `colour` holds RGB."""
    per: Literal["frame", "group", "volume"] = "frame"
    """How often there is a result: for each frame, each group of a B-scan's repeats, or each volume.

    For the last two, a stage may return None until it has one. Files keep the last that it gave in each.
    """
    sparse: bool = False
    """Some frames have none, and a stage returns None for those. Files mark them as unknown.

    The framework sets it for what is made from a side array, or from any other that a frame may lack.
    """
    notes: tuple[str, ...] = ()
    """Limits of the values, shown and stored beside them."""
    made_by: tuple[str, ...] = ()
    """The framework fills in the names of all stages that it has come through, in their order."""
    attrs: dict[str, Any] = Field(default_factory=dict)
    """Facts for later stages: numbers, text and arrays."""

    @property
    def is_owed_by_each_frame(self) -> bool:
        """Whether it is a result that only a failure can keep from a frame."""
        return bool(self.made_by) and self.per == "frame" and not self.sparse

    @field_validator("range")
    @classmethod
    def _rises(cls, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        if ends and not -1e30 < ends[0] < ends[1] < 1e30:
            raise ValueError(f"is {ends}; give the low end, then the high one")
        return ends

    def __getitem__(self, index: int) -> Axis:
        """An axis of a spec that the framework has completed."""
        axis = (self.axes or ())[index]
        assert isinstance(axis, Axis)
        return axis

    @property
    def shape(self) -> tuple[int, ...]:
        """In one frame. Only a spec that the framework has completed has one."""
        return tuple(self[index].size for index in range(len(self.axes or ())))

    @property
    def axis_names(self) -> tuple[str, ...]:
        """Such as `("line", "depth")`."""
        return tuple(axis if isinstance(axis, str) else axis.name for axis in self.axes or ())

    def blank(self) -> np.ndarray:
        """Read-only zeros, for a stage to compile its kernels on before frames come."""
        return read_only(np.zeros(self.shape, self.dtype or "float32"))


def uncorrected_in(specs: Iterable[ArraySpec]) -> list[str]:
    """What any of their notes says that it is not corrected for, such as "focus"."""
    notes = (note for spec in specs for note in spec.notes if note.startswith(UNCORRECTED))
    return list(dict.fromkeys(note.removeprefix(UNCORRECTED).partition(" (")[0] for note in notes))


_PER_MM = ArraySpec(axes=("line", "depth"), dtype="float32", unit="1/mm")
STANDARD_ARRAYS = {
    "spectra": ArraySpec(axes=("line", "sample"), unit="counts"),
    "intensity": ArraySpec(axes=("line", "depth"), dtype="float32", unit="counts^2"),
    "field": ArraySpec(axes=("line", "depth"), dtype="complex64", unit="counts"),
    "line_flags": ArraySpec(axes=("line",), dtype="uint8"),
    "surface": ArraySpec(axes=("line",), dtype="float32", unit="px"),
    "attenuation": _PER_MM,
    "attenuation_noise": _PER_MM,
    "attenuation_mean": _PER_MM,
    "attenuation_std": _PER_MM,
}


class Description(BaseModel):
    """The instrument, the scan and the arrays of a stream.

    A source fills in the first group of fields, and the framework the second.
    """

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True)

    lines: int
    """A-lines in each frame."""
    samples: int
    """Samples of a spectrum, or depth pixels of an image."""
    dtype: str
    """NumPy's name for the type of the raw samples, such as "uint16"."""
    system: System = Field(default_factory=System)
    """The calibration and the scan pattern."""
    reference_lines: np.ndarray | None = None
    """(line, sample): spectra of the reference arm alone."""
    frames: int | None = None
    """Frames in one pass, if the source has an end."""
    frame_period_s: float | None = None
    """The time from one frame to the next, if it is known."""
    live: bool = False
    """Whether the frames are being acquired now, and are no replay."""
    numbered: bool = False
    """Its frames and gaps bring their own sequence numbers."""
    has_scale: bool = True
    """False for an image whose counts are of no known size. It can be shown, but not measured."""
    arrays: dict[str, ArraySpec] = Field(default_factory=dict)
    """A source declares its side arrays here. One whose first axis is `line` is trimmed and assembled with the
    spectra, and any other passes whole."""
    shown_alarms: tuple[str, ...] | None = None
    """Only where the frames are the pictures that a console once showed: the alarms that stood beside them."""

    source: str = ""
    """The name of the driver or the file."""
    version: int = 0
    """Rises with each new description. A frame's header names the one that holds for it."""
    config_version: int = 0
    """Rises with each change of the pipeline, its settings or the calibration."""
    carried_system: System | None = Field(default=None, exclude=True)
    """The source's own calibration, before the user's system file."""
    decoded: bool = False
    """Skipped lines are gone and images are linear, so a replay must not do either again."""
    pipeline: dict[str, Any] = Field(default_factory=dict)
    """The stages and their settings. A `recorded` replay loads its stages from this: installed ones, and those in
    the files that the user names."""

    @property
    def simulated(self) -> bool:
        """Whether the data come from a simulation."""
        return self.system.simulated

    @property
    def origin(self) -> str:
        """The words that a display must show."""
        if self.live:
            return "SIMULATED" if self.simulated else "LIVE"
        return "SIMULATED REPLAY" if self.simulated else "REPLAY"

    @property
    def uncorrected(self) -> list[str]:
        """What its arrays are not corrected for, such as "focus"."""
        return uncorrected_in(self.arrays.values())

    @property
    def raw_name(self) -> str:
        """The array that the source gives."""
        return "spectra" if self.system.content == "spectra" else "intensity"

    @property
    def depths(self) -> int:
        """The depth pixels of the image."""
        return self.samples // 2 if self.system.content == "spectra" else self.samples

    @property
    def depth_pitch_mm(self) -> float | None:
        """A depth pixel in air, where it is known."""
        return self.system.depth_pitch_mm(self.samples)

    def tissue_pitch_mm(self) -> float:
        """A depth pixel in tissue. Quantitative stages call this, and so refuse without one."""
        if self.depth_pitch_mm is None:
            raise InputError(
                f"{self.source} has no pixel size; give depth_pitch_um, wavelengths_nm or band_nm "
                "in a system file (--system FILE.toml)"
            )
        return self.depth_pitch_mm / self.system.refractive_index

    def require_scale(self) -> None:
        """For stages that measure how power falls."""
        if not self.has_scale:
            raise InputError(
                f"{self.source} doesn't say how many dB one of its counts is; give content and db_per_count "
                "in a system file (--system FILE.toml)"
            )

    def axis(self, name: str) -> Axis:
        """One of the stream's own axes, in mm where calibration allows."""
        system = self.system
        sizes_and_steps_mm = {
            "line": (self.lines, system.line_pitch_um and system.line_pitch_um / 1000),
            "bscan": (system.scan.frames_per_volume, system.frame_pitch_um and system.frame_pitch_um / 1000),
            "depth": (self.depths, self.depth_pitch_mm),
            "sample": (self.samples, None),
        }
        if name not in sizes_and_steps_mm:
            raise InputError(f"the stream has no axis '{name}'; declare it as Axis(name=..., size=...)")
        size, step_mm = sizes_and_steps_mm[name]
        return Axis(name=name, size=size, step=step_mm, unit="mm") if step_mm else Axis(name=name, size=size)

    def complete(self, spec: ArraySpec) -> ArraySpec:
        """The spec with each axis that it only names replaced by the stream's."""
        if spec.axes is None:
            return spec
        classes = Axis(name="class", size=len(spec.class_names), unit="")
        axes = []
        for axis in spec.axes:
            if isinstance(axis, str):
                axis = classes if axis == "class" else self.axis(axis)
            axes.append(axis)
        return spec.model_copy(update={"axes": tuple(axes)})

    def same_stream_as(self, other: "Description") -> bool:
        """Whether they differ at most in their versions and their pipeline."""
        unimportant = {"version", "config_version", "pipeline"}
        return _are_equal(self.model_dump(exclude=unimportant), other.model_dump(exclude=unimportant))

    def changed(self, **fields: Any) -> "Description":
        """A copy with other values for these fields."""
        return self.model_copy(update=fields)


def _are_equal(one: Any, other: Any) -> bool:
    """Of nested plain data with arrays in it. NaN equals NaN, and a tuple equals the list that the wire makes of it."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_are_equal(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_are_equal, one, other))
    if isinstance(one, np.ndarray | float) and isinstance(other, np.ndarray | float):
        return np.array_equal(one, other, equal_nan=True)
    return not isinstance(one, np.ndarray) and not isinstance(other, np.ndarray) and bool(one == other)
