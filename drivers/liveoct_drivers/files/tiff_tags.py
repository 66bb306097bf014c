"""The size of a TIFF's pixels, as OME, ImageJ or its plain tags give it."""

import math
from typing import Any, NamedTuple
from xml.etree import ElementTree

_UM_PER_UNIT = {
    "nm": 1e-3, "nanometer": 1e-3, "um": 1.0, "micron": 1.0, "micrometer": 1.0, "mm": 1e3, "millimeter": 1e3,
    "cm": 1e4, "centimeter": 1e4, "m": 1e6, "meter": 1e6, "in": 25_400.0, "inch": 25_400.0, "inche": 25_400.0,
}  # fmt: skip
_MICRO_SIGNS = ("\N{MICRO SIGN}", "\N{GREEK SMALL LETTER MU}", "\\u00b5", "\\u03bc")
_PLAIN_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_MOST_DPI_OF_A_SCREEN = 500
_DPI_OF_PRINTERS = (600, 720, 1200, 1440, 2400, 4800)


class Spacing(NamedTuple):
    """Between rows, columns and pages."""

    row_um: float | None = None
    column_um: float | None = None
    page_um: float | None = None


def spacing_of(file: Any, page: Any) -> Spacing:
    if file.is_ome:
        pixels = ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels")
        sizes = {} if pixels is None else pixels.attrib
        of_axes = ((sizes.get(f"PhysicalSize{axis}"), sizes.get(f"PhysicalSize{axis}Unit", "um")) for axis in "YXZ")
        return Spacing(*(_micrometres(size, unit) for size, unit in of_axes))
    imagej = file.imagej_metadata or {}
    unit = imagej.get("unit") or _PLAIN_UNITS.get(page.resolutionunit, "")
    if "XResolution" not in page.tags or not all(page.resolution):
        return Spacing()
    per_unit_across, per_unit_down = page.resolution
    row_um = _micrometres(1 / per_unit_down, imagej.get("yunit", unit))
    column_um = _micrometres(1 / per_unit_across, unit)
    if row_um and row_um == column_um and _is_for_printing(25_400 / row_um):
        return Spacing()
    return Spacing(row_um, column_um, _micrometres(imagej.get("spacing"), imagej.get("zunit", unit)))


def ome_annotation(file: Any, key: str) -> str | None:
    if not file.is_ome:
        return None
    return ElementTree.fromstring(file.ome_metadata).findtext(f".//{{*}}M[@K='{key}']")


def _micrometres(size: Any, unit: object) -> float | None:
    """None in a unit such as pixel."""
    name = str(unit).strip().lower().replace("metre", "meter").removesuffix("s")
    for sign in _MICRO_SIGNS:
        name = name.replace(sign, "u")
    if size is None or name not in _UM_PER_UNIT:
        return None
    return float(f"{abs(float(size)) * _UM_PER_UNIT[name]:.7g}")  # tags hold fractions that only come near


def _is_for_printing(dpi: float) -> bool:
    """Programs write such a resolution into every file, whatever it shows."""
    return dpi < _MOST_DPI_OF_A_SCREEN or any(math.isclose(dpi, usual, rel_tol=1e-3) for usual in _DPI_OF_PRINTERS)
