"""What an operation puts between the probe and the tissue. Thicknesses are geometric, and widths are along x."""

from dataclasses import dataclass, fields
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

BLOOD_PER_MM = 10.0
STEEL_PER_MM = 30.0
"""Not an attenuation: the rate at which echoes from its rough face die away."""
STEEL_DB = 14.0
STEEL_LIFT_MM = 0.3
GLASS_INDEX = 1.5
STATES = ("tissue", "flowing", "obstructed", "folded")
# Where each lies, as a share of the scan's width from its middle.
POOL_PLACE, VESSEL_PLACE, STEEL_PLACE = -0.17, -0.38, 0.38

IN_SURGERY = {
    "blood_um": 150.0, "blood_width_um": 800.0, "vessel_um": 200.0, "steel_um": 500.0, "closer_um": -200.0,
    "pulsation_um": 12.0,
}  # fmt: skip
"""What the scene `surgery` has, unless it is told otherwise."""

Micrometres = Annotated[float, Field(ge=0, le=5000)]
SignedMicrometres = Annotated[float, Field(ge=-5000, le=5000)]


class Covered(NamedTuple):
    """Arrays by line and depth, and the depths of flat reflectors in air."""

    per_mm: np.ndarray
    brightness: np.ndarray
    """A factor on the light that a pixel sends back."""
    flows: np.ndarray
    reflectors_mm: list[float]


@dataclass(kw_only=True)
class _AlikeInAllScenes:
    window_um: Annotated[Micrometres, Field(description="Flat glass, on the fluid or the highest tissue.")] = 0.0
    fluid_um: Annotated[Micrometres, Field(description="Over the highest tissue, with a level top.")] = 0.0
    fluid_per_mm: Annotated[float, Field(ge=0, le=50, description="0 is clear saline.")] = 0.0
    reflection_db: Annotated[float, Field(ge=-20, le=40, description="Of glass and fluid, over tissue.")] = 15.0
    vessel_depth_um: Annotated[Micrometres, Field(description="The tissue over a vessel.")] = 40.0
    drift_lines: Annotated[int, Field(ge=0, le=100, description="The tissue's slip sideways, with each repeat.")] = 0
    multiple_scattering: Annotated[float, Field(ge=0, le=0.9, description="The share that goes on forward.")] = 0.0
    autocorrelation: Annotated[bool, Field(description="The sample's light also interferes with itself.")] = False


@dataclass(kw_only=True)
class FieldSettings(_AlikeInAllScenes):
    """These are settings of the simulator. None leaves one to the scene."""

    blood_um: Annotated[Micrometres | None, Field(description="A film on the tissue.")] = None
    blood_width_um: Annotated[Micrometres | None, Field(description="Of its round pool. 0 is everywhere.")] = None
    vessel_um: Annotated[Micrometres | None, Field(description="The diameter of a vessel along y.")] = None
    steel_um: Annotated[Micrometres | None, Field(description="The width of an instrument along y.")] = None
    closer_um: Annotated[SignedMicrometres | None, Field(description="Lowers the probe, until the image folds.")] = None
    pulsation_um: Annotated[Micrometres | None, Field(description="The tissue's rise and fall, frame by frame.")] = None

    def field_in(self, scene: str) -> "SurgicalField":
        settings = {field.name: getattr(self, field.name) for field in fields(FieldSettings)}
        given = {name: value for name, value in settings.items() if value is not None}
        return SurgicalField(**(IN_SURGERY | given if scene == "surgery" else given))


@dataclass(kw_only=True)
class SurgicalField(_AlikeInAllScenes):
    blood_um: float = 0.0
    blood_width_um: float = 0.0
    vessel_um: float = 0.0
    steel_um: float = 0.0
    closer_um: float = 0.0
    pulsation_um: float = 0.0

    def cover(
        self, tissue_per_mm: np.ndarray, below_mm: np.ndarray, places_mm: np.ndarray, width_mm: float, top_mm: float,
        z_mm: np.ndarray, index: float,
    ) -> Covered:  # fmt: skip
        """`below_mm` is each pixel's depth under the tissue's surface, and `top_mm` the highest of that, in air."""
        x_mm, y_mm = places_mm[:, :1], places_mm[:, 1:]
        in_air = np.isnan(tissue_per_mm)
        fluid_top_mm = top_mm - index * (self.fluid_um + self.blood_um) / 1000
        fluid = in_air & (z_mm >= fluid_top_mm) & (self.fluid_um > 0)
        blood = in_air & (below_mm >= -self.blood_um / 1000) & self._in_pool(x_mm, y_mm, width_mm)
        radius_mm = self.vessel_um / 2000
        from_axis_mm = np.hypot(
            _from_vessel_mm(x_mm, y_mm, width_mm), below_mm - self.vessel_depth_um / 1000 - radius_mm
        )
        blood |= from_axis_mm < radius_mm
        per_mm = np.where(blood, BLOOD_PER_MM, np.where(fluid, self.fluid_per_mm, np.nan_to_num(tissue_per_mm)))

        across = self._across_steel(x_mm, width_mm)
        face_mm = max(top_mm - STEEL_LIFT_MM, 0.08) + 0.1 * across**2
        steel = (np.abs(across) < 1) & (z_mm >= face_mm)
        reflectors_mm = [fluid_top_mm] if self.fluid_um or self.window_um else []
        if self.window_um:
            reflectors_mm.append(fluid_top_mm - GLASS_INDEX * self.window_um / 1000)
        return Covered(
            np.where(steel, STEEL_PER_MM, per_mm).astype(np.float32),
            np.where(steel, 10 ** (STEEL_DB / 10), 1).astype(np.float32),
            (blood | fluid) & ~steel,
            reflectors_mm,
        )

    def states(self, places_mm: np.ndarray, width_mm: float, surface_px: np.ndarray) -> np.ndarray:
        """(line,): an index into `STATES`."""
        x_mm, y_mm = places_mm.T
        blood = self._in_pool(x_mm, y_mm, width_mm)
        blood |= np.abs(_from_vessel_mm(x_mm, y_mm, width_mm)) < self.vessel_um / 2000
        steel = np.abs(self._across_steel(x_mm, width_mm)) < 1
        return np.select([steel, surface_px < 0, blood], [2, 3, 1], 0).astype(np.int8)

    def _in_pool(self, x_mm: np.ndarray, y_mm: np.ndarray, width_mm: float) -> np.ndarray:
        radius_mm = self.blood_width_um / 2000 or np.inf
        return np.asarray((np.hypot(x_mm - POOL_PLACE * width_mm, y_mm) < radius_mm) & (self.blood_um > 0))

    def _across_steel(self, x_mm: np.ndarray, width_mm: float) -> np.ndarray:
        """From -1 to 1 over the instrument."""
        return np.asarray((x_mm - STEEL_PLACE * width_mm) / (self.steel_um / 2000 or 1e-9))


def _from_vessel_mm(x_mm: np.ndarray, y_mm: np.ndarray, width_mm: float) -> np.ndarray:
    return np.asarray(x_mm - (VESSEL_PLACE + 0.03 * np.sin(2.5 * y_mm)) * width_mm)
