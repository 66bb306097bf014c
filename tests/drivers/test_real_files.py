"""Other labs' tables and images, against their own answers."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import liveoct
from lab_files import counts_in
from support import system

AXSUN = {"dtype": "uint8", "samples": 1024, "content": "db", "db_per_count": 0.215, "depth_pitch_um": 5.75}


@pytest.mark.parametrize(
    ("name", "band_nm"),
    [("Chirp.data", (800, 1000)), ("ChirpGanymede.dat", (796.23, 1010.02)), ("ChirpTelesto.dat", (1208.69, 1372.5))],
)
def test_real_chirps_put_a_mirror_at_its_depth(data, name, band_nm):
    path = data / "chirps" / name
    chirp = np.fromfile(path, "<f4") if name.endswith("data") else np.loadtxt(path)
    k_per_mm = 2e6 * np.pi * (1 / band_nm[0] + (1 / band_nm[1] - 1 / band_nm[0]) * chirp / (len(chirp) - 1))
    calibration = system(k_positions=str(path), band_nm=band_nm, background=np.zeros(len(chirp)))
    results = liveoct.process(100 * np.cos(2 * 1.0 * k_per_mm), system=calibration)
    line = results["intensity"][0, 0]
    assert results["depth_mm"][line.argmax()] == pytest.approx(1.0, abs=results["depth_mm"][1] / 2)
    assert np.count_nonzero(line > line.max() / 4) <= 3


def test_the_surface_meets_the_authors_pass_mark(data):
    passed = []
    for path in sorted(data.glob("surfaces/*.tif")):
        with Image.open(path.with_name(f"{path.stem}_mask.png")) as image:
            mask = np.asarray(image.convert("L")) > 0
        theirs = np.where(mask.any(axis=0), len(mask) - 1 - mask[::-1].argmax(axis=0), np.nan)
        ours = liveoct.process(path)["surface"][0]
        errors, missing = np.abs(ours - theirs)[np.isfinite(ours + theirs)], np.isnan(ours[np.isfinite(theirs)]).mean()
        print(
            f"{path.name}: {missing:.1%} missing, mean {errors.mean():.1f}, 90% under {np.percentile(errors, 90):.0f}"
        )
        passed.append(missing < 0.1 and errors.mean() < 10 and np.percentile(errors, 90) < 40)
    assert len(passed) == 8 and all(passed)


@pytest.mark.parametrize(
    ("name", "peak"), [("thick_rel_001", 562), ("thick_rel_002", 562), ("Inner Forearm_relaxed", 552)]
)
def test_axsun_images_have_their_surface_below_the_stripes(data, name, peak):
    surface = liveoct.process(data / "axsun" / name, system=system(**AXSUN))["surface"][0]
    print(np.nanpercentile(surface[800:1700], [0, 1, 50, 99, 100]), np.isnan(surface[800:1700]).mean(), surface[1250])
    assert peak - 14 <= surface[1250] <= peak + 2
    assert np.mean(np.abs(surface[800:1700] - peak) < 80) > 0.98


def test_the_two_axsun_phantom_frames_decay_alike_once_the_ghost_is_named(data):
    calibration = system(**AXSUN, ignore_depths_px=[[795, 830]])
    frames = (liveoct.process(data / f"axsun/thick_rel_00{n}", "attenuation", system=calibration) for n in (1, 2))
    one, other = (np.nanmean(frame["attenuation_mean"][0, 800:1700, 600:780]) for frame in frames)
    db = np.fromfile(data / "axsun/thick_rel_001", np.uint8).reshape(-1, 1024)[800:1700, 600:780] * 0.215
    slope_per_mm = -np.polyfit(np.arange(180) * 5.75e-3 / 1.36, np.log(np.mean(10 ** (db / 10), axis=0)), 1)[0] / 2
    print(one, other, slope_per_mm)
    assert one == pytest.approx(other, rel=0.03) and one == pytest.approx(slope_per_mm, rel=0.3)


def picture(path):
    with Image.open(path) as image:
        return np.asarray(image)


def below_its_border(pixels):
    """NaN down to the first dark pixel of each column."""
    return np.where(np.arange(len(pixels))[:, None] <= (pixels < 128).argmax(axis=0), np.nan, pixels)


@pytest.mark.parametrize(
    ("name", "frames", "last"),
    [
        ("finger", 12, lambda folder: picture(folder / "1012.png")),
        ("retina", 31, lambda folder: below_its_border(picture(folder / "NORMAL/NORMAL-9053621-1.jpeg"))),
        ("kidney", 4, lambda folder: picture(folder / "181.jpg")),
        ("hanging-drop", 1, lambda folder: np.loadtxt(folder / "day1_100.dat", delimiter=",")),
        ("brain-patches", 16, lambda folder: tifffile.imread(folder / "patches.tif")[-1]),
        ("coronary", 5, lambda folder: picture(folder / "034_077.tif")),
        ("needle", 256, lambda folder: np.load(folder / "1565135886.0144687.npz")["data"][..., -1]),
    ],
)
def test_other_labs_folders_are_read_as_they_are(data, name, frames, last):
    counts, expected = counts_in(data / name, data / name / "system.toml"), last(data / name)
    assert len(counts) == frames and np.isnan(counts[-1, :, expected.shape[1] :]).all()
    np.testing.assert_allclose(counts[-1, :, : expected.shape[1]], expected, atol=0.011)


@pytest.mark.parametrize(
    ("case", "keys", "volumes"),
    [
        ("packed-12", {"packing": "Mono12p"}, [0, 1, 2, 3]),
        ("labview-header-each-frame", {"header_bytes": 0, "frame_header_bytes": 8}, [0, 1, 2, 3]),
        ("mat-complex", {"depth_pitch_um": 8.56}, [0]),
        ("tiff-thumbnail", {}, [0]),
        ("tiff-palette", {}, [0]),
        ("tiff-grey-as-rgb", {}, [0]),
        ("tiff-own-pixel-size", {}, [0] * 5),
        ("hyperstack-volumes", {}, [0] * 4 + [1] * 4 + [2] * 4),
        ("folder-hyphen-cjk", {}, [0] * 12),
        ("folder-dotted", {}, [0] * 12),
    ],
)
def test_awkward_files_give_their_truth(data, case, keys, volumes):
    folder, settings = data / "lab-files" / case, {f"system.{key}": value for key, value in keys.items()}
    results = liveoct.process(next(folder.glob("[ad]*")), "attenuation", system=folder / "s.toml", settings=settings)
    surfaces = range(40, 100, 5) if case.startswith("folder") else [70] * len(volumes)
    assert np.nanmedian(results["surface"], axis=1) == pytest.approx(surfaces, abs=1)
    assert np.nanmedian(results["attenuation_mean"][:, 8:, 100:120]) == pytest.approx(4, rel=0.1)
    assert results["volume"].tolist() == volumes


def test_a_header_before_each_frame_is_named_as_the_cause(data):
    folder = data / "lab-files/labview-header-each-frame"
    with pytest.raises(liveoct.InputError, match="would fit with frame_header_bytes = 8 and header_bytes = 0"):
        liveoct.open(folder / "a.bin", folder / "s.toml")
