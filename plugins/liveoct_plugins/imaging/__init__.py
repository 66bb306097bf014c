"""What stages and displays all know of an image: its geometry, optics, noise floor, columns and line states."""
