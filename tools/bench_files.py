"""Time, memory and open files of each reader, each writer and `info`, on a job and on one ten times as long."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import tifffile
import tomli_w
from scipy.io import savemat

import liveoct

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import lab_files

LINES, NARROW_LINES, SAMPLES = 128, 32, 1024
WRITERS = (".npz", ".h5", ".ome.tif", ".ome.zarr", ".nrrd", ".dcm", ".csv", ".mp4", ".png", ".mcap")
SYSTEM = {"samples": SAMPLES, "lines": LINES, "dtype": "uint16", "line_pitch_um": 4, "depth_pitch_um": 4}
# In a process of its own, after a first go that loads everything. Linux keeps the most that it has held.
MEASURE = f"""
import re, sys, time, liveoct
source, system = sys.argv[1], liveoct.System(**{SYSTEM})
for frames in (2, None):
    start_s = time.perf_counter()
    with liveoct.open(source, system) as feed:
        all(number != frames for number, _ in enumerate(feed))
print(time.perf_counter() - start_s, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def in_folder(path, frames):
    path.mkdir()
    for number, frame in enumerate(frames):
        tifffile.imwrite(path / f"{number}.tif", frame)


def in_hdf5(path, frames):
    with h5py.File(path, "w") as file:
        file["spectra"] = frames


def in_srr(path, frames):
    header = f"bpp=16\nsize1={SAMPLES}\nsize2={LINES}\nsize3={len(frames)}\nscanregions=2,0,{LINES},\naporegions=0,\n"
    path.write_bytes(f"headersize={len(header)}\n{header}".encode() + frames.tobytes())


def as_vortex(frames):
    return frames.reshape(-1, 10, LINES, SAMPLES, 1)


READERS = {
    "scan.npy": np.save,
    "vortex.npy": lambda path, frames: lab_files.vortex_npy(path, as_vortex(frames)),
    "vortex.h5": lambda path, frames: lab_files.vortex_hdf5(path, as_vortex(frames)),
    "scan.h5": in_hdf5,
    "v5.mat": lambda path, frames: savemat(path, {"raw": frames.T}),
    "compressed.mat": lambda path, frames: savemat(path, {"raw": frames.T}, do_compression=True),
    "v73.mat": lambda path, frames: lab_files.mat73(path, raw=frames.T),
    "scan.tif": lambda path, frames: tifffile.imwrite(path, frames, photometric="minisblack"),
    "folder": in_folder,
    "scan.oct": lambda path, frames: lab_files.thorlabs(
        path, {f"Spectral{number}": lab_files.raw_entry(frame, frame[0]) for number, frame in enumerate(frames)}
    ),
    "scan.srr": in_srr,
    "octproz_raw.raw": lambda path, frames: lab_files.octproz(path.with_name("octproz"), frames),
    "scan.bin": lambda path, frames: frames.tofile(path),
    "scan.mcap": lambda path, frames: liveoct.process(frames, liveoct.Pipeline(), out=path),
}


def measured(source):
    ran = subprocess.run([sys.executable, "-c", MEASURE, source], stdout=subprocess.PIPE, text=True, check=True)
    seconds, kilobytes = map(float, ran.stdout.split())
    return seconds, kilobytes / 1000


def of_command(*arguments):
    """Seconds, peak resident MB and the most open files of the real command, its start included."""
    start_s, peak_kb, files = time.perf_counter(), 0, 0
    with subprocess.Popen(
        [sys.executable, "-m", "liveoct", *map(str, arguments)], stdout=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            with suppress(OSError, TypeError):  # it has just ended
                peak_kb = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
                files = max(files, len(os.listdir(f"/proc/{process.pid}/fd")))  # noqa: PTH208
            time.sleep(0.005)
    if process.returncode:
        raise SystemExit(f"liveoct {arguments[0]} has failed")
    return time.perf_counter() - start_s, peak_kb / 1000, files


def volume(lines=LINES):
    return liveoct.open("simulator", settings={"source.lines": lines, "source.bscans": 10})[:]


def readers(folder, count):
    scan = np.tile(volume(), (count // 10, 1, 1))
    for file, make in READERS.items():
        make(folder / file, scan)
        yield f"read {file}", (*measured(folder / file), 0)


def writers(folder, count):
    """Of narrow frames, so that what grows with their number shows."""
    np.save(folder / "scan.npy", np.tile(volume(NARROW_LINES), (count // 10, 1, 1)))
    keys = SYSTEM | {"lines": NARROW_LINES, "frame_pitch_um": 4, "scan": {"frames_per_volume": 10}}
    keys["background"] = "frame-mean"
    (folder / "system.toml").write_text(tomli_w.dumps(keys))
    given = (folder / "scan.npy", "--pipeline", "attenuation", "--system", folder / "system.toml")
    for suffix in WRITERS:
        (folder / "out").mkdir()
        yield f"write {suffix}", of_command("process", *given, "--out", folder / f"out/a{suffix}")
        shutil.rmtree(folder / "out")


def cases(folder, count):
    """Each frame brings its own reference spectrum and flags, as a Thorlabs scanner's do."""
    feed = liveoct.open("simulator", settings={"source.bscans": 2})
    frames = list(feed)
    own = {"reference": frames[0]["spectra"][0].astype(np.float32), "line_flags": np.zeros(512, np.uint8)}
    for number in range(1, count + 1):
        writer = liveoct.RecordingWriter(folder / f"{number:04d}.mcap")
        writer.describe(feed.description)
        for frame in frames:
            writer.write(liveoct.Frame(frame.header._replace(**own), frame.arrays))
        writer.close()
    yield "info on a case", of_command("info", folder)


def compare(job, count, unit):
    results = {}
    for own in (count, 10 * count):
        with tempfile.TemporaryDirectory() as folder:
            for name, figures in job(Path(folder), own):
                results.setdefault(name, []).append(figures)
    print(f"\n{'':<22}{f'{count} {unit}':>16}{f'{10 * count} {unit}':>18}      ratios  open files")
    for name, ((short_s, short_mb, short_files), (long_s, long_mb, long_files)) in results.items():
        ratios = f"{long_s / short_s:6.1f}{long_mb / short_mb:6.2f}"
        files = f"{short_files:6}{long_files:6}" if short_files else ""
        print(
            f"{name:<22}{short_s:6.3f} s{short_mb:5.0f} MB{long_s:8.3f} s{long_mb:5.0f} MB{ratios}{files}", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=60, help="of the shorter file to read; a multiple of 10")
    parser.add_argument("--written", type=int, default=500, help="frames of the shorter export; a multiple of 10")
    parser.add_argument("--files", type=int, default=30, help="of the smaller case")
    parser.add_argument("--only", choices=("readers", "writers", "cases"))
    options = parser.parse_args()
    if options.only in (None, "readers"):
        compare(readers, options.frames, "frames")
    if options.only in (None, "writers"):
        liveoct.process("simulator", "attenuation", frames=1)  # so that no measurement has to compile
        compare(writers, options.written, "frames")
    if options.only in (None, "cases"):
        compare(cases, options.files, "files")


if __name__ == "__main__":
    main()
