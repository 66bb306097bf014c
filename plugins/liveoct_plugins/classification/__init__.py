"""Tissue classes, live: from A-lines, from patches, and by anyone's ONNX network.

Training must compute as the stages do, and uses only what is named here.
"""

from liveoct_plugins.classification.brain import LEAST_MARGINS, inputs_and_traits, resized
from liveoct_plugins.classification.signature import signature_errors
from liveoct_plugins.classification.templates import Matcher, Technique, Templates

__all__ = ["LEAST_MARGINS", "Matcher", "Technique", "Templates", "inputs_and_traits", "resized", "signature_errors"]
