"""A slab: the pixels between two depths below the surface."""

import numpy as np

from liveoct_plugins.numerics.kernel import NAN, brief_kernel, f32


@brief_kernel
def slab_mean(values: np.ndarray, surface: np.ndarray, top_px: int, bottom_px: int) -> np.ndarray:
    """(line,): NaN where less than half of the slab has a value."""
    means = np.full(len(values), NAN)
    for line in range(len(values)):
        if not 0 <= surface[line] < values.shape[1]:
            continue
        edge = round(surface[line])
        slab = values[line, edge + top_px : edge + bottom_px]
        total = count = f32(0)
        for depth in range(len(slab)):
            known = abs(slab[depth]) < np.inf
            total += slab[depth] if known else f32(0)
            count += f32(known)
        if 2 * count >= bottom_px - top_px:
            means[line] = total / count
    return means
