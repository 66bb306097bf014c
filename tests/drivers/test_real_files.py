"""Other labs' tables and images, against their own answers."""

import numpy as np
import pytest
from PIL import Image

import liveoct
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
