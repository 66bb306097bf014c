"""The size of a voxel, for whatever leaves liveoct."""

from typing import Annotated, Literal

from pydantic import Field

from liveoct import Description

DepthsIn = Annotated[
    Literal["air", "tissue"], Field(description="Tissue divides by refractive_index, also above the surface.")
]


def spacing_mm(description: Description, depths_in: str) -> tuple[float | None, float | None, float | None]:
    """Of lines, depths and B-scans. None where it is not known, or where B-scans don't lie side by side."""
    system = description.system
    line, depth, bscan = (
        axis.step if axis.unit == "mm" else None for axis in map(description.axis, ("line", "depth", "bscan"))
    )
    index = system.refractive_index if depths_in == "tissue" else 1
    return line, depth and depth / index, None if system.scan.pattern == "radial" else bscan
