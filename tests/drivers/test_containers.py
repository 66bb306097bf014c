"""Structs, complex values, `.npz`, delimited text, arrays in memory, and files made to do harm."""

import struct
import zipfile
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

import liveoct
from lab_files import IN_DB, counts_in, description_of, dicom, fringes, mat73, raw_entry, thorlabs, tissue
from liveoct import InputError
from support import write

COUNTS = fringes(40, frames=6)[0].astype(np.uint16)
IMAGE = tissue()
FIELD = 10 ** (IMAGE / 80) * np.exp(2j * np.pi * np.random.default_rng(0).random(IMAGE.shape))


def mat5(path, compress=False, **variables):
    def as_saved(value):
        if isinstance(value, list):
            cells = np.empty(len(value), object)
            cells[:] = value
            return cells
        return {key: as_saved(own) for key, own in value.items()} if isinstance(value, dict) else value

    savemat(path, as_saved(variables), appendmat=False, do_compression=compress)


def compressed(path, **variables):
    mat5(path, compress=True, **variables)


@pytest.mark.parametrize("save", [mat5, compressed, mat73])
def test_arrays_in_structs_and_cells(save):
    nm = np.linspace(800, 900, 256)
    save("a", scan={"gain": np.ones(1), "raw": {"data": COUNTS.T}, "nm": nm})
    with liveoct.open("a", {"wavelengths_nm": "a:scan.nm"}) as feed:
        assert_array_equal(feed[:], COUNTS)
        assert_array_equal(feed.description.system.wavelengths_nm, nm)
    save("b", scan={"data": COUNTS.T, "others": [COUNTS[0].T, COUNTS[1:3].T]})
    with pytest.raises(
        InputError, match=r"source\.variable=NAME from 'scan\.data' \(256, 20, 6\), 'scan\.others\{1\}'"
    ):
        liveoct.open("b")
    for name, expected in (("scan.data", COUNTS), ("scan/data", COUNTS), ("scan.others{2}", COUNTS[1:3])):
        with liveoct.open("b", settings={"source.variable": name}) as feed:
            assert_array_equal(feed[:], expected)


def test_an_array_of_structs():
    savemat("a.mat", {"scans": np.array([(frame.T,) for frame in COUNTS], [("data", object)])})
    with liveoct.open("a.mat", settings={"source.variable": "scans(3).data"}) as feed:
        assert_array_equal(feed[0], COUNTS[2])


def plain_hdf5(path, img):
    with h5py.File(path, "w") as file:
        file["img"] = img


def npz(path, img):
    np.savez(path, img=img)
    Path(f"{path}.npz").rename(path)


def npy(path, img):
    np.save(path, img.T)
    Path(f"{path}.npy").rename(path)


@pytest.mark.parametrize("save", [mat5, compressed, mat73, plain_hdf5, npz, npy, None])
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_values_are_the_field(save, dtype):
    if save:
        save("a", img=FIELD.astype(dtype))
    with liveoct.open("a" if save else FIELD.T.astype(dtype)) as feed:
        (frame,) = feed
        assert feed.description.dtype == dtype
    assert_allclose(frame["field"], FIELD.T, rtol=1e-5)
    assert_allclose(frame["intensity"], 10 ** (IMAGE.T / 40), rtol=1e-4)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
def test_npz_in_any_order_and_never_a_pickle(save, order):
    class Harmful:
        def __reduce__(self):
            return Path.touch, (Path("unpickled"),)

    save("a.npz", raw=COUNTS.astype(">u2", order=order), notes=np.array([Harmful()]), nm=np.linspace(800, 900, 256))
    with liveoct.open("a.npz", {"wavelengths_nm": "a.npz:nm"}) as feed:
        assert_array_equal(feed[:], COUNTS)
        assert_array_equal(feed[2], COUNTS[2])
    with pytest.raises(InputError, match="has no array 'notes'"):
        liveoct.open("a.npz", settings={"source.variable": "notes"})
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("axes", [(0, 2, 1), (0, 1, 2), (1, 2, 0)])
def test_an_image_shows_which_axis_is_depth(axes):
    stack = np.array([tissue(20 + number % 3, seed=number) for number in range(20)])
    np.savez("a.npz", stack.transpose(axes).copy())
    assert_array_equal(counts_in("a.npz"), stack)


DB = np.round(IMAGE / 4 - 20.07, 2)


def rows(separator, cell="{}", decimal="."):
    return [separator.join(cell.format(value).replace(".", decimal) for value in row) for row in DB]


@pytest.mark.parametrize(
    "lines",
    [
        rows(","),
        rows(", ", "{:.4e}"),
        rows("\t"),
        rows(" ", "{:9.2f}"),
        rows("|"),
        rows(";", decimal=","),
        rows("\t", decimal=","),
        rows(",", '"{}"', ","),
        ["\ufeffB-scan 3 of 12 May", "", *(f"{row};\r\n" for row in rows(";")), ";;;", "# the end"],
        ["," + ",".join(map(str, range(32))), *(f"{n},{row}" for n, row in enumerate(rows(",")))],
        [",".join(map(str, range(32))), *rows(",")],
        ["mm," + ",".join(f"x{n}" for n in range(32)), *(f"{n / 200},{row}" for n, row in enumerate(rows(",")))],
        ["depth," + ",".join(map(str, range(32))), *(f"{n},{row}" for n, row in enumerate(rows(",")))],
        [",".join(map(str, line)) for line in DB.T],
        [",depth," + ",".join(map(str, range(32))), *(f"{n},{n / 200},{row}" for n, row in enumerate(rows(",")))],
        [f"{n},{row},{n / 200}" for n, row in enumerate(rows(","))],
        [*rows(",")[:40], "", *rows(",")[40:]],
        [f"{row}\n" for row in rows(",")],
    ],
    ids=range(18),
)
def test_delimited_text_reads_the_same_however_it_was_saved(lines):
    assert_allclose(counts_in(write("a.dat", "\n".join(lines)), {"content": "db"}), [DB], atol=0.011)


def test_equal_blocks_of_text_are_frames_but_two_may_be_one(caplog):
    block, system = "\n".join(f"{n},{row}" for n, row in enumerate(rows(","))), {"content": "db"}
    assert_allclose(counts_in(write("a.csv", "\n\n".join([block] * 3)), system), [DB] * 3, atol=0.011)
    write("b.csv", "\n".join([*rows(","), "", *rows(",")]))
    with pytest.raises(InputError, match=r"source\.axes=frame,sample,line or sample,line"):
        liveoct.open("b.csv", system)
    assert_allclose(counts_in("b.csv", system, axes="frame,sample,line"), [DB] * 2, atol=0.011)
    assert_allclose(counts_in("b.csv", system, axes="sample,line"), [np.vstack([DB] * 2)], atol=0.011)
    assert "2 blocks are joined" in caplog.text


def test_each_whole_pass_notices_damage_within_an_uncompressed_npz():
    np.savez("a.npz", raw=COUNTS)
    np.savez("b.npz", background=COUNTS[0])
    for path in (Path("a.npz"), Path("b.npz")):
        content = path.read_bytes()
        path.write_bytes(content[:-2000] + bytes(100) + content[-1900:])
    with liveoct.open("a.npz", {"check_plausibility": False}) as feed:
        for _ in range(2):
            with pytest.raises(InputError, match="Bad CRC-32"):
                list(feed)
    with pytest.raises(InputError, match="Bad CRC-32"):
        liveoct.open(COUNTS, {"background": "b.npz"})


def test_a_dtype_that_the_file_contradicts_is_told(caplog):
    np.save("a.npy", COUNTS)
    assert description_of("a.npy", {"dtype": "uint16"}).dtype == "uint16" and "dtype" not in caplog.text
    assert description_of("a.npy", {"dtype": "int16"}).dtype == "uint16" and "dtype = int16 is not used" in caplog.text


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_spectra_as_text_may_be_rows_or_columns(turn):
    np.savetxt("a.txt", turn(COUNTS[0]), "%d")
    assert_array_equal(liveoct.open("a.txt")[0], COUNTS[0])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3\n4,,6\n7,,9", "line 2: '' is not a number"),
        ("1;2;3\n4;#DIV/0!;6", "line 2: '#DIV/0!'"),
        ("987\t1,234\t950\n1,020\t999\t1,100", "'1,234' may be 1234 or 1.234"),
        ("987;1.234;950\n1.020;999;1.100", "'1.234' may be 1234 or 1.234"),
        ("1 987\t1 234\n1 020\t1 100", "'1 987' is not a number"),
        ("1.234,5;2\n3;4", "'1.234,5' is not a number"),
    ],
)
def test_text_that_could_be_misread_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        liveoct.open(write("a.csv", text))


@pytest.mark.parametrize("counts", [np.full_like(IMAGE, ord("2")), np.maximum(IMAGE, 28)])
def test_samples_that_happen_to_be_letters_are_no_text(counts):
    counts.T.tofile("a.dat")
    assert_array_equal(counts_in("a.dat", IN_DB | {"dtype": "uint8", "samples": 96}), [counts])


def test_an_array_in_memory_takes_axes_and_channel_and_no_other_key():
    two = np.stack([COUNTS * 0, COUNTS]).reshape(2, 2, 3, 20, 256).transpose(4, 0, 1, 2, 3)
    settings = {"source.axes": "sample,channel,volume,frame,line"}
    feed = liveoct.open(two, settings=settings | {"source.channel": 1})
    assert_array_equal(feed[:], COUNTS)
    assert [frame.header.place[:2] for frame in feed] == list(np.ndindex(2, 3))
    assert_array_equal([frame["channel_1"] for frame in liveoct.open(two, settings=settings)], COUNTS)
    with pytest.raises(InputError, match="unknown key 'variable'"):
        liveoct.open(COUNTS, settings={"source.variable": "a"})


def test_the_keys_of_a_file_with_no_header_are_refused_for_one_that_has_its_own():
    np.save("a.npy", COUNTS)
    with pytest.raises(InputError, match="packing can't apply"):
        liveoct.open("a.npy", {"packing": "Mono12p"})


def test_a_source_that_is_already_made_takes_no_settings():
    made = liveoct.open("simulator").source
    with pytest.raises(InputError, match=r"source\.lines.*already made"):
        liveoct.open(made, settings={"source.lines": 64})


def test_a_system_may_be_a_dict():
    assert description_of(COUNTS, {"Depth_pitch_um": 5, "scan": {"repeats": 2}}).depth_pitch_mm == 0.005
    with pytest.raises(InputError, match="unknown key 'pitch'"):
        liveoct.open(COUNTS, {"pitch": 5})
    with pytest.raises(InputError, match="a dict of its keys"):
        liveoct.open(COUNTS, [1])


HUGE = "9" * 5000


def oct_file(old=b"", new=b"", **sections):
    folder = thorlabs("a", {"Spectral0": raw_entry(COUNTS[0])}, zipped=False, **sections)
    (folder / "Header.xml").write_bytes((folder / "Header.xml").read_bytes().replace(old, new, 1))


def nested_groups():
    with h5py.File("a", "w") as file:
        group = file
        for _ in range(3000):
            group = group.create_group("g")


def nested_structs():
    content = struct.pack("<2I", 14, 0)
    for _ in range(3000):
        head = struct.pack("<8II4s2I2I8s", 6, 8, 2, 0, 5, 8, 1, 1, 1 << 16 | 1, b"s", 4 << 16 | 5, 8, 1, 8, b"f")
        content = struct.pack("<2I", 14, len(head + content)) + head + content
    Path("a").write_bytes(b"MATLAB 5.0".ljust(124) + b"\0\1IM" + content)


def npy_header(shape):
    header = f"{{'descr': '<u2', 'fortran_order': False, 'shape': {shape}}}"
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode()


def zipped(name, content, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile("a", "w", method) as archive:
        archive.writestr(name, content)


def png_bomb():
    header = b"IHDR" + struct.pack(">2I5B", 60_000, 60_000, 8, 0, 0, 0, 0)
    chunks = (struct.pack(">I", len(own) - 4) + own + struct.pack(">I", zlib.crc32(own)) for own in (header, b"IDAT"))
    Path("a").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))


def never_written():
    with h5py.File("a", "w") as file:
        file.create_dataset("data", (10**9, 16, 16), "u1")


def tiff_with_a_huge_tile():
    tifffile.imwrite("a", IMAGE, tile=(16, 16), compression="zlib")
    with tifffile.TiffFile("a", mode="r+") as file:
        for tag in ("TileWidth", "TileLength"):
            file.pages.first.tags[tag].overwrite(60_000)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: oct_file(Instrument={"BitDepth": "inf"}), "Instrument/BitDepth in its header is 'inf'"),
        (lambda: oct_file(Image={"SizePixel": {"SizeY": HUGE}}), "SizePixel/SizeY in its header is '999"),
        (lambda: oct_file(b"?>", b' encoding="bogus"?>'), "unknown encoding: bogus"),
        (lambda: oct_file(b"SizeZ='", f"SizeZ='{HUGE}".encode()), "5003 digits"),
        (lambda: write("a", f"headersize=5007\nsize1={HUGE}\n"), "header that can't be read"),
        (lambda: Path("a").write_bytes(npy_header(f"({HUGE}, 16)")), "in its header"),
        (nested_groups, "nested over 64 deep"),
        (nested_structs, "nested over 64 deep"),
        (png_bomb, "limit of 64 million"),
        (lambda: dicom("a", IMAGE, Rows=60_000, Columns=60_000), "limit of 64 million"),
        (lambda: dicom("a", IMAGE, NumberOfFrames=10**9), "too short for its 1000000000 frames"),
        (lambda: zipped("a.npy", npy_header((60_000, 60_000))), "is cut within"),
        (lambda: zipped("a.npy", npy_header((1, 16)) + bytes(32), zipfile.ZIP_BZIP2), "save it with np.savez"),
        (lambda: zipped("Header.xml", bytes(32_000_001)), "over the limit of 32 MB"),
        (never_written, "has no whole frame"),
        (tiff_with_a_huge_tile, "tiles or channels over the limit"),
        (lambda: write("a", "1\n" * 1_000_001), "over 1,000,000 rows"),
    ],
)
def test_a_harmful_file_gives_one_error_that_names_the_cause(make, cause):
    make()
    with pytest.raises(InputError, match=cause):
        liveoct.info("a")


def test_a_name_too_long_for_the_system_is_no_file():
    for source, system in ((f"{HUGE}.npy", None), (COUNTS, {"background": HUGE})):
        with pytest.raises(InputError, match="check the path"):
            liveoct.open(source, system)
