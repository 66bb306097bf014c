"""Folders as labs have them: their order, their strays, and each kind of file in them."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy.io import savemat

import liveoct
from lab_files import IN_DB, counts_in, description_of, fringes, tissue
from liveoct import InputError
from support import write

STACK = np.array([tissue(20 + number, seed=number) for number in range(12)])
COUNTS = fringes(40, frames=4)[0].astype(np.uint16)


def pictures(names, folder="d"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, image in zip(names, STACK, strict=False):
        Image.fromarray(image).save(f"{folder}/{name}.png")
    return STACK[: len(names)]


def hdf5(path, image):
    with h5py.File(path, "w") as file:
        file["scan"] = image


@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        ("PNG", lambda path, image: Image.fromarray(image).save(path)),
        ("bmp", lambda path, image: Image.fromarray(image).save(path)),
        ("npz", lambda path, image: np.savez_compressed(path, scan=image, pose=np.ones(6))),
        ("mat", lambda path, image: savemat(path, {"scan": {"data": image}}, do_compression=True)),
        ("h5", hdf5),
        ("txt", lambda path, image: np.savetxt(path, image, "%d")),
    ],
)
def test_a_folder_of_any_kind_among_its_strays(suffix, save):
    for name in ("Thumbs.db", ".DS_Store", f"._scan_9.{suffix}", "system.toml", "notes.txt", "LICENSE"):
        write(f"d/{name}", "no frame")
    write("d/wavelengths.txt", "800\n801\n802\n")
    Image.new("RGB", (9, 9), "red").save("d/photo.jpg")
    for number, image in zip((9, 10, 11), STACK, strict=False):
        save(f"d/scan_{number}.{suffix}", image)
        Image.fromarray(image > 99).save(f"d/scan_{number}_mask.png")
    assert_array_equal(counts_in("d"), STACK[:3])
    assert description_of("d").system.scan.frames_per_volume == 3
    Path(f"d/scan_12.{suffix}").write_bytes(b"")
    with pytest.raises(InputError, match=r"scan_12\."):
        counts_in("d")


@pytest.mark.parametrize(
    "names",
    [
        [f"снимок-{number}" for number in range(1, 13)],
        [f"scan (a)-{number}" for number in range(1, 13)],
        [f"2026-01-02-{number}" for number in range(1, 13)],
        [f"scan1.{number}" for number in range(1, 13)],
        [f"scan.{number}" for number in range(1, 13)],
        [f"1.2.840.{number}" for number in range(1, 13)],
        ["v1.8", "v1.9", "v1.10", "v2.1", "v2.2"],
        ["-10", "-2", "-1", "0", "1"],
        ["y-2", "y-1", "y0", "y+1", "y+2"],
        ["y_-3", "y_-2", "y_-1"],
        ["z=-0.5mm", "z=-0.25mm", "z=0.0mm", "z=0.25mm", "z=0.5mm"],
        ["0.05", "0.1", "0.15", "0.2"],
        ["0.25", "0.5", "0.75", "1.0"],
        ["Scan2", "scan3", "SCAN10"],
        ["20260102120000123456", "20260102120000123457", "20260102120000123458"],
        ["1" + "0" * 200, "2" + "0" * 200, "1" + "0" * 201],
    ],
    ids=lambda names: names[0][:20],
)
def test_names_give_the_order_that_a_person_means(names):
    expected = pictures(names)
    assert_array_equal(counts_in("d"), expected)


def test_an_order_that_the_names_leave_open_is_asked_for():
    expected = pictures(["a1.8", "a1.9", "a1.11", "a1.12"])
    with pytest.raises(InputError, match=r"source\.dot=decimal or separator"):
        liveoct.open("d")
    assert_array_equal(counts_in("d", dot="separator"), expected)
    assert_array_equal(counts_in("d", dot="decimal"), expected[[2, 3, 0, 1]])
    pictures(["1", "01", "2"], "e")
    with pytest.raises(InputError, match="whose order their names don't tell"):
        liveoct.open("e")


def test_a_slice_of_another_kind_does_not_go_missing():
    pictures(["a1", "a2", "a4"])
    np.savez("d/a3.npz", STACK[0])
    with pytest.raises(InputError, match=r"a3\.npz.*source\.files"):
        liveoct.open("d")


def test_images_of_different_sizes_are_filled_up_and_make_no_volume(caplog):
    pictures(["a1"])
    Image.fromarray(STACK[1, :80, :20]).save("d/a2.png")
    expected = STACK[:2].astype(float)
    expected[1, 80:] = expected[1, :, 20:] = np.nan
    assert_array_equal(counts_in("d"), expected)
    assert description_of("d").system.scan.frames_per_volume == 1 and "differ in size" in caplog.text


def test_folders_of_equal_length_in_a_folder_are_its_volumes():
    for name in ("day10", "day9", "masks"):
        expected = pictures(["1", "2", "3"], f"d/{name}")
    assert_array_equal(counts_in("d"), [*expected, *expected])
    assert [frame.header.place[:2] for frame in liveoct.open("d", IN_DB)] == list(np.ndindex(2, 3))


def test_a_setting_that_a_folders_files_have_no_use_for_is_refused():
    pictures(["1", "2"])
    with pytest.raises(InputError, match=r"source\.variable doesn't apply"):
        counts_in("d", variable="scan")


def packed(counts):
    """As Mono12p: a stream of bits, the lowest first."""
    bits = counts.reshape(-1, 1) >> np.arange(12) & 1
    return np.packbits(bits.astype(np.uint8), bitorder="little").tobytes()


@pytest.mark.parametrize(
    ("keys", "encode"),
    [({"dtype": ">u2"}, lambda frame: frame.astype(">u2").tobytes()), ({"packing": "Mono12p"}, packed)],
)
def test_each_key_of_a_file_with_no_header_holds_in_a_folder_too(keys, encode):
    write("d/wavelengths.txt", "800\n" * 128)
    for number in (0, 1):
        frames = (b"frame!" + encode(frame) for frame in COUNTS[2 * number : 2 * number + 2])
        Path(f"d/scan.{number:03}").write_bytes(b"of the file" + b"".join(frames))
    keys = keys | {"samples": 256, "lines": 20, "header_bytes": 11}
    assert_array_equal(liveoct.open("d", keys | {"frame_header_bytes": 6})[:], COUNTS)
    with pytest.raises(InputError, match="would fit with frame_header_bytes = 6 and header_bytes = 11"):
        liveoct.open("d", keys)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize(
    ("pipe", "source", "system"),
    [
        ("pipe", "pipe", None),
        ("d/3.png", "d", None),
        ("d/Header.xml", "d", None),
        ("d/001.mcap", "d", None),
        ("pipe", "d", {"background": "pipe"}),
        ("pipe", "d", {"background": "pipe:name"}),
    ],
)
def test_a_pipe_is_refused_and_never_waited_for(pipe, source, system):
    pictures(["1", "2"])
    os.mkfifo(pipe)
    with pytest.raises(InputError, match=f"{pipe} is a pipe"):
        liveoct.open(source, system)
