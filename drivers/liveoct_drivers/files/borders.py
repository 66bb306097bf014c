"""The solid white with which an exporter fills the edges of a picture that it has shifted or turned.

It is told from saturated tissue and from glints by three marks: it reaches a corner, its inner edge is straight, and
it ends in one step, where tissue fades.
"""

import numpy as np

from liveoct_drivers.files.notices import log

NEARLY_WHITE = 0.8
"""Of the full scale, as are the next two. JPEG leaves ripples in a border."""
SOLID_WHITE = 0.97
MAX_BEYOND = 0.5
"""How bright the picture may typically be, just inside a border."""
MIN_LENGTH_PX = 8
STRAIGHT_PX = 63
"""The border's width is the median over so many pixels along the edge, which spares white tissue that touches it."""
BLURRED_PX = 1
"""Where a picture was resized, its outermost pixel is mixed with the border."""


def without_white_border(grey: np.ndarray, white: int, where: str) -> np.ndarray:
    """(row, column). If it has a border, it is float32 with NaN there."""
    corners = grey[[0, 0, -1, -1], [0, -1, 0, -1]]
    if not (corners >= NEARLY_WHITE * white).any():
        return grey
    shares = grey / np.float32(white)
    is_border = np.zeros(grey.shape, bool)
    for turns in range(4):
        is_border |= np.rot90(_border_at_the_top(np.rot90(shares, turns)), -turns)
    if not is_border.any():
        return grey
    log.warning("%s has a white border; those pixels are taken as no data", where)
    return np.where(is_border, np.nan, grey).astype(np.float32)


def _border_at_the_top(shares: np.ndarray) -> np.ndarray:
    """(row, column) bool."""
    from scipy import ndimage  # slow to import, and most pictures have no white corner

    rows, columns = shares.shape
    white_from_the_top = np.logical_and.accumulate(shares >= NEARLY_WHITE, axis=0)
    heights = ndimage.median_filter(white_from_the_top.sum(axis=0), STRAIGHT_PX, mode="nearest")
    from_the_left = np.logical_and.accumulate(heights > 0)
    from_the_right = np.logical_and.accumulate(heights[::-1] > 0)[::-1]

    row = np.arange(rows)[:, None]
    is_border = np.zeros((rows, columns), bool)
    for stretch in (from_the_left, from_the_right):
        inside = shares[stretch & (row < heights)]
        beyond = shares[stretch & (row == heights + BLURRED_PX) & np.isfinite(shares)]
        if len(beyond) >= MIN_LENGTH_PX and np.nanmedian(inside) >= SOLID_WHITE and np.median(beyond) <= MAX_BEYOND:
            is_border |= stretch & (row < heights + BLURRED_PX)
    return is_border
