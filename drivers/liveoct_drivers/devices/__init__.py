"""Cameras, digitisers and galvos. None has met real hardware: docs/scanner.md says what each was tested against."""
