"""The noise floor, the surface, and maps that follow it."""
