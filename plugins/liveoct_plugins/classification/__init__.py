"""Tissue classes, live: from A-lines, from patches, and by anyone's ONNX network."""
