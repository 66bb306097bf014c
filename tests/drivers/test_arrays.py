"""vortex's stacks, MAT, HDF5, TIFF, files with no header, and tables."""

import struct
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat
from scipy.sparse import csc_matrix

import liveoct
from lab_files import fringes, mat73, myoct, vortex_hdf5, vortex_mat, vortex_npy
from liveoct import InputError
from support import source_settings, system, write

COUNTS = fringes(40, frames=6)[0].astype(np.uint16)
STACK = COUNTS.reshape(2, 3, 20, 256, 1)
NOISE = np.random.default_rng(0).integers(0, 999, (3, 20, 256), np.uint16)
VORTEX = [
    vortex_npy,
    vortex_mat,
    lambda *a: vortex_mat(*a, order=">"),
    vortex_hdf5,
    lambda *a: vortex_hdf5(*a, matlab=True),
]


def frames_of(path, keys=(), **settings):
    with liveoct.open(path, system(**dict(keys)), source_settings(**settings)) as feed:
        whole = np.array([frame[feed.description.raw_name] for frame in feed])
        np.testing.assert_array_equal(feed[-1], whole[-1])
        return whole


@pytest.mark.parametrize("make", VORTEX)
def test_vortex_stacks_are_volumes_and_give_both_channels_or_one(make):
    results = liveoct.process(make("scan", STACK))
    assert np.array_equal(frames_of("scan"), COUNTS) and results["volume"].tolist() == [0, 0, 0, 1, 1, 1]
    make("two", np.concatenate([STACK * 0, STACK], axis=-1))
    assert np.array_equal(frames_of("two", channel=1), COUNTS)
    with liveoct.open("two") as both:
        assert np.array_equal([frame["channel_1"] for frame in both], COUNTS) and not both[:].any()
    with pytest.raises(InputError, match=r"2 channels.*source\.channel"):
        frames_of("two", channel=2)


@pytest.mark.parametrize("make", [vortex_npy, vortex_hdf5, lambda *a: vortex_hdf5(*a, matlab=True)])
def test_vortexs_processed_stack_is_an_image_that_is_measured_only_with_its_scale(make, caplog):
    decibels = np.random.default_rng(0).integers(-5, 5, STACK.shape).astype(np.int8)
    decibels[:, :, :, 60:100] += 40
    results = liveoct.process(make("ascans", decibels))
    np.testing.assert_allclose(10 * np.log10(results["intensity"]), decibels.reshape(6, 20, 256), atol=1e-4)
    assert "vortex" in caplog.text and not results.description.has_scale
    assert liveoct.open("ascans", system(db_per_count=1)).description.has_scale
    as_spectra = system(content="spectra", check_plausibility=False)
    assert liveoct.open("ascans", as_spectra).description.raw_name == "spectra"


@pytest.mark.parametrize("make", [vortex_npy, vortex_mat, vortex_hdf5])
def test_an_unfinished_stack_gives_its_whole_frames(make, caplog):
    path = make("scan", STACK, 4 if make is vortex_hdf5 else 0)
    if make is not vortex_hdf5:
        path.write_bytes(path.read_bytes()[: -COUNTS[0].nbytes - 100])
    assert np.array_equal(frames_of(path), COUNTS[:4]) and not liveoct.info(path)["complete"]
    assert "unfinished; its 4 whole frames" in caplog.text


def test_an_hdf5_file_whose_writer_was_killed():
    np.save("counts.npy", COUNTS)
    script = """import h5py, numpy, os
file = h5py.File("scan.h5", "w", libver="latest")
data = file.create_dataset("data", (8, 20, 256), "u2", maxshape=(None, 20, 256), chunks=(1, 1, 256))
file.swmr_mode, data[:6] = True, numpy.load("counts.npy")
file.flush()
os._exit(0)"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert np.array_equal(frames_of("scan.h5"), COUNTS)


def mat5(path, **variables):
    savemat(path, variables, appendmat=False)


def compressed(path, **variables):
    savemat(path, variables | {"about": {"text": "a struct"}}, appendmat=False, do_compression=True)


@pytest.mark.parametrize("save", [mat5, compressed, mat73])
@pytest.mark.parametrize("dtype", ["i2", "f8"])
def test_mat_files_in_any_order(save, dtype, caplog):
    others = {
        "lambda_nm": np.linspace(900, 800, 256),
        "n": np.array(3.0),
        "note": np.ones((30, 30), "u2")[: 1 + 29 * (save is mat73)],
    }
    save("a", raw=COUNTS.T.astype(dtype), **others)
    assert np.array_equal(frames_of("a"), COUNTS) and "'lambda_nm'" in caplog.text
    save("b", raw=COUNTS[0].astype(dtype))
    assert np.array_equal(frames_of("b"), COUNTS[:1])
    save("c", raw=NOISE.astype(dtype))
    assert np.array_equal(frames_of("c", axes="Frames, A-scans, samples"), NOISE)
    assert np.array_equal(frames_of("c", {"samples": 256}), NOISE)
    with pytest.raises(InputError, match=r"\(3, 20, 256\).*source\.axes=.*frame,line,sample"):
        liveoct.open("c")
    with liveoct.open("a", settings={"system.wavelengths_nm": "a:lambda_nm"}) as feed:
        assert feed.description.system.wavelengths_nm[[0, -1]].tolist() == [900, 800]


@pytest.mark.parametrize("save", [mat5, compressed, mat73])
def test_several_variables_are_named_and_a_cut_file_is_refused(save):
    save("scan.mat", raw=COUNTS.T, dark=NOISE.T)
    with pytest.raises(InputError, match=r"source\.variable=NAME from .*'raw' \(256, 20, 6\)"):
        liveoct.open("scan.mat")
    assert np.array_equal(frames_of("scan.mat", variable="RAW"), COUNTS)
    with pytest.raises(InputError, match=r"as in 'scan\.mat:NAME'; it has .*'dark'"):
        system(background="scan.mat")
    save("scan.mat", raw=COUNTS.T)
    Path("scan.mat").write_bytes(Path("scan.mat").read_bytes()[:9000])
    with pytest.raises(InputError, match=r"scan\.mat is cut"):
        frames_of("scan.mat")


def test_plain_hdf5_has_frames_first_unless_its_spectra_or_the_user_say_otherwise():
    with h5py.File("scan.h5", "w") as file:
        file["a/noise"], file["a/turned"], file["four"] = NOISE.astype(">u2"), COUNTS.swapaxes(1, 2), STACK[..., 0]
    assert np.array_equal(frames_of("scan.h5", variable="/a/noise"), NOISE)
    assert np.array_equal(frames_of("scan.h5", variable="a/turned"), COUNTS)
    assert np.array_equal(frames_of("scan.h5", variable="four", axes="volume,frame,line,sample"), COUNTS)
    with pytest.raises(InputError, match="volume,frame,line,sample or frame,line,sample,channel"):
        frames_of("scan.h5", variable="four")
    with pytest.raises(InputError, match="name each of"):
        frames_of("scan.h5", variable="four", axes="frame,line,sample")


@pytest.mark.parametrize("options", [{}, {"compression": "lzw"}, {"byteorder": ">", "imagej": True, "truncate": True}])
def test_tiff_stacks(options):
    tifffile.imwrite("scan", COUNTS, photometric="minisblack", **options)
    assert np.array_equal(frames_of("scan"), COUNTS)


def test_a_folder_of_tiffs_is_a_volume_and_a_damaged_one_is_not_passed_over():
    Path("volume").mkdir()
    for number, frame in zip((1, 2, 9, 10, 11, 100), COUNTS, strict=True):
        tifffile.imwrite(f"volume/raw_{number}.TIF", frame)
    Image.new("L", (9, 9)).save("volume/photo.png")
    assert np.array_equal(frames_of("volume"), COUNTS) and liveoct.process("volume")["en_face"].shape == (1, 6, 20)
    np.save("volume/background.npy", COUNTS[0])
    with pytest.raises(InputError, match=r"source\.files"):
        liveoct.open("volume")
    Path("volume/raw_9.TIF").write_bytes(b"")
    with pytest.raises(InputError, match=r"raw_9\.TIF is cut"):
        frames_of("volume", files="raw_*")


def test_a_cut_tiff_says_so_and_one_of_two_channels_gives_both_or_one():
    tifffile.imwrite("scan.tif", COUNTS, photometric="minisblack")
    Path("scan.tif").write_bytes(Path("scan.tif").read_bytes()[:36_000])
    assert np.array_equal(frames_of("scan.tif"), COUNTS[:3]) and not liveoct.info("scan.tif")["complete"]
    tifffile.imwrite("two.tif", COUNTS.reshape(3, 2, 20, 256), imagej=True, metadata={"axes": "ZCYX"})
    assert np.array_equal(frames_of("two.tif", channel=1), COUNTS[1::2])
    both = [(frame["spectra"], frame["channel_1"]) for frame in liveoct.open("two.tif")]
    assert np.array_equal(both, COUNTS.reshape(3, 2, 20, 256))


def test_a_folders_numbers_give_order_gaps_and_repeats_and_a_stranger_is_named():
    def saved(folder, names):
        Path(folder).mkdir()
        for name, frame in zip(names, COUNTS, strict=True):
            np.save(f"{folder}/{name}.npy", frame)
        assert np.array_equal(frames_of(folder), COUNTS)
        return [frame.header.place[1:] for frame in liveoct.open(folder)]

    assert saved("a", [f"y_{y}" for y in (-1.5, -0.25, 0, 0.25, 0.5, 10)]) == [(n, 0) for n in range(6)]
    assert saved("b", [f"scan-{n}" for n in (0, 1, 2, 5, 6, 7)]) == [(n, 0) for n in (0, 1, 2, 5, 6, 7)]
    assert saved("c", [f"Y{y}_B{b}_BTotal2_x" for y, b in np.ndindex(3, 2)]) == list(np.ndindex(3, 2))
    np.save("b/background.npy", COUNTS[0])
    with pytest.raises(InputError, match=r"background\.npy and scan-7\.npy.*source\.files"):
        liveoct.open("b")


def test_a_table_beside_scans_that_cannot_be_read_is_not_taken_for_them():
    for scans in (COUNTS > 1000, csc_matrix(COUNTS[0].astype(float))):
        mat5("scan.mat", scans=scans, nm=np.linspace(800, 900, 256))
        with pytest.raises(InputError, match="'scans', is no array of numbers"):
            liveoct.open("scan.mat")


def test_images_in_tiffs_have_depth_down_and_myocts_bring_their_scale():
    amplitude = (NOISE[0] % 200).astype(np.uint8)
    tifffile.imwrite("linear.tif", amplitude.T)
    assert np.array_equal(frames_of("linear.tif", {"content": "amplitude"})[0], amplitude.astype(int) ** 2)
    assert frames_of("linear.tif", {"content": "amplitude", "samples": 20}).shape == (1, 256, 20)
    db = np.where(NOISE % 7, NOISE / 10 - 40, np.nan)
    axes = {
        name: {"values": [0, step], "units": unit}
        for name, step, unit in (("x", 2, "microns"), ("y", 0.01, "mm"), ("z", 1.5e-3, "mm"))
    }
    results = liveoct.process(myoct("my.tif", db.swapaxes(1, 2), **axes))
    np.testing.assert_allclose(10 * np.log10(results["intensity"]), db, atol=0.002)
    assert [results.description.axis(name).step for name in ("line", "bscan", "depth")] == pytest.approx(
        [2e-3, 0.01, 1.5e-3]
    )


def test_a_file_with_no_header_needs_its_shape_and_must_fit_it():
    Path("scan.bin").write_bytes(b"x" * 10 + COUNTS.astype(">u2").tobytes())
    keys = {"dtype": ">u2", "samples": 256, "header_bytes": 10}
    assert np.array_equal(frames_of("scan.bin", keys | {"lines": 20}), COUNTS)
    assert frames_of("scan.bin", keys).shape == (1, 120, 256)
    assert np.array_equal(frames_of("scan.bin", keys | {"lines": 50}, cut=True).ravel(), COUNTS.ravel()[: 100 * 256])
    for wrong, words in (
        ({}, "give dtype, samples and lines"),
        (keys | {"lines": 50}, "no whole number of frames"),
        ({"dtype": "u8"}, "such as uint8"),
    ):
        with pytest.raises(InputError, match=words):
            frames_of("scan.bin", wrong)


def test_frames_over_the_limit_are_refused_before_anything_is_read():
    vortex_npy("a", np.zeros((0, 1, 2**20, 2**16, 1), "u2"), 1)
    with h5py.File("b", "w") as file:
        file.create_dataset("data", (2, 2**20, 2**16), "u2")
    tifffile.imwrite("c", shape=(2**14, 2**13), dtype="u1")
    Path("d").write_bytes(
        b"headersize=76\n"
        + b"size1=65536\nsize2=9999\nsize3=1\nbpp=16\naporegions=0,\nscanregions=2,0,9999,\n".ljust(76)
    )
    for name in "abcd":
        with pytest.raises(InputError, match=r"limit of 64 million|its header says"):
            liveoct.open(name)
    Path("e").write_bytes(b"\x93NUMPY\2\0" + struct.pack("<I", 2**32 - 1))
    with pytest.raises(InputError, match="in its header"):
        liveoct.open("e")


@pytest.mark.parametrize("step", [1, -1])
def test_a_table_is_known_by_its_content_rising_or_falling(step):
    nm = np.linspace(800, 900, 256)[::step]
    nm.astype("<f4").tofile("float32.txt")
    with Path("numpy.dat").open("wb") as file:
        np.save(file, nm)
    mat5("row", nm=nm), compressed("column", nm=nm[:, None]), mat73("new", nm=nm)
    write("text.data", "pixel;nm\n" + "".join(f"{n};{x:.6f}\n".replace(".", ",") for n, x in enumerate(nm)))
    for name in ("float32.txt", "numpy.dat", "row", "column", "new", "text.data"):
        assert system(wavelengths_nm=name).wavelengths_nm == pytest.approx(nm, abs=1e-4)
