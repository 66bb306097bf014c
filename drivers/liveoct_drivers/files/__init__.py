"""Sources that read files, a frame at a time."""
