import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import liveoct
from liveoct import InputError
from support import numbered, system, write


def spectra(source, **options):
    return np.array([frame["spectra"] for frame in liveoct.open(source, **options)])


def test_sd01raw_carries_its_calibration(data):
    feed = liveoct.open(data / "callisto/bois.raw")
    description, raw = feed.description, np.fromfile(data / "callisto/bois.raw", "<u2", 1049 * 1024, offset=552)
    assert np.array_equal(np.vstack([description.reference_lines, next(iter(feed))["spectra"]]).ravel(), raw)
    assert description.depth_pitch_mm == pytest.approx(0.003347)
    assert description.axis("line").step * description.lines == pytest.approx(5.0)
    assert description.system.k_positions[[0, -1]].tolist() == [0, 1023]


@pytest.mark.parametrize("size", [20, 552, 1_000_000, 2_157_095])
def test_a_cut_sd01raw_file_is_refused(data, size):
    Path("cut.raw").write_bytes((data / "callisto/bois.raw").read_bytes()[:size])
    with pytest.raises(InputError, match=r"cut\.raw is cut"):
        liveoct.open("cut.raw")


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", "<i2", ">i4", "<f2", "<f4", ">f8"])
@pytest.mark.parametrize("order", "CF")
def test_npy_in_any_type_and_order_gives_the_same_image(dtype, order):
    frames = np.random.default_rng(0).integers(1, 200, (3, 5, 64))
    np.save("scan.npy", frames.astype(dtype, order=order))
    Path("scan.npy").rename("scan.DAT")
    assert np.array_equal(spectra("scan.DAT"), frames)
    expected = liveoct.process(frames.astype("f4"))["intensity"]
    np.testing.assert_allclose(liveoct.process("scan.DAT")["intensity"], expected, rtol=1e-5)


def test_a_long_npy_file_is_not_loaded_whole():
    np.lib.format.open_memmap("long.npy", "w+", np.uint16, (400, 128, 1024)).flush()
    tracemalloc.start()
    frames = sum(1 for _ in liveoct.open("long.npy"))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert frames == 400 and peak_bytes < Path("long.npy").stat().st_size / 5


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones((2, 2, 2, 32)), "has the shape"),
        (np.ones((0, 32)), "has the shape"),
        (np.ones((32, 3)), "3 samples a line"),
        (np.ones((2, 32), bool), "bool values"),
        (np.array([[{}]], object), "object values"),
    ],
)
def test_an_npy_file_that_holds_no_spectra_is_refused(array, message):
    np.save("scan.npy", array)
    with pytest.raises(InputError, match=f"scan.npy.*{message}"):
        liveoct.open("scan.npy")


def test_a_folder_is_a_volume_in_the_order_of_its_numbers():
    write("volume/notes.txt", "not a frame")
    write("volume/._frame1.npy", "a resource fork")
    for number, frame in enumerate(numbered(12)):
        np.save(f"volume/frame{number}.npy", frame)
    assert np.array_equal(spectra("volume"), numbered(12))
    places = [frame.header.place for frame in liveoct.open("volume", system(scan={"repeats": 2}))]
    assert places == [(0, bscan, repeat) for bscan in range(6) for repeat in range(2)]
    np.save("volume/frame12.npy", np.ones((5, 32), np.uint16))
    with pytest.raises(InputError, match=r"frame12\.npy has 5 lines.*frame0\.npy has 4 lines"):
        liveoct.open("volume")


@pytest.mark.parametrize(("content", "image"), [("intensity", 100), ("amplitude", 10), ("db", 40)])
def test_images_enter_as_linear_power(content, image):
    scale = {"db_per_count": 0.5} if content == "db" else {}
    results = liveoct.process(np.full((4, 32), image), system=system(content=content, **scale))
    np.testing.assert_allclose(results["intensity"], np.full((1, 4, 32), 100), rtol=1e-5)
