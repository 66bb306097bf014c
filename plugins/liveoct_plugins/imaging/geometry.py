"""How far an image reaches, and the size and place of a voxel for whatever leaves liveoct."""

from typing import Annotated, Literal

from pydantic import Field

from liveoct import Description

USABLE_RANGE = 0.8  # deeper, uneven k takes part of the fringe past Nyquist, and it folds back
MIN_SKIP_PX = 3  # the glint of a surface reaches at least this far below it
DepthsIn = Annotated[
    Literal["air", "tissue"], Field(description="Tissue divides by refractive_index, also above the surface.")
]


def usable_depths(description: Description) -> int:
    """The pixels down to which anything is measured. Of an image that was made elsewhere, all."""
    return int(USABLE_RANGE * description.depths) if description.raw_name == "spectra" else description.depths


def spacing_mm(description: Description, depths_in: str) -> tuple[float | None, float | None, float | None]:
    """Of lines, depths and B-scans. None where it is not known, or where B-scans don't lie side by side."""
    system = description.system
    line, depth, bscan = (
        axis.step if axis.unit == "mm" else None for axis in map(description.axis, ("line", "depth", "bscan"))
    )
    index = system.refractive_index if depths_in == "tissue" else 1
    return line, depth and depth / index, None if system.scan.has_spokes else bscan


def z_per_bscan(description: Description) -> int:
    """1 or -1: the slices by which z grows from one B-scan to the next.

    With x along the lines and y down the beam, a right-handed z points up in the view from the probe. A volume's
    planes go by rising z, since OME's formats and many viewers know no other way.
    """
    scan = description.system.scan
    return 1 if scan.slow_axis == "up" or scan.has_spokes else -1
