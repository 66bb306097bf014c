"""The recording format, specified in docs/formats.md."""
