"""Changing a run while it goes on: from Python, from `liveoct ctl`, and when a file is saved."""
