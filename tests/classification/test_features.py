"""The stages that classifiers read, against closed forms, plain NumPy and independent phantoms."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

import liveoct
from liveoct import InputError, Pipeline, read_only, stage
from liveoct.testing import check_stage
from liveoct_plugins.classification.breast import majority
from support import system

INDEX = 1.36
TOP_PX = 30


def on_images(intensity, use, settings=None, pitch_um=4.0, surface=TOP_PX, **keys):
    """`pitch_um` is in tissue."""

    @stage(gives="surface")
    def given(intensity):
        return np.broadcast_to(np.float32(surface), len(intensity))

    keys = {"content": "intensity", "depth_pitch_um": pitch_um * INDEX, "line_pitch_um": 5, "noise_db": [0]} | keys
    pipeline = Pipeline().with_stage(given).with_stage(use, settings=settings or {})
    results = liveoct.process(np.float32(intensity), pipeline, system=system(**keys))
    return {name: array[0] for name, array in results.items() if array.size}, results.description.arrays


def test_the_fit_gives_attenuation_and_i0_through_rolloff_focus_and_noise_under_a_sloping_surface():
    surface_px, z_mm = np.rint(np.linspace(30, 120, 200))[:, None], np.arange(400) * 0.004 * INDEX
    below_mm = (z_mm - surface_px * 0.004 * INDEX) / INDEX
    focus_mm = (0.6 - surface_px * 0.004 * INDEX) * np.tan(np.arcsin(0.05)) / np.tan(np.arcsin(0.05 / INDEX))
    s = np.pi / 2 * np.arange(400) / 400
    optics = (
        np.sinc(s / np.pi) ** 2
        * np.exp(-((1.2 * s) ** 2) / np.log(4))
        / (1 + ((below_mm - focus_mm) / (INDEX * 0.3)) ** 2)
    )
    intensity = 1 + (below_mm >= 0) * 900 * np.exp(-2 * 6.2 * np.abs(below_mm)) * optics
    keys = {"rolloff_w": 1.2, "focus_mm": 0.6, "rayleigh_mm": 0.3, "na": 0.05}
    results, specs = on_images(intensity, "patches", surface=surface_px[:, 0], **keys)
    np.testing.assert_allclose(results["patch_attenuation"], 6.2, rtol=0.005)
    np.testing.assert_allclose(results["patch_i0"], 900, rtol=0.015)
    assert results["patches"].shape == (6, 75, 40) and specs["patch_attenuation"][0].step == 32
    assert np.abs(results["patches"].mean(axis=(1, 2))).max() < 1e-3
    assert np.ptp(results["patches"][:, :30], axis=2).max() < 0.02  # it follows the surface
    assert results["patch_of_line"][[0, 35, 36, 199]].tolist() == [0, 0, 1, 5]


@pytest.mark.parametrize("instrument", ["spectral-930", "swept-1310"])
def test_the_fit_on_independent_phantoms(data, instrument):
    folder = data / "phantoms" / instrument
    results = liveoct.process(
        folder / "strips.npy", Pipeline.load("brain").pruned_to(["patches"]), system=folder / "system.toml"
    )
    axis = results.description.arrays["patch_attenuation"][0]
    strips = [(axis.values() + side * axis.origin) // 200 for side in (-1, 1)]
    for strip, truth in enumerate((2.5, 8.5, np.nan, 6.2, 3.5)):
        fits = results["patch_attenuation"][:, (strips[0] == strip) & (strips[1] == strip)]
        assert fits.size >= 3 and fits.mean() == pytest.approx(truth, abs=0.5, nan_ok=True)
    assert (results["patch_of_line"][:, 410:590] == -1).all()
    assert np.nanmedian(results["patch_contrast"]) == pytest.approx(1, abs=0.15)  # of fully developed speckle


def test_a_patch_does_without_a_few_spoiled_lines_and_they_stay_unknown():
    intensity = np.tile(1 + 900 * np.exp(-2 * 4 * 0.004 * (np.arange(200) - TOP_PX)), (120, 1))
    intensity[[3, 4]] = intensity[60:80] = np.nan
    intensity[80:] = 2
    results, _ = on_images(intensity, "patches", {"overlap_um": 0})
    np.testing.assert_allclose(results["patch_attenuation"], [4, np.nan, np.nan], rtol=0.01)
    assert results["patch_of_line"].tolist() == [0] * 3 + [-1] * 2 + [0] * 35 + [-1] * 80


@pytest.mark.parametrize("pitch_um", [2.0, 3.3, 5.7])
def test_signature_and_period_equal_plain_numpy(pitch_um):
    random = np.random.default_rng(0)
    intensity = 1e4 * random.exponential(size=(37, 400)) * np.exp(-0.01 * np.arange(400))
    results, specs = on_images(intensity, "a_lines", pitch_um=pitch_um)
    frequency, length = specs["line_signature"][1], round(500 / pitch_um)
    power = np.float32(intensity)[:, TOP_PX + max(round(20 / pitch_um), 3) :][:, :length].astype(float)
    logs, pixels = np.log(np.maximum(power, 0.01)), np.arange(length)
    slope, offset = np.polyfit(pixels, logs.T, 1)
    left = logs - offset[:, None] - slope[:, None] * pixels
    magnitude = np.abs(left @ np.exp(-2j * np.pi * np.outer(pixels * pitch_um / 1000, frequency.values())))
    smooth = gaussian_filter1d(magnitude, 2 * 1000 / (length * pitch_um) / frequency.step, truncate=2)
    np.testing.assert_allclose(
        results["line_signature"], smooth / smooth.sum(axis=1, keepdims=True) / frequency.step, rtol=2e-3
    )
    np.testing.assert_allclose(results["line_traits"][:, :2].T, [-500 * slope / pitch_um, left.std(axis=1)], rtol=1e-3)

    width, expected = max(round(10 / pitch_um), 1), []
    for level in uniform_filter1d(power * np.exp(-slope[:, None] * pixels), width, origin=-(width // 2)):
        amplitude = np.sqrt(level[: length - width + 1])
        starts, ends = np.flatnonzero(np.diff(np.r_[0, amplitude > amplitude.max() / 2, 0])).reshape(-1, 2).T
        starts = starts[(ends - starts) * pitch_um > 4]
        expected.append(np.diff(starts).mean() * pitch_um if len(starts) > 1 else 0)
    np.testing.assert_allclose(results["line_period"], expected, rtol=1e-5)


@pytest.mark.parametrize("pitch_um", [2.0, 5.0])
def test_one_line_of_walls_80_um_apart_reads_so_at_any_pixel_size(pitch_um):
    depth_um = (np.arange(500) - TOP_PX) * pitch_um
    line = (30 + 1e4 * np.exp(-0.5 * ((depth_um % 80 - 40) / 8) ** 2)) * np.exp(-0.003 * depth_um)
    results, specs = on_images(line, "a_lines", pitch_um=pitch_um)
    assert results["line_period"] == pytest.approx(80, abs=1.5)
    assert specs["line_signature"][1].values()[results["line_signature"].argmax()] == pytest.approx(1000 / 80, abs=1.1)


def test_each_window_has_the_features_of_its_own_stretch():
    intensity = 1e4 * np.random.default_rng(1).exponential(size=(3, 200))
    windows, _ = on_images(intensity, "a_line_windows", pitch_um=5)
    for index in (0, 7, 30):
        one, _ = on_images(intensity, "a_lines", {"span_um": 100, "top_um": 20 + 10 * index, "blur_cycles": 0.5}, 5)
        for name in ("signature", "period", "traits"):
            np.testing.assert_allclose(windows[f"window_{name}"][:, index], one[f"line_{name}"], rtol=1e-4)
    shallow, _ = on_images(intensity[:, :100], "a_line_windows", pitch_um=5)
    assert np.isfinite(shallow["window_period"][0]).tolist() == [34 + 2 * n + 20 <= 100 for n in range(71)]


def test_each_depth_takes_the_commonest_class_of_the_windows_over_it():
    kinds, surface = np.array([[0, 0, 1, 0, 1, 1, -1, -1]] * 2), read_only(np.float32([2, np.nan]))
    layers = majority(kinds, surface, 1 + np.arange(8), 3, 2, 15)
    assert layers.tolist() == [[-1, -1, -1, 0, 0, 0, 0, 1, 1, 1, -1, -1, -1, -1, -1], [-1] * 15]


@pytest.mark.parametrize(
    ("use", "settings", "keys", "words"),
    [
        ("patches", {}, {"line_pitch_um": None}, "give line_pitch_um"),
        ("patches", {"width_um": 900}, {}, "180 lines wide"),
        ("patches", {}, {"depth_pitch_um": None}, "no pixel size"),
        ("a_lines", {"span_um": 2000}, {}, "2000 um are 500 pixels"),
    ],
)
def test_what_cannot_be_measured_is_refused(use, settings, keys, words):
    with pytest.raises(InputError, match=words):
        on_images(np.ones((64, 200)), use, settings, **keys)


@pytest.mark.parametrize("preset", ["brain", "breast"])
def test_the_classifiers_keep_the_contract_of_a_stage(preset):
    assert "leaves the unknown unknown" in check_stage(preset, "classifier", pipeline=preset).checks


def test_the_noise_floor_does_not_flatten_a_dim_patch():
    line = np.exp(-2 * 6 * 0.004 * (np.arange(200) - TOP_PX))
    bright, dim = (on_images(np.tile(1 + level * line, (40, 1)), "patches")[0]["patches"] for level in (1e5, 40))
    np.testing.assert_allclose(dim, bright, atol=0.02)


def test_a_line_that_is_clipped_in_an_image_is_unusable():
    counts = np.full((2, 200), 200, np.uint8)
    counts[0, 40:44] = counts[1, 40:60] = 255
    keys = {"content": "db", "db_per_count": 0.2, "depth_pitch_um": 4 * INDEX, "noise_db": [0]}
    pipeline = Pipeline().with_stage("surface").with_stage("a_lines")
    assert np.isfinite(liveoct.process(counts, pipeline, system=system(**keys))["line_period"]).tolist() == [
        [True, False]
    ]


def test_fat_that_is_black_inside_begins_at_its_first_wall_and_glass_is_passed_over():
    image = np.random.default_rng(0).exponential(size=(90, 400))
    image[:30, 60:300:25] = image[:30, 61:300:25] = 500  # cells of 100 um
    image[30:60, 60:63] = 1e5  # 170 um of glass on dense tissue
    image[30:60, 110:250] *= 300
    keys = {"content": "intensity", "depth_pitch_um": 4 * INDEX, "noise_db": [0]}
    surface = liveoct.process(image, Pipeline().with_stage("cell_surface"), system=system(**keys))["surface"][0]
    np.testing.assert_allclose(surface, np.repeat([60, 110, np.nan], 30), atol=1)
