import numpy as np
import pytest
from scipy import integrate, ndimage

import liveoct
from liveoct_plugins.attenuation.layer_prior import layer_posterior
from liveoct_plugins.attenuation.speckle import differences, grain
from support import depth_um, phantom, source_settings, system

INSTRUMENTS = ["spectral-930", "swept-1310"]


def layer(estimate, layer_mean, zeta, looks=1, noise=0.0):
    mean, std = np.empty((2, 1, 1), "f4")
    layer_posterior(np.float32([[estimate]]), np.float32([[noise]]), looks, layer_mean, zeta, mean, std)
    return mean.item(), std.item()


def check_homogeneous(results, truth, where):
    raw, mean, std = (results[name][where] for name in ("attenuation", "attenuation_mean", "attenuation_std"))
    known = np.isfinite(raw)
    assert np.array_equal(known, np.isfinite(mean)) and np.array_equal(known, np.isfinite(std))
    raw_error, error = (raw - truth)[known], (mean - truth)[known]
    assert np.linalg.norm(error) <= np.linalg.norm(raw_error) / 6
    assert 0.82 <= np.mean(np.abs(error) <= 1.645 * std[known]) <= 0.96


@pytest.mark.parametrize(
    ("estimate", "mean", "std"), [(0.015, 0.3152, 0.1719), (0.08, 0.3533, 0.1583), (1.3, 0.5125, 0.1312)]
)
def test_the_papers_prior_gives_the_reference_values(estimate, mean, std):
    assert layer(estimate, 0.4, 0.0687) == pytest.approx((mean, std), rel=0.005)


@pytest.mark.parametrize(
    ("estimate", "zeta", "looks", "noise"),
    [(9, 0.0006, 1, 0), (40, 0.3, 1, 0), (1, 0.3, 8, 0), (-2, 0.1, 1, 5), (6, 0.1, 2.5, 1)],
)
def test_the_table_agrees_with_quadrature(estimate, zeta, looks, noise):
    mu = np.linspace(1e-4, 20, 400_000)
    log_density = -looks * (np.log(mu + noise) + (estimate + noise) / (mu + noise)) - (mu - 3) ** 2 / (2 * zeta * 3)
    density = np.exp(log_density - log_density.max())
    density /= integrate.trapezoid(density, mu)
    mean = integrate.trapezoid(density * mu, mu)
    std = np.sqrt(integrate.trapezoid(density * (mu - mean) ** 2, mu))
    assert layer(estimate, 3, zeta, looks, noise) == pytest.approx((mean, std), rel=0.005)


@pytest.mark.parametrize("instrument", INSTRUMENTS)
def test_error_and_coverage_on_the_independent_phantoms(data, instrument):
    folder = data / "phantoms" / instrument
    results = liveoct.process(folder / "strips.npy", "attenuation", system=folder / "system.toml")
    for first, truth in ((0, 2.5), (200, 8.5), (600, 6.2), (800, 3.5)):
        check_homogeneous(results, truth, np.s_[0, first + 30 : first + 170])


@pytest.mark.parametrize("instrument", INSTRUMENTS)
@pytest.mark.parametrize(("snr_db", "mu"), [(20, 2), (20, 10), (35, 6.2), (45, 2), (45, 10)])
def test_error_and_coverage_on_the_simulator(instrument, snr_db, mu):
    check_homogeneous(phantom(instrument=instrument, snr_db=snr_db, layers_per_mm=[mu], bscans=8), mu, ...)


@pytest.mark.parametrize("instrument", INSTRUMENTS)
@pytest.mark.parametrize(("prior", "low", "high"), [("local", 3.15, 3.85), ("layer", 5.0, 6.5)])
def test_the_local_prior_keeps_an_inclusion_that_the_papers_erases(instrument, prior, low, high):
    results = phantom({"posterior.prior": prior}, instrument=instrument, inclusion_um=300)
    line = results.description.axis("line")
    middle = np.abs(line.values() - line.values().mean()) < 0.05
    assert low < np.nanmean(results["attenuation_mean"][:, middle]) < high


def test_an_edge_is_uncertain():
    results = phantom(instrument="spectral-930", inclusion_um=800)
    std = np.where(depth_um(results, results["true_surface"]) < 300, results["attenuation_std"], np.nan)
    assert np.nanmean(std[:, 150:162]) > 2 * np.nanmean(std[:, 50:100])


@pytest.mark.parametrize(("moving", "least", "most"), [(True, 0.5, 0.6), (False, 0.95, 1.05)])
def test_only_independent_repeats_narrow_the_posterior(moving, least, most):
    # Four looks halve the speckle, but not the error of the method.
    results = phantom(repeats=4, moving=moving, bscans=4)
    top = (depth_um(results, results["true_surface"]) < 300)[::4]
    first, last = (np.nanmedian(results["attenuation_std"][repeat::4][top]) for repeat in (0, 3))
    assert least <= last / first <= most
    check_homogeneous(
        {name: results[name][3::4] for name in ("attenuation_mean", "attenuation_std")}
        | {
            "attenuation": np.where(
                np.isfinite(results["attenuation_mean"][3::4]), results["attenuation"][3::4], np.nan
            )
        },
        6.2,
        ...,
    )


@pytest.mark.parametrize("prior", ["local", "layer"])
def test_identical_repeats_change_nothing(prior):
    feed = liveoct.open("simulator", settings={"source.bscans": 1, "source.lines": 64})
    background = feed.description.reference_lines
    calibration = feed.description.system.overridden_by(system(background=background, scan={"repeats": 3}))
    repeats = np.stack([next(iter(feed))["spectra"]] * 3)
    results = liveoct.process(repeats, "attenuation", system=calibration, settings={"posterior.prior": prior})
    assert np.isfinite(results["attenuation_std"]).any()
    np.testing.assert_allclose(results["attenuation_std"][2], results["attenuation_std"][0], rtol=1e-5)


@pytest.mark.parametrize("looks", [1, 6])
def test_speckles_looks_and_width_are_measured_whatever_the_brightness(looks):
    field = ndimage.gaussian_filter1d(np.random.default_rng(0).normal(size=(2 * looks, 960, 100)), 2, axis=1)
    speckle = liveoct.read_only(((field**2).sum(axis=0) * np.exp(np.linspace(0, 3, 100))).astype("f4"))
    none = liveoct.read_only(np.zeros_like(speckle))
    found = grain(differences(speckle, none, speckle, none), len(speckle))
    assert (found.looks, found.across) == pytest.approx((looks, np.exp(-1 / 8)), rel=0.08)
    assert found.down < 0.1


FILTERS = {
    "the tutorial's": lambda intensity: ndimage.convolve1d(intensity, [1 / 3] * 3, axis=0),
    "nine lines": lambda intensity: ndimage.uniform_filter1d(intensity, 9, axis=0),
    "five depths": lambda intensity: ndimage.uniform_filter1d(intensity, 5, axis=1),
    "median": lambda intensity: ndimage.median_filter(intensity, 3),
}


def coverage(results, truth):
    error, std = np.abs(results["attenuation_mean"] - truth), results["attenuation_std"]
    return np.mean((error <= 1.645 * std)[np.isfinite(error)])


@pytest.mark.parametrize("instrument", INSTRUMENTS)
@pytest.mark.parametrize("name", FILTERS)
def test_a_filtered_image_keeps_its_coverage_and_gets_no_wider_an_interval(instrument, name):
    @liveoct.stage(gives="intensity")
    def calm(intensity):
        return FILTERS[name](intensity)

    settings = source_settings(scene="phantom", bscans=8, instrument=instrument, layers_per_mm=[5], snr_db=30)
    plain = liveoct.Pipeline.load("attenuation")
    single, filtered = (liveoct.process("simulator", own, settings=settings) for own in (plain, plain.with_stage(calm)))
    assert 0.85 <= coverage(single, 5) <= 0.95 and 0.85 <= coverage(filtered, 5) <= 0.95
    # A median throws some of the light's information away.
    most = 1.15 if name == "median" else 1.03
    assert np.nanmedian(filtered["attenuation_std"]) < most * np.nanmedian(single["attenuation_std"])


@pytest.mark.parametrize(("moving", "least", "most"), [(True, 0.38, 0.5), (False, 0.85, 1.0)])
def test_the_mean_of_six_frames_is_surer_only_if_their_speckle_differs(moving, least, most):
    single = phantom(repeats=6, moving=moving, bscans=4)
    known = single.description.system.model_dump(include={"focus_mm", "rayleigh_mm", "na", "line_pitch_um"})
    images = system(content="intensity", depth_pitch_um=1000 * single.description.depth_pitch_mm, **known)
    averaged = liveoct.process(single["intensity"].reshape(4, 6, 512, 512).mean(axis=1), "attenuation", system=images)
    assert least < np.nanmedian(averaged["attenuation_std"]) / np.nanmedian(single["attenuation_std"][::6]) < most
    assert 0.85 <= coverage(averaged, 6.2) <= 0.95


def test_a_slow_fall_in_a_shallow_image_gets_a_value_with_a_wide_interval():
    below_mm = (np.arange(140) - 20) * 0.003
    mean = np.where(below_mm >= 0, 1000 * np.exp(-2 * 0.8 * below_mm), 0) + 1
    images = mean * np.random.default_rng(0).exponential(size=(40, 32, 140))
    given = system(content="intensity", depth_pitch_um=3 * 1.36, noise_db=0)
    results = liveoct.process(images, "attenuation", system=given)
    assert np.isfinite(results["en_face"]).mean() > 0.97
    assert coverage(results, 0.8) > 0.85
