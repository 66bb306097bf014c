"""Time and memory of each reader and each writer, on a recording and on one ten times as long."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import tifffile
from scipy.io import savemat

import liveoct

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import lab_files

LINES, SAMPLES = 128, 1024
WRITERS = (".npz", ".h5", ".ome.tif", ".ome.zarr", ".nrrd", ".dcm", ".csv", ".mp4", ".mcap")
SYSTEM = {"samples": SAMPLES, "lines": LINES, "dtype": "uint16", "line_pitch_um": 4, "depth_pitch_um": 4}
# In a process of its own, after a first go that loads everything. Linux keeps the most that it has held.
MEASURE = f"""
import re, sys, time, liveoct
source, out, system = sys.argv[1], sys.argv[2], liveoct.System(**{SYSTEM})
for frames in (2, None):
    start_s = time.perf_counter()
    if out:
        liveoct.process(source, "attenuation", system=system, out=out, frames=frames, force=True)
    else:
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


def measured(source, out=""):
    ran = subprocess.run([sys.executable, "-c", MEASURE, source, out], stdout=subprocess.PIPE, text=True, check=True)
    seconds, kilobytes = map(float, ran.stdout.split())
    return seconds, kilobytes / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=60, help="of the shorter one; a multiple of 10")
    frames, results = parser.parse_args().frames, {}
    volume = liveoct.open("simulator", settings={"source.lines": LINES, "source.bscans": 10})[:]
    for count in (frames, 10 * frames):
        with tempfile.TemporaryDirectory() as name:
            folder, scan = Path(name), np.tile(volume, (count // 10, 1, 1))
            for file, make in READERS.items():
                make(folder / file, scan)
                results.setdefault(f"read {file}", []).append(measured(folder / file))
            for suffix in WRITERS:
                (folder / "out").mkdir()
                results.setdefault(f"write {suffix}", []).append(
                    measured(folder / "scan.npy", folder / f"out/a{suffix}")
                )
                shutil.rmtree(folder / "out")
    print(f"{'':<22}{frames:>6} frames{10 * frames:>12} frames      ratios")
    for name, ((short_s, short_mb), (long_s, long_mb)) in results.items():
        ratios = f"{long_s / short_s:6.1f}{long_mb / short_mb:6.2f}"
        print(f"{name:<22}{short_s:6.3f} s{short_mb:5.0f} MB{long_s:8.3f} s{long_mb:5.0f} MB{ratios}")


if __name__ == "__main__":
    main()
