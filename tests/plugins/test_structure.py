import numpy as np
import pytest

import liveoct
from liveoct import Gap, Pipeline, stage
from liveoct_plugins.imaging.noise import NoiseFloor, estimate_floor
from support import phantom, scripted, source_settings, system


def image(surface, snr=300.0, floor=1.0, seed=0):
    """Speckled tissue below `surface`, which is NaN for air, over noise."""
    below = np.arange(400) - np.asarray(surface, float)[:, None]
    mean = np.where(below >= 0, snr * np.exp(-np.abs(below) / 20), 0) + floor
    return (mean * np.random.default_rng(seed).exponential(size=mean.shape)).astype("f4")


def surface_of(intensity, **values):
    return liveoct.process(intensity, system=system(content="intensity", **values))["surface"][0]


def test_the_wood_is_found_and_the_gap_is_empty(data):
    surface = liveoct.process(data / "callisto/bois.raw")["surface"][0]
    np.testing.assert_allclose(surface[[100, 300, 700, 900]], [156, 140, 69, 42], atol=6)
    assert np.isnan(surface[490:591]).all()
    assert np.isfinite(np.r_[surface[:400], surface[640:]]).mean() > 0.98


def test_a_real_volume_without_calibration(data):
    results = liveoct.process(data / "volume/cscan", system=system(background="frame-mean"))
    np.testing.assert_allclose(results["surface"][20, [5, 50, 95]], [55, 40, 31], atol=3)
    assert results["en_face"].shape == (1, 30, 100) and "depth_mm" not in results


@pytest.mark.parametrize("snr_db", [20, 50])
def test_a_simulated_surface_is_found_to_a_pixel(snr_db):
    results = phantom(snr_db=snr_db, bscans=1)
    error = results["surface"] - results["true_surface"]
    assert np.abs(error).mean() < 1 and np.abs(error).max() < 4


def test_ghost_lines_are_passed_over_and_gaps_and_steps_stay_sharp():
    truth = np.r_[np.full(60, 120), np.full(9, np.nan), np.full(60, 150), np.full(60, 90)]
    intensity = image(truth)
    intensity[:, 50:53] += 1e5
    surface = surface_of(intensity)
    assert np.array_equal(np.isnan(surface), np.isnan(truth))
    assert np.nanmax(np.abs(surface - truth)) <= 2


def test_a_ghost_is_passed_over_and_one_as_thick_as_tissue_can_be_left_out():
    intensity = image(np.full(64, 120))
    intensity[:, 50:70] += 500
    assert np.median(surface_of(intensity, noise_db=0)) == 120
    intensity[:, 20:50] += 500
    assert np.median(surface_of(intensity, noise_db=0)) < 25
    assert np.median(surface_of(intensity, noise_db=0, ignore_depths_px=[[18, 71]])) == 120


def test_the_floor_is_not_that_of_a_filters_dark_edge_nor_of_tissue_that_fills_a_cut_out():
    filtered = image(np.full(64, 200)) * np.float32(np.minimum(np.arange(400) / 30, 1) ** 8 + 1e-12)
    cut_out = image(np.full(64, 9), snr=3e4)[:, :100]
    for intensity in (filtered, cut_out):
        floor = estimate_floor(liveoct.read_only(intensity), np.ones(intensity.shape[1], "f4"))
        assert np.abs(10 * np.log10(floor)).max() < 1


@pytest.mark.parametrize("lines", [1, 3, 2000])
def test_noise_has_no_surface(lines):
    sloping = 10 ** np.linspace(0.6, 0, 400)
    assert np.isnan(surface_of(image(np.full(lines, np.nan), floor=sloping))).all()


def test_a_single_line_has_a_surface():
    found = [surface_of(image([120], snr=3000, seed=seed))[0] for seed in range(10)]
    np.testing.assert_allclose(found, 120, atol=4)


@pytest.mark.parametrize(("surface", "slope_db"), [(60, 0), (60, 6), (0, 0)])
def test_the_floor_is_estimated_under_tissue(surface, slope_db):
    floor = 3 * 10 ** np.linspace(slope_db / 10, 0, 400)
    estimated = estimate_floor(liveoct.read_only(image(np.full(512, surface), floor=floor)), np.ones(400, "f4"))
    assert np.abs(10 * np.log10(estimated / floor)).max() < 0.3


def test_the_floor_from_real_reference_lines_is_that_of_the_gap(data):
    results = liveoct.process(data / "callisto/bois.raw")
    floor, gap = NoiseFloor(results.description).known, results["intensity"][0, 490:590].mean(axis=0)
    ratios = gap[16:496].reshape(-1, 48).mean(axis=1) / floor[16:496].reshape(-1, 48).mean(axis=1)
    assert np.abs(10 * np.log10(ratios)).max() < 0.7


def test_the_map_follows_the_surface_averages_repeats_and_leaves_missing_slices_empty():
    surface = np.float32([10, 30, np.nan, 50])

    @stage(gives="surface")
    def fixed(spectra):
        return surface

    @stage(gives={"ramp": {"axes": ("line", "depth"), "unit": "au"}})
    def ramp(spectra):
        return np.arange(128) - surface[:, None] + spectra[0, 0]

    def script():
        levels = (0, 100, None, None, 400, 500, 600)
        return (Gap(1, "lost") if level is None else np.full((4, 256), level, np.uint16) for level in levels)

    pipeline = Pipeline().with_stage(fixed).with_stage(ramp).with_stage("en_face", inputs={"values": "ramp"})
    scan = system(depth_pitch_um=10, refractive_index=1, scan={"frames_per_volume": 3, "repeats": 2})
    results = liveoct.process(scripted(script, 4, 256), pipeline, system=scan)
    expected = np.array([[50, np.nan, 450], [600, np.nan, np.nan]])[..., None] + 13.5 + 0 * surface
    np.testing.assert_allclose(results["en_face"], expected)
    assert results.description.arrays["en_face"].unit == "au"


def test_the_map_shows_the_tumour_where_it_is():
    results = liveoct.process("simulator", "attenuation", settings=source_settings(truth=True, bscans=32, lines=384))
    slab = np.round(results["true_surface"])[..., None].astype(int) + np.arange(7, 42)
    truth = np.take_along_axis(results["true_attenuation"], slab, 2).mean(axis=2)
    assert np.mean((results["en_face"][0] < 4.85) == (truth < 4.85)) > 0.97
    assert 0.1 < np.mean(truth < 4.85) < 0.5


def test_a_map_of_classes_is_unknown_where_repeats_disagree_or_nothing_was_scanned():
    spec = liveoct.ArraySpec(axes=("line",), dtype="int16", class_names=("fat", "tumour"))

    @stage(gives={"surface": {}, "tissue_class": spec})
    def classify(intensity, header: liveoct.Header):
        return np.zeros(3), np.array([header.place.bscan, header.place.repeat, -1])

    pipeline = Pipeline().with_stage(classify).with_stage("en_face", inputs={"values": "tissue_class"})
    given = system(content="intensity", scan={"frames_per_volume": 3, "repeats": 2})
    results = liveoct.process(np.ones((4, 3, 32)), pipeline, system=given)
    assert results["en_face"].tolist() == [[[0, -1, -1], [1, -1, -1], [-1, -1, -1]]]
    assert results.description.arrays["en_face"].class_names == ("fat", "tumour")
