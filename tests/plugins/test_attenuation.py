import numpy as np
import pytest

import liveoct
from liveoct import Pipeline
from support import depth_um, phantom, system

INSTRUMENTS = ["spectral-930", "swept-1310"]
PITCH_MM = 0.0068


def check_strip(attenuation, below_um, truth):
    top, deep = attenuation[(below_um >= 40) & (below_um <= 240)], attenuation[below_um > 240]
    assert np.isfinite(top).mean() >= 0.95
    assert np.nanmean(top) == pytest.approx(truth, rel=0.04)
    assert np.nanmean(deep) == pytest.approx(truth, rel=0.04)
    assert np.isnan(attenuation[below_um < 0]).all()


def decay(mu, lines=40, depths=500):
    """Beer's law under 20 pixels of air, with neither speckle nor noise."""
    below_mm = (np.arange(depths) - 20) * PITCH_MM
    return np.where(below_mm >= 0, 1e6 * np.exp(-2 * np.asarray(mu)[..., None] * below_mm), 0) * np.ones((lines, 1))


def attenuation_of(intensity, settings=None, **values):
    values = {"content": "intensity", "depth_pitch_um": PITCH_MM * 1360, "noise_db": 0} | values
    return liveoct.process(intensity + 1, "attenuation", system=system(**values), settings=settings)["attenuation"][0]


@pytest.mark.parametrize("instrument", INSTRUMENTS)
def test_the_independent_phantoms(data, instrument):
    folder = data / "phantoms" / instrument
    results = liveoct.process(folder / "strips.npy", "attenuation", system=folder / "system.toml")
    with np.load(folder / "strips-truth.npz") as truth:
        below_um = depth_um(results, truth["surface_mm"] / results.description.depth_pitch_mm)
        for first in (0, 200, 600, 800):
            lines = slice(first, first + 200)
            check_strip(results["attenuation"][0, lines], below_um[lines], truth["attenuation"][first])
    assert np.isnan(results["attenuation"][0, 400:600]).all()
    assert results.description.arrays["attenuation"].label == "attenuation"
    assert "noise floor estimated from each frame" in results.description.arrays["attenuation"].notes


@pytest.mark.parametrize("instrument", INSTRUMENTS)
@pytest.mark.parametrize("snr_db", [20, 30, 45])
@pytest.mark.parametrize("mu", [2, 5, 10])
def test_the_simulator_across_snr_and_attenuation(instrument, snr_db, mu):
    # At 20 dB and 10/mm a line has about two pixels below 240 um, so their mean takes many frames.
    results = phantom(
        instrument=instrument, snr_db=snr_db, layers_per_mm=[mu], bscans=48 if (snr_db, mu) == (20, 10) else 3
    )
    check_strip(results["attenuation"], depth_um(results, results["true_surface"]), mu)


@pytest.mark.parametrize("instrument", INSTRUMENTS)
@pytest.mark.parametrize("layers", [(2.5, 6.2), (6.2, 2.5), (3.5, 8.5)])
def test_a_layer_under_another(instrument, layers):
    results = phantom(instrument=instrument, layers_per_mm=layers, layer_um=260)
    below_um, attenuation = depth_um(results, results["true_surface"]), results["attenuation"]
    for truth, region in zip(layers, ((below_um >= 40) & (below_um <= 240), below_um > 280), strict=True):
        assert np.nanmean(attenuation[region]) == pytest.approx(truth, rel=0.04)
    assert np.isfinite(attenuation[(below_um >= 40) & (below_um < 400)]).mean() > 0.95


@pytest.mark.parametrize("reference_lines", [True, False])
def test_both_blocks_of_wood(data, reference_lines):
    feed = liveoct.open(data / "callisto/bois.raw")
    mean_only = feed.description.system.overridden_by(system(background=feed.description.reference_lines.mean(axis=0)))
    source, calibration = (feed, None) if reference_lines else (next(iter(feed))["spectra"], mean_only)
    results = liveoct.process(source, "attenuation", system=calibration)
    below_um, attenuation = depth_um(results, results["surface"][0]), results["attenuation"][0]
    for block in (slice(0, 400), slice(640, 1024)):
        assert 5.5 < np.nanmean(attenuation[block][(below_um[block] >= 40) & (below_um[block] <= 240)]) < 8
    assert np.isnan(attenuation[490:591]).all()
    assert results.description.arrays["attenuation_mean"].label == "apparent attenuation"


@pytest.mark.parametrize("mu", [0.5, 2.0, 6.2, 8.5])
def test_beers_law_is_read_exactly_down_to_the_last_value(mu):
    attenuation = attenuation_of(decay(mu))
    assert np.isfinite(attenuation[:, 26:120]).all()
    np.testing.assert_allclose(attenuation[np.isfinite(attenuation)], mu, rtol=0.002)


def test_the_first_order_formula_is_eq_8():
    attenuation = attenuation_of(decay(8.5), {"attenuation.formula": "first-order"})
    assert np.nanmean(attenuation) == pytest.approx(np.expm1(2 * 8.5 * PITCH_MM) / (2 * PITCH_MM), rel=0.002)


def test_a_dense_line_does_not_borrow_from_clear_neighbours():
    mu = np.where(np.arange(40) % 10 < 2, 8.5, 2.0)
    ratio = attenuation_of(decay(mu)) / mu[:, None]
    np.testing.assert_allclose(ratio[np.isfinite(ratio)], 1, rtol=0.01)


def test_a_measured_rolloff_table_is_divided_out():
    depth_mm = np.arange(500) * PITCH_MM * 1.36
    attenuation = attenuation_of(decay(2.0) * 10 ** (-0.4 * depth_mm), rolloff_db=[[0, 0], [1, -4], [2, -8]])
    np.testing.assert_allclose(attenuation[np.isfinite(attenuation)], 2.0, rtol=0.005)


def test_the_focus_is_corrected_under_saline():
    pixels, air_mm = np.arange(500), PITCH_MM * 1.36
    focus_mm = (0.9 - 20 * air_mm) / 1.33 * (1.36 / 1.33)
    response = 1 / (1 + (((pixels - 20) * PITCH_MM - focus_mm) / (1.36 * 0.3)) ** 2)
    attenuation = attenuation_of(decay(3.0) * response, focus_mm=0.9, rayleigh_mm=0.3, medium_index=1.33)
    np.testing.assert_allclose(attenuation[np.isfinite(attenuation)], 3.0, rtol=0.005)


def test_a_glint_a_ghost_and_missing_pixels_do_not_bias_the_rest():
    intensity = decay(3.0)
    intensity[:, 20:22] *= 1000
    intensity[:, 100:110] += 1e6
    intensity[5, 60:63] = np.nan
    attenuation = attenuation_of(intensity, ignore_depths_px=[[100, 109]])
    assert np.isnan(attenuation[:, 100:110]).all() and np.isnan(attenuation[5, 60:63]).all()
    assert np.isfinite(attenuation[5, 26:60]).all()
    np.testing.assert_allclose(attenuation[np.isfinite(attenuation)], 3.0, rtol=0.01)


@pytest.mark.parametrize("bottom_px", [200, 203, 206])
def test_a_slab_ends_at_its_bottom(bottom_px):
    attenuation = attenuation_of(decay(2.0) * (np.arange(500) < bottom_px))
    assert np.isfinite(attenuation[:, 26:184]).all() and np.isnan(attenuation[:, bottom_px:]).all()
    np.testing.assert_allclose(attenuation[np.isfinite(attenuation)], 2.0, rtol=0.01)


def test_a_signal_that_does_not_fall_has_no_value():
    assert np.isnan(attenuation_of(decay(0.0))).all()


def test_bad_lines_spoil_only_themselves(data):
    folder = data / "phantoms/swept-1310"
    spectra, bad = np.load(folder / "strips.npy").astype("f4"), [50, 250, 251, 700]
    clean = liveoct.process(spectra, "attenuation", system=folder / "system.toml")
    spectra[0, bad[:2], 17], spectra[0, bad[2:], 400:420] = np.nan, 4095
    spoiled = liveoct.process(spectra, "attenuation", system=folder / "system.toml")
    below_um = np.delete(depth_um(clean, clean["surface"][0]), bad, axis=0)
    for name in ("attenuation", "attenuation_mean"):
        assert np.isnan(spoiled[name][0, bad]).all()
        before, after = (
            np.delete(r[name][0], bad, axis=0)[(below_um > 40) & (below_um < 240)] for r in (clean, spoiled)
        )
        assert np.isfinite(after).all()
        assert np.quantile(np.abs(after / before - 1), 0.99) < 0.02


def test_any_input_gives_a_result_of_the_right_shape():
    random, pipeline = np.random.default_rng(0), Pipeline.load("attenuation")
    for lines, depths in [(1, 16), (2, 17), (33, 40), (70, 301)]:
        images = 10 ** random.uniform(-40, 38, (6, lines, depths))
        images[1], images[2], images[3] = 0, np.nan, -images[3]
        images[4][random.random((lines, depths)) < 0.3] = np.inf
        results = liveoct.process(images, pipeline, system=system(content="intensity", depth_pitch_um=5))
        assert results["attenuation_std"].shape == images.shape
        assert np.isnan(results["attenuation_mean"][1:4]).all()
