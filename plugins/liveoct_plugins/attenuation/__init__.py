"""The attenuation coefficient and its posterior.

Calibration reads its phantoms with the stage that is named here.
"""

from liveoct_plugins.attenuation.stage import Attenuation

__all__ = ["Attenuation"]
