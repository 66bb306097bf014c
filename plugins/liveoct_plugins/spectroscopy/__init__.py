"""Spectroscopic OCT: the spectrum of the light from each depth, and colours made of it."""
