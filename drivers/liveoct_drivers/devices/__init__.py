"""Cameras, digitisers and galvos. None has met real hardware: docs/reference/drivers.md says how each was tested."""
