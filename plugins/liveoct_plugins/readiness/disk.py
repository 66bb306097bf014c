"""Whether the disk is fast enough for a recording, and has room for the case."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from liveoct_plugins.readiness.finding import Finding

WRITE_S = 1.5
SPEED_MARGIN = 1.3
_BLOCK_BYTES = 1 << 24


def speed_and_space(folder: Path, bytes_per_s: float, minutes: float) -> Iterator[Finding]:
    try:
        free_bytes = shutil.disk_usage(folder).free
        trial_bytes = min(free_bytes / 2, 4 * max(bytes_per_s, _BLOCK_BYTES))
        speed = _written_bytes_per_s(folder, trial_bytes)
    except OSError as error:
        remedy = "give a folder that you may write to, with --folder"
        yield Finding("disk", "FAILED", f"{folder}: {error.strerror}; {remedy}")
        return

    text = f"{speed / 1e6:,.0f} MB/s, and the scanner gives {bytes_per_s / 1e6:,.0f}"
    if speed >= SPEED_MARGIN * bytes_per_s:
        yield Finding("disk speed", "ok", text)
    else:
        yield Finding("disk speed", "FAILED", f"{text}; record to a faster disk")

    room_minutes = free_bytes / bytes_per_s / 60
    text = f"room for {room_minutes:,.0f} minutes"
    if room_minutes >= minutes:
        yield Finding("disk space", "ok", text)
    else:
        yield Finding("disk space", "FAILED", f"{text}, not {minutes:g}; make room, or record elsewhere")


def _written_bytes_per_s(folder: Path, most_bytes: float) -> float:
    block = os.urandom(_BLOCK_BYTES)  # which no disk can compress
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        start_s = time.perf_counter()
        while time.perf_counter() - start_s < WRITE_S and file.tell() < most_bytes:
            file.write(block)
            os.fsync(file.fileno())
        return file.tell() / (time.perf_counter() - start_s)
