"""The one budget of processor cores. Kernels are single-threaded: copies of a worker spend it."""

import os

import psutil

from liveoct.model.errors import InputError

SINGLE_THREADED_LIBRARIES = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)


def thread_budget() -> int:
    """How many threads to compute on: `LIVEOCT_THREADS`, else the cores that this process may use."""
    if text := os.environ.get("LIVEOCT_THREADS"):
        if not text.isdigit() or not 1 <= int(text) <= 256:
            raise InputError(f"LIVEOCT_THREADS is '{text}'; give a number of cores from 1 to 256")
        return int(text)
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1
