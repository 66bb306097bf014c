"""Depth-resolved spectra and their metrics, against closed forms and plain NumPy."""

import numpy as np
import pytest

import liveoct
from liveoct import InputError, Pipeline
from liveoct_plugins.models.pca import Pca
from liveoct_plugins.spectroscopy import metrics, patterns
from liveoct_plugins.spectroscopy.plain import plain_spectra
from support import source_settings, system

SPECTRA = Pipeline.load("spectroscopy").pruned_to(["spectral_metric"])
NM = np.linspace(800, 900, 101)


def two_colours(wavelengths_nm, lines=64):
    """Scatterers at 0.25 to 0.5 mm that send back a band around 830 nm, and below them others of 870 nm."""
    random, k_per_mm = np.random.default_rng(0), 2e6 * np.pi / wavelengths_nm
    counts = random.normal(0, 0.01, (lines, len(wavelengths_nm)))
    for top_mm, centre_nm in ((0.25, 830), (0.5, 870)):
        depths_mm = np.arange(top_mm, top_mm + 0.25, 0.002)
        field = (random.normal(size=(lines, len(depths_mm), 2)) @ [1, 1j]) @ np.exp(2j * np.outer(depths_mm, k_per_mm))
        counts += field.real * (0.1 + np.exp(-(((wavelengths_nm - centre_nm) / 12) ** 2)))
    source = 1000 + 900 * np.linspace(-1, 1, len(wavelengths_nm))
    return source * (1 + counts / 1000), source


@pytest.mark.parametrize("method", ["dual", "stft"])
@pytest.mark.parametrize("wavelengths_nm", [np.linspace(800, 900, 1024), np.linspace(900, 800, 1376)])
def test_each_layer_has_its_own_peak_whichever_way_the_line_runs(wavelengths_nm, method):
    counts, source = two_colours(wavelengths_nm, lines=67)
    calibration = system(wavelengths_nm=wavelengths_nm, background=source, line_pitch_um=4, noise_db=[-50])
    results = liveoct.process(counts, SPECTRA, system=calibration, settings={"depth_spectra.method": method})
    _, depth, band = results.description.arrays["depth_spectra"].axes
    spectra = results["depth_spectra"][0]
    for depth_mm, peak_nm in ((0.36, 830), (0.64, 870)):
        cells = spectra[:, np.abs(depth.values() - depth_mm).argmin()]
        assert band.values()[cells.mean(axis=0).argmax()] == pytest.approx(peak_nm, abs=3)
        assert cells.min(axis=1) == pytest.approx(0) and cells.max(axis=1) == pytest.approx(1)
    assert np.isnan(spectra[:, depth.values() < 0.22]).all() and np.isnan(spectra[:, depth.values() > 0.8]).all()


def test_they_equal_plain_numpy_with_uneven_k_and_dispersion():
    settings = source_settings(scene="spheres-3", bscans=1, lines=128)
    feed, results = (
        liveoct.open("simulator", settings=settings),
        liveoct.process("simulator", SPECTRA, settings=settings),
    )
    found, band = results["depth_spectra"][0], results.description.arrays["depth_spectra"][2]
    known = np.isfinite(found[..., 0])
    expected = plain_spectra(next(iter(feed))["spectra"], feed.description, band.values(), known)
    assert known.sum() > 500 and np.sqrt(np.mean((found - expected)[known] ** 2)) < 0.02


def test_the_metrics_of_known_shapes():
    box = ((NM >= 820) & (NM < 860)).astype(float)[None]
    assert metrics.centre_of_mass(box, NM)[0, 0] == pytest.approx(839.5)
    assert metrics.acf_widths(box, 1.0)[0] == pytest.approx(2 * 40 * (1 - metrics.ACF_LEVELS))
    assert metrics.sub_bands(np.array([[1.0, 1, 0, 0, 0.5, 0.5], [0, 0, 0, 1, 0, 0]])) == pytest.approx(
        np.array([[1, 0, 0.5], [0, 0.5, 0]])
    )
    k = 2000 * np.pi / NM
    one_period_um, k = 2 * np.pi / np.ptp(k), k - (k[0] + k[-1]) / 2
    wave = 1 + np.cos(one_period_um * k - 0.5)
    assert metrics.phasor(wave[None], NM, one_period_um)[0] == pytest.approx(
        np.array([np.cos(0.5), np.sin(0.5)]) / 2, abs=0.015
    )


def test_principal_components_keep_their_sign_and_scores_their_size():
    shape, amounts = np.sin(np.linspace(0.5, 5, 40)), np.random.default_rng(0).normal(size=(200, 1))
    for sign in (1, -1):
        scores = Pca.fit(sign * amounts * shape, 3).scores(amounts * shape)
        assert np.diff(scores[:, 0]) == pytest.approx(np.diff(amounts[:, 0]) * np.sqrt(np.mean(shape**2)))


@pytest.mark.parametrize("places", [[0], [0, 10], [0, 10, 20]])
def test_shrinking_leaves_as_many_clusters_as_there_are_and_mds_puts_them_in_line(places):
    random = np.random.default_rng(1)
    features = np.concatenate([random.normal([place, -place / 2, 0], 1, (500, 3)) for place in places])
    centres = patterns.shrunk(features, patterns.k_means(features, 6), 0.25, [random.normal(0, 2**0.5, (500, 3))])
    assert centres[patterns.ordered(centres, centres), 0] == pytest.approx(places[::-1], abs=0.3)


def test_the_papers_threshold_merges_what_is_near_beside_the_rest():
    features = np.concatenate([np.random.default_rng(1).normal([x, 0], 1, (500, 2)) for x in (0, 10, 100)])
    centres = patterns.k_means(features, 3)
    assert [len(patterns.shrunk(features, centres, threshold, [])) for threshold in (0.05, 0.25)] == [
        3,
        2,
    ]


def test_a_cubic_map_keeps_neighbours_together():
    features = np.random.default_rng(0).uniform(-1, 1, (3000, 3)) * [3, 2, 1.5]
    places = patterns.som_places((6, 6, 6))[patterns.nearest(features, patterns.som(features, (6, 6, 6)))]
    assert all(np.corrcoef(places[:, axis], features[:, axis])[0, 1] > 0.9 for axis in range(3))


@pytest.mark.parametrize(
    ("keys", "settings", "words"),
    [
        ({"depth_pitch_um": 3}, {}, "give wavelengths_nm or band_nm"),
        ({"band_nm": [800, 840]}, {}, "wide_nm is 48, wider than the band of 40 nm"),
        ({"band_nm": [800, 900]}, {"method": "stft", "narrow_nm": 101}, "narrow_nm is 101, wider than the band"),
        ({"band_nm": [800, 900]}, {"narrow_nm": 0.1}, "narrow_nm is 0.1, under 4 samples"),
        ({"band_nm": [800, 900]}, {"narrow_nm": 48, "wide_nm": 8}, "swap them"),
        ({"content": "intensity", "band_nm": [800, 900]}, {}, "needs 'spectra'"),
    ],
)
def test_it_refuses_and_names_the_key(keys, settings, words):
    settings = {f"depth_spectra.{key}": value for key, value in settings.items()}
    with pytest.raises(InputError, match=words):
        liveoct.process(np.ones((8, 512)), SPECTRA, system=system(**keys), settings=settings)
