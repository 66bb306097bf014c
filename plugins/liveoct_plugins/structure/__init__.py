"""The surface, and maps that follow it.

Calibration reads its phantoms in the slab of the stage that is named here.
"""

from liveoct_plugins.structure.en_face import EnFace

__all__ = ["EnFace"]
