"""OpenIGTLink, for 3D Slicer and navigation systems."""
