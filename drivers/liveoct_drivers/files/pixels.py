"""From a picture's pixels to a frame: one value for each, with lines as the first axis."""

from typing import Any

import numpy as np

from liveoct import InputError, System
from liveoct.stored.axes import AxesSetting, check_channel, typed_axes
from liveoct_drivers.files.axes import ROWS_ARE_DEPTHS, ROWS_ARE_LINES
from liveoct_drivers.files.notices import log

GREY_TOLERANCE = 0.08
"""Of the full scale: how far red, green and blue may differ in a grey pixel, as they do after JPEG."""
MAX_ANNOTATED = 0.1
"""The share of coloured pixels, among those that aren't black, above which the colour is the picture's own."""
MAX_TINT = 0.02
"""Of the full scale: how far they may differ on average. A faint map of colours, such as bone, differs more."""
_MIRRORED_ROWS, _MIRRORED_COLUMNS, _TURNED = (3, 4, 6, 7), (2, 3, 7, 8), (5, 6, 7, 8)
"""The values of TIFF's and EXIF's orientation that have each."""


def grey_of(pixels: np.ndarray, channel: int | None, where: str) -> np.ndarray:
    """(row, column), from pixels that may have a last axis of grey and alpha, of RGB or of RGBA.

    What is transparent or drawn in colour has no data, and makes the result float32 with NaN there.
    """
    pixels = np.atleast_3d(pixels)
    has_alpha = pixels.shape[2] in (2, 4)
    colours = pixels[..., :-1] if has_alpha else pixels
    hidden = np.zeros(pixels.shape[:2], bool)
    if has_alpha and pixels[..., -1].any():  # some writers leave it all zero
        hidden = pixels[..., -1] == 0
    if channel is not None:
        check_channel(channel, colours.shape[2], where)
    grey = colours[..., channel or 0]
    if channel is None and colours.shape[2] == 3 and (colours != colours[..., :1]).any():
        full_scale = 255 if colours.dtype == np.uint8 else float(np.nanmax(colours)) or 1
        hidden |= _annotated(colours.astype(np.float32) / np.float32(full_scale), hidden, where)
        grey = colours @ np.array([0.299, 0.587, 0.114], np.float32)  # the brightness that JPEG stores
    return np.where(hidden, np.float32("nan"), grey).astype(np.float32) if hidden.any() else grey


def _annotated(shares: np.ndarray, hidden: np.ndarray, where: str) -> np.ndarray:
    brightest = shares.max(axis=2)
    tints = brightest - shares.min(axis=2)
    is_coloured, is_lit = (tints > GREY_TOLERANCE) & ~hidden, (brightest > GREY_TOLERANCE) & ~hidden
    coloured_share = is_coloured.sum() / max(int(is_lit.sum()), 1)
    if coloured_share > MAX_ANNOTATED or _mean_tint(shares[is_lit & ~is_coloured]) > MAX_TINT:
        raise InputError(
            f"{where} is in false colour, which hides the values; export it in grey, "
            "or if one of red, green and blue holds them, choose that with --set source.channel=0, 1 or 2"
        )
    if coloured_share:
        log.warning("%s has something drawn on it in colour; those pixels are taken as no data", where)
    return np.asarray(is_coloured)


def _mean_tint(shares: np.ndarray) -> float:
    """Noise cancels in it."""
    return float(np.ptp(shares.mean(axis=0, dtype=np.float64))) if len(shares) else 0.0


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """As a viewer shows it."""
    if orientation in _MIRRORED_ROWS:
        pixels = pixels[::-1]
    if orientation in _MIRRORED_COLUMNS:
        pixels = pixels[:, ::-1]
    return pixels.swapaxes(0, 1) if orientation in _TURNED else pixels


def upright_pair(of_rows_and_columns: tuple[Any, Any], orientation: int) -> tuple[Any, Any]:
    rows, columns = of_rows_and_columns
    return (columns, rows) if orientation in _TURNED else (rows, columns)


def rows_are_depths(axes: AxesSetting, shape: tuple[int, int], system: System, content: str, where: str) -> bool:
    """A row of spectra is a line. A row of an image is a depth, unless the system file's lengths say otherwise."""
    if axes:
        names = typed_axes(axes, (1, *shape) if "frame" in str(axes).lower() else shape, where)[-2:]
        if names not in (ROWS_ARE_LINES, ROWS_ARE_DEPTHS):
            raise InputError(f"{where}: each picture must be a frame, so give the axes line,sample or sample,line")
        return names == ROWS_ARE_DEPTHS
    if content == "spectra":
        return False
    rows, columns = shape
    fits_as_lines = system.lines in (None, rows) and system.samples in (None, columns)
    fits_as_depths = system.lines in (None, columns) and system.samples in (None, rows)
    return fits_as_depths or not fits_as_lines


def pitches_um(row_um: float | None, column_um: float | None, has_depth_down: bool) -> dict[str, float]:
    """Keys of a system file, from the distance between rows and that between columns. None that no scanner has."""
    depth_um, line_um = (row_um, column_um) if has_depth_down else (column_um, row_um)
    if not (depth_um and line_um):
        return {}
    if not (0.1 <= depth_um <= 100 and 0.05 <= line_um <= 1000):
        log.warning("a pixel size of %g by %g um is no scanner's, and is not used", line_um, depth_um)
        return {}
    return {"depth_pitch_um": depth_um, "line_pitch_um": line_um}


def frame_pitch_um(distance_um: float | None) -> dict[str, float]:
    return {"frame_pitch_um": distance_um} if distance_um and 0.05 <= distance_um <= 5000 else {}
