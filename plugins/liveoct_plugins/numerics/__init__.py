"""Helpers for Numba kernels: how they are compiled, vectors of sixteen, and the FFT."""
