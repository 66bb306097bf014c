"""Frames, descriptions, systems and scan patterns: plain data, with no input or output."""
