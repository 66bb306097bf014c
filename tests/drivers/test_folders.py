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
        ["0,25", "0,5", "0,75", "1,0"],
        ["1,8", "1,9", "1,10", "2,1"],
        ["x1,-2", "x1,-1", "x1,0"],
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


def test_an_overview_or_another_level_of_folders_hides_no_frames(caplog):
    pictures(["overview"])
    expected = [*pictures(["1", "2"], "d/a/left"), *pictures(["1", "2", "3"], "d/b")]
    assert_array_equal(counts_in("d"), expected)
    assert "left out: overview.png;" in caplog.text
    assert_array_equal(counts_in("d", files="over*"), STACK[:1])
    assert "left out: a, b;" in caplog.text


def test_all_that_could_be_a_frame_is_named_if_it_is_left_out(caplog):
    for name in ("a", "b"):
        pictures(["0", "1", "2"], f"d/{name}")
        write(f"d/{name}/notes.txt", "5 µm")
    for name in ("a/3.webp", "b/4.gif"):
        Image.fromarray(STACK[0]).save(f"d/{name}")
    pictures(["0"], "d/b/more")
    assert len(counts_in("d")) == 6
    assert "left out: a/3.webp, b/4.gif, b/more;" in caplog.text.replace(os.sep, "/")
    for name, encoding in (("left", "utf-8"), ("middle", "utf-16"), ("right", "utf-8")):
        np.savetxt(write(f"e/{name}.csv", ""), STACK[0], "%d", ",", encoding=encoding)
    assert len(counts_in("e")) == 2 and "left out: middle.csv;" in caplog.text


@pytest.mark.skipif(os.name == "nt", reason="needs links")
def test_links_that_lead_nowhere_or_back_are_refused_only_as_frames():
    expected = pictures(["1", "2"], "d/a")
    Path("d/a/README").symlink_to("gone")
    Path("d/back").symlink_to(".")
    assert_array_equal(counts_in("d"), expected)
    Path("d/a/3.png").symlink_to("gone")
    with pytest.raises(InputError, match=r"3\.png: no such file"):
        counts_in("d")


@pytest.mark.parametrize("pattern", [".", ".."])
def test_a_pattern_that_matches_nothing_is_named(pattern):
    pictures(["1", "2"])
    with pytest.raises(InputError, match=f"holds no files of .* named {pattern};"):
        counts_in("d", files=pattern)


@pytest.mark.parametrize(
    ("numbers", "frames", "warning"),
    [
        ([1, 2, 4], 4, "skip 1"),
        ([1, 2, 3, 4, 20, 21, 22], 7, "between t_4.png and t_20.png"),
        ([120058, 120059, 120100, 120101], 4, ""),
        ([95957, 95958, 100000, 100001], 5, "skip 1"),
        ([20260130, 20260131, 20260201], 3, ""),
        ([1058, 1059, 1061, 1062], 5, "skip 1"),
        ([114, 131, 159, 181], 4, ""),
    ],
)
def test_skipped_numbers_are_told_and_a_clock_skips_none(caplog, numbers, frames, warning):
    pictures([f"t_{number}" for number in numbers])
    assert description_of("d").frames == frames
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize("name", ["v.ome.tif", "v.npz", "v.h5", "v.dcm"])
def test_our_own_export_is_no_part_of_the_series_beside_it(caplog, name):
    expected = pictures(["1"])
    liveoct.process("d", out=f"d/{name}", system=IN_DB | {"depth_pitch_um": 5, "line_pitch_um": 5})
    assert_array_equal(counts_in("d"), expected)
    assert "left out: v" in caplog.text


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
