"""A target that differs from its mirror image, and what a scanner above it gets."""

import numpy as np

from pages import images, resampled

FROM_ABOVE = np.array(
    [
        list("........"),
        list(".N......"),
        list(".#......"),
        list(".#......"),
        list(".#......"),
        list(".C##E..."),
        list("........"),
        list("........"),
    ]
)
"""An L as the surgeon sees it, with north at the top. Its corner and its ends have a brightness of their own."""
IS_LETTER = FROM_ABOVE != "."
POWERS = {".": 1, "#": 10_000, "C": 11_000, "E": 12_000, "N": 13_000, "below": 14_000}
CELL_MM, LINES_A_CELL, DEPTHS = 0.32, 16, 96
FROM_CORNER_MM = {"E": (3 * CELL_MM, 0, 0), "N": (0, 4 * CELL_MM, 0), "below": (0, 0, -0.28)}
"""East, north and up, which are right-handed. A bead lies below the corner."""


def scanned(slow_axis):
    """Its B-scans, whose lines run east, and their system. They begin in the north if the slow axis runs down."""
    rows = FROM_ABOVE if slow_axis == "down" else FROM_ABOVE[::-1]
    cells = np.repeat(rows, LINES_A_CELL, axis=1)
    volume = np.ones((*cells.shape, DEPTHS), np.float32)
    volume[:, :, 24:72] = np.vectorize(POWERS.get)(cells)[..., None]
    volume[cells == "C", 72:80] = POWERS["below"]
    scan = {"frames_per_volume": len(volume)} | ({} if slow_axis == "down" else {"slow_axis": slow_axis})
    return volume, images(frame_pitch_um=1000 * CELL_MM, scan=scan, check_plausibility=False)


def is_the_target(power, to_mm):
    """Whether a rotation takes it there. `to_mm` takes an index of `power` to right-handed coordinates."""

    def middle_mm(name):
        indices = np.argwhere(np.abs(power - POWERS[name]) < 100)
        return np.mean([to_mm(indices.min(axis=0)), to_mm(indices.max(axis=0))], axis=0)

    found_mm = [middle_mm(name) - middle_mm("C") for name in FROM_CORNER_MM]
    rotation = np.linalg.solve(list(FROM_CORNER_MM.values()), found_mm)
    assert np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-3)
    return np.linalg.det(rotation) > 0


def shows_the_letter(pixels):
    """Of a map as it is drawn."""
    green = resampled(pixels[..., 1], (40, 40)).reshape(8, 5, 8, 5)
    return np.array_equal(np.median(green, axis=(1, 3)) > 100, IS_LETTER)
