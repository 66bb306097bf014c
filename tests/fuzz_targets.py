"""Every parser, with a valid input and a way to damage it. The tests and tools/fuzz.py share this.

Each must give a result or one of its own errors, whatever it is given.
"""

import io
import logging
import random
import re
import shutil
import warnings
import zipfile
from collections.abc import Callable
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
from PIL import Image
from pydicom.uid import RLELossless
from scipy.io import savemat

import lab_files
import liveoct
from liveoct import LiveOCTError
from liveoct.ipc import wire
from liveoct.sources.selection import parse_ranges
from liveoct.sources.tables import read_table
from liveoct_plugins.classification.card import Card
from liveoct_plugins.models.model import DEMO_FOLDER, Model
from liveoct_plugins.training.labels import read_labels

INPUT = "input"
"""The name of a target's file or folder, in a folder of its own."""
MAX_FRAMES = 50
COUNTS = lab_files.fringes(8, frames=2, lines=8, samples=32)[0].astype(np.uint16)
IMAGE = lab_files.tissue(8, depths=24, lines=16)
WORDS = [
    *b"inf -inf nan 0 -1 1e308 1e-320 0.5 2147483648 18446744073709551616 true [] {} '' , ; . \" # = \\ \0 \xff".split(
        b" "
    ),
    *(b"9" * 5000, b"9" * 400, b"[" * 3000, b"{a=" * 3000, b"\n", b"\t", b" ", b"", "\N{SUPERSCRIPT TWO}".encode()),
]
INTEGERS = [0, 1, 2, 3, 14, 15, 16, 127, 255, 2**15, 2**16 - 1, 2**24, 2**31 - 1, 2**31, 2**32 - 1]


class Target(NamedTuple):
    make: Callable[[Path], object]
    """Writes a valid input at that path. Files that it puts beside it are damaged too."""
    parse: Callable[[Path], object]
    errors: type[Exception] = LiveOCTError


def scan(system=None, name=INPUT):
    def parse(path):
        with liveoct.open(path.with_name(name), system) as feed:
            return list(islice(feed, MAX_FRAMES)), feed.has_index and list(islice(feed.events(feed.span[1]), 1))

    return parse


def text(content):
    return lambda path: path.write_text(content, encoding="utf-8")


def renamed(suffix, save):
    """For writers that choose by the suffix."""

    def make(path):
        save(path.with_suffix(suffix))
        path.with_suffix(suffix).rename(path)

    return make


def picture(mode, kind):
    return lambda path: Image.fromarray(IMAGE).convert(mode).save(path, kind)


def export(suffix):
    system = {"depth_pitch_um": 5, "line_pitch_um": 5, "frame_pitch_um": 5, "rolloff_w": 1}
    pipeline = liveoct.Pipeline() if suffix == ".mcap" else liveoct.Pipeline().with_stage("reconstruct")
    return renamed(suffix, lambda path: liveoct.process(COUNTS, pipeline, out=path, system=system))


def mat(is_compressed):
    variables = {"scan": {"data": IMAGE * (1 + 1j), "notes": np.array(["a", 1], object)}, "gain": 2.0}
    return lambda path: savemat(path, variables, appendmat=False, do_compression=is_compressed)


def ocity(path):
    sections = {
        "Instrument": {"BitDepth": 12, "BytesPerPixel": 2, "BinaryToElectronCountScaling": 50},
        "Image": {"SizePixel": {"SizeZ": 16, "SizeX": 8, "SizeY": 2}, "PixelSpacing": {"SizeZ": 0.003, "SizeX": 0.01}},
        "Acquisition": {"RefractiveIndex": 1, "SpeckleAveraging": {"SlowAxis": 1}},
    }
    entries = {f"Spectral{number}": lab_files.raw_entry(frame, frame[0]) for number, frame in enumerate(COUNTS)}
    lab_files.thorlabs(path, entries, {"Chirp": np.arange(32), "OffsetErrors": np.ones(32)}, **sections)


def srr(path):
    header = b"bpp=16\nsize1=32\nsize2=8\nsize3=2\nscanregions=2,2,8,\naporegions=2,0,2,\n"
    path.write_bytes(b"headersize=%d\n" % len(header) + header + COUNTS.tobytes())


def sd01raw(path):
    header = bytearray(b"SD01RAW".ljust(552, b"\0"))
    header[16:44] = np.array([1, 32, 16, 0, 0, 14, 0], "<i4").tobytes()
    header[64:76], header[84] = np.array([930, 100, 1], "<f4").tobytes(), 2
    header[100:108] = np.array([50, 0.003], "<f4").tobytes()
    path.write_bytes(header + COUNTS.tobytes() + np.tile(np.arange(32, dtype="<f4"), 2).tobytes())


def octproz(path):
    settings = {"resampling": True, "sinusoidal_scan_correction": True, "flip_bscans": True}
    lab_files.octproz(path, COUNTS, **settings, **{f"resampling_c{n}": c for n, c in enumerate((0, 31, 0, 0))})


def folder(path):
    path.mkdir()
    for name in ("y_-1.5.png", "y_0.png", "y_1.5.png"):
        Image.fromarray(IMAGE).save(path / name)


def folder_of_names(path):
    """Its input is the names of the files."""
    names = path.read_text(encoding="utf-8", errors="replace").splitlines()[:20]
    path.with_name("frames").mkdir()
    for name in names:
        with suppress(OSError, ValueError):  # no name that a file can have
            np.save(path.with_name("frames") / f"{name.replace('/', '')}.npy", COUNTS[0])
    return scan(name="frames")(path)


def assignments(path):
    lines = path.read_text(encoding="utf-8", errors="surrogateescape").splitlines()
    of_source, of_stages = liveoct.split_settings(liveoct.parse_assignments(lines))
    liveoct.Pipeline.load("attenuation").with_settings(of_stages)
    return list(liveoct.open(COUNTS, settings=of_source))


def labels(path):
    path.with_name("a.npy").touch()
    return read_labels(path)


def message(path):
    header = liveoct.Header(seq=3, line_flags=np.zeros(8, np.uint8))
    parts = wire.encode({"type": "frame", "header": header}, {"spectra": COUNTS[0, :1]})
    for number, part in enumerate(parts):
        path.with_name(f"part{number}").write_bytes(part)


SYSTEM = """version = 1
name = "bench"
bits = 12
band_nm = [800, 900]
dispersion_rad = [1.0, 0.5]
rolloff_db = [[0, 0], [1, -3]]
ignore_depths_px = [[2, 3]]
focus_mm = 0.5
line_pitch_um = 4.0
background = "frame-mean"
[scan]
pattern = "raster"
lines = 6
flyback_lines = 2
frames_per_volume = 2
width_mm = 1.0
"""
HEADERLESS = 'dtype = "<u2"\nsamples = 32\nlines = 8\nheader_bytes = 0\nframe_header_bytes = 0\n'
PIPELINE = """extends = "attenuation"
[stages.posterior]
settings = { width_um = 120 }
copies = 2
[stages.deep]
use = "en_face"
settings = { top_um = 300, bottom_um = 500 }
inputs = { values = "attenuation_mean" }
outputs = { en_face = "deep_map" }
"""
ASSIGNMENTS = "posterior.width_um=120\nsystem.band_nm=[800, 900]\nsystem.scan.repeats=2\nsource.axes=frame,line,sample"
LABELS = 'file,subject,label,first frame,last frame\na.npy,"one",tumour,0,1\na.npy,one,normal,2,3\n'
CARD = 'classes = ["a", "b"]\nsize_px = [20, 10]\nscaling = "db"\naxes = "NHWC"\nclip = [0, 1]\nmean = 0.5\n'
IMAGEJ = {"imagej": True, "resolution": (0.1, 0.2), "metadata": {"axes": "TZYX", "unit": "um", "spacing": 2}}
MYOCT_AXES = {name: {"values": [0, 2], "units": "microns"} for name in "xyz"}
IN_DB = lab_files.IN_DB


def headerless(path):
    COUNTS.tofile(path.with_name("frames"))
    return scan(path, "frames")(path)


TARGETS = {
    "npy": Target(renamed(".npy", lambda path: np.save(path, COUNTS)), scan()),
    "npz": Target(renamed(".npz", lambda path: np.savez_compressed(path, raw=COUNTS, nm=np.ones(32))), scan()),
    "mat": Target(mat(is_compressed=False), scan({"samples": 24})),
    "mat-compressed": Target(mat(is_compressed=True), scan({"samples": 24})),
    "mat-unfinished": Target(lambda path: lab_files.vortex_mat(path, COUNTS[None, ..., None], 0), scan()),
    "mat-7.3": Target(lambda path: lab_files.mat73(path, scan={"data": [COUNTS.T]}), scan({"samples": 32})),
    "hdf5": Target(lambda path: lab_files.vortex_hdf5(path, COUNTS[None, ..., None]), scan()),
    "tiff": Target(lambda path: tifffile.imwrite(path, COUNTS, compression="lzw"), scan()),
    "tiff-imagej": Target(lambda path: tifffile.imwrite(path, np.tile(IMAGE, (2, 2, 1, 1)), **IMAGEJ), scan(IN_DB)),
    "tiff-palette": Target(picture("P", "TIFF"), scan()),
    "tiff-myoct": Target(lambda path: lab_files.myoct(path, IMAGE[None] / 4, **MYOCT_AXES), scan()),
    "png": Target(picture("RGBA", "PNG"), scan()),
    "jpeg": Target(picture("RGB", "JPEG"), scan()),
    "bmp": Target(picture("P", "BMP"), scan()),
    "dicom": Target(lambda path: lab_files.dicom(path, IMAGE, PixelSpacing=[0.01, 0.01], RescaleSlope=2), scan()),
    "dicom-rle": Target(lambda path: lab_files.dicom(path, np.array([IMAGE] * 2), syntax=RLELossless), scan()),
    "text": Target(lambda path: np.savetxt(path, IMAGE / 4, "%.2f", ";", header="a title"), scan({"content": "db"})),
    "oct": Target(ocity, scan()),
    "srr": Target(srr, scan()),
    "sd01raw": Target(sd01raw, scan()),
    "octproz": Target(octproz, scan(name=f"{INPUT}_raw.raw")),
    "headerless": Target(text(HEADERLESS), headerless),
    "folder": Target(folder, scan()),
    "folder-names": Target(text("y_-1.5\ny_0\ny_1.25\ny_2.5\n"), folder_of_names),
    **{f"own-{suffix}": Target(export(f".{suffix}"), scan()) for suffix in ("npz", "h5", "dcm", "tif")},
    "recording": Target(export(".mcap"), scan()),
    "table-text": Target(text('pixel;nm\n0;"835,25"\n1;836,5 # checked\n2;837\n'), read_table),
    "table-npy": Target(renamed(".npy", lambda path: np.save(path, np.arange(8.0))), read_table),
    "table-mat": Target(lambda path: savemat(path, {"nm": np.arange(8.0)}, appendmat=False), read_table),
    "system": Target(text(SYSTEM), lambda path: list(islice(liveoct.open(COUNTS, path), MAX_FRAMES))),
    "pipeline": Target(text(PIPELINE), liveoct.Pipeline.load),
    "assignments": Target(text(ASSIGNMENTS), assignments),
    "ranges": Target(text("7,10-20,100-"), lambda path: parse_ranges([path.read_text("utf-8", "surrogateescape")])),
    "labels": Target(text(LABELS), labels),
    "card": Target(text(CARD), Card.load),
    "model": Target(lambda path: shutil.copy(DEMO_FOLDER / "breast-swept-1310.model", path), Model.load),
    "wire": Target(
        message,
        lambda path: wire.decode([part.read_bytes() for part in sorted(path.parent.glob("part*"))]),
        wire.MessageError,
    ),
}


def valid_files(name, scratch):
    """A target's files by their paths in its folder. They are parsed once, which must give no error."""
    scratch.mkdir(parents=True)
    TARGETS[name].make(scratch / INPUT)
    files = {path.relative_to(scratch): path.read_bytes() for path in sorted(scratch.rglob("*")) if path.is_file()}
    with quietly():
        TARGETS[name].parse(scratch / INPUT)
    return files


def write_damaged(files, case, scratch):
    """`case` is any text. The same one gives the same damage."""
    chance = random.Random(case)
    victim = chance.choice(list(files))
    shutil.rmtree(scratch, ignore_errors=True)
    for path, content in files.items():
        (scratch / path).parent.mkdir(parents=True, exist_ok=True)
        (scratch / path).write_bytes(damaged(content, chance) if path == victim else content)


def parse(name, scratch):
    """Any exception that comes out of this is a fault."""
    target = TARGETS[name]
    try:
        with quietly():
            target.parse(scratch / INPUT)
    except target.errors as error:
        if isinstance(error.__cause__, MemoryError):
            raise


@contextmanager
def quietly():
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def damaged(content, chance):
    if content.startswith(b"PK\3\4") and chance.random() < 0.7:
        return with_damaged_member(content, chance)
    is_text = content.isascii() and b"\0" not in content
    ways = (
        [new_word] * 4 + [moved_piece, new_byte] if is_text else [new_byte, new_integer] * 3 + [new_word, moved_piece]
    )
    content = bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 5])):
        if content:
            chance.choice(ways)(content, chance)
    return bytes(content[: chance.randrange(len(content) + 1)] if chance.random() < 0.1 else content)


def with_damaged_member(content, chance):
    """A zip's checksums would stop most damage before it reaches what is inside."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(result, "w") as target:
        victim = chance.choice([source.infolist()[0], chance.choice(source.infolist())])
        for info in source.infolist():
            member = source.read(info)
            target.writestr(info.filename, damaged(member, chance) if info is victim else member, info.compress_type)
    return result.getvalue()


def place_in(content, chance):
    """Headers stand at either end."""
    distance = chance.randrange(min(len(content), chance.choice([256, 1024, len(content)])))
    return distance if chance.random() < 0.8 else len(content) - 1 - distance


def new_byte(content, chance):
    content[place_in(content, chance)] = chance.randrange(256)


def new_integer(content, chance):
    size, start = chance.choice([2, 4]), place_in(content, chance) // 2 * 2
    value = chance.choice(INTEGERS) % 256**size
    content[start : start + size] = value.to_bytes(size, chance.choice(["little", "little", "big"]))


def new_word(content, chance):
    """In a binary file it keeps its length, so that all else stays in place."""
    pattern = chance.choice([rb"\d[\d.]*", rb"\d[\d.]*", rb'"[^"\n]*"|\w+', rb"[^\w\s]"])
    if spans := [match.span() for match in re.finditer(pattern, bytes(content))]:
        (start, end), word = chance.choice(spans), chance.choice(WORDS)
        content[start:end] = word.ljust(end - start)[: end - start] if b"\0\0" in content else word


def moved_piece(content, chance):
    source, target, length = place_in(content, chance), place_in(content, chance), chance.randrange(1, 64)
    content[target : target + chance.choice([0, length])] = content[source : source + chance.choice([0, length])]
