"""What stands in for a result by group or by volume, in the frames for which its stage gives none.

It travels like an array, so that later stages can tell it from the absence that a failure leaves.
"""

from typing import Any

import numpy as np

from liveoct.model.frame import read_only

WITHHELD = read_only(np.zeros((0, 0, 0), bool))


def is_withheld(array: Any) -> bool:
    return bool(array.shape == WITHHELD.shape and array.dtype == WITHHELD.dtype)
