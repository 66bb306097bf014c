"""From spectra to intensity.

Spectroscopy and calibration begin with the same steps, and use only what is named here.
"""

from liveoct_plugins.reconstruction.background import smoothing_basis
from liveoct_plugins.reconstruction.resampling import Resampling
from liveoct_plugins.reconstruction.stage import Reconstruct
from liveoct_plugins.reconstruction.transform import Transform

__all__ = ["Reconstruct", "Resampling", "Transform", "smoothing_basis"]
