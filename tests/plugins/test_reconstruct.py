import numpy as np
import pytest

import liveoct
from liveoct import LineFlag, Pipeline
from liveoct_plugins.bench.baselines import plain_reconstruction
from liveoct_plugins.numerics.kernel import fast_log
from liveoct_plugins.reconstruction.transform import Transform
from support import system

RECONSTRUCT = Pipeline().with_stage("reconstruct")


def reconstruct(spectra, settings=None, **values):
    results = liveoct.process(spectra, RECONSTRUCT, system=system(**values), settings=settings)
    return results["intensity"][0], results["line_flags"][0]


def uneven(samples):
    """Places on the even k axis, 15% too dense at one end and too sparse at the other."""
    t = np.linspace(0, 1, samples)
    return (samples - 1) * (t + 0.15 * t * (1 - t))


def mirrors(places, depths_px, dispersion=(0, 0), amplitude=100):
    x = 2 * places / (len(places) - 1) - 1
    phase = 2 * np.pi * np.outer(depths_px, places) / len(places) + dispersion[0] * x**2 + dispersion[1] * x**3
    return amplitude * np.cos(phase)


@pytest.mark.parametrize("samples", [512, 999, 1024, 1376, 1664, 2048, 2500])
def test_it_matches_a_direct_fourier_sum_at_any_length(samples):
    places, depths = uneven(samples), np.arange(samples // 2)
    scatterers = np.random.default_rng(0).normal(size=(7, samples // 4)) * (depths[: samples // 4] > 8)
    spectra = scatterers @ mirrors(places, depths[: samples // 4], (20, -5), 1)
    intensity, _ = reconstruct(spectra, k_positions=places, dispersion_rad=[20, -5], background=np.zeros(samples))
    x = 2 * places / (samples - 1) - 1
    window = np.cos(np.pi / 2 * x) ** 2 * np.gradient(places)
    waves = np.exp(-1j * (2 * np.pi * np.outer(places, depths) / samples + (20 * x**2 - 5 * x**3)[:, None]))
    direct = abs((spectra * window) @ waves) * 2 / window.sum()
    assert intensity.shape == direct.shape
    assert np.linalg.norm(np.sqrt(intensity) - direct) < 0.015 * np.linalg.norm(direct)


@pytest.mark.parametrize("interpolation", ["linear", "cubic", "quintic"])
@pytest.mark.parametrize("window", ["hann", "hamming", "blackman", "gauss", "tukey", "none"])
def test_a_fringe_of_amplitude_a_peaks_at_a_squared_at_every_depth(window, interpolation):
    depths, settings = (
        np.arange(40, 430, 30),
        {"reconstruct.window": window, "reconstruct.interpolation": interpolation},
    )
    spectra = mirrors(uneven(1024), depths)
    intensity, _ = reconstruct(spectra, settings, k_positions=uneven(1024), background=np.zeros(1024))
    assert (intensity.argmax(axis=1) == depths).all()
    np.testing.assert_allclose(intensity.max(axis=1), 100**2, rtol=0.015)


def test_every_way_of_stating_the_calibration_gives_the_same_sharp_peak():
    wavelengths = np.linspace(800, 900, 1024)
    k = 1 / wavelengths
    rising = (k - k.min()) / np.ptp(k) * 1023
    spectra, x = mirrors(rising, [200], (30, 8)), np.linspace(-1, 1, 1024)
    inverse = np.interp(np.arange(1024), 1023 - rising, np.arange(1024))
    for lines, values in [
        (spectra, {"wavelengths_nm": wavelengths}),
        (spectra[:, ::-1], {"wavelengths_nm": wavelengths[::-1]}),
        (spectra, {"k_positions": 1023 - rising, "band_nm": (800, 900)}),
        (spectra, {"raw_positions": inverse, "band_nm": (800, 900)}),
        (spectra[:, ::-1], {"k_positions": rising[::-1]}),
        (spectra, {"wavelengths_nm": wavelengths, "dispersion_rad": 30 * x**2 + 8 * x**3}),
    ]:
        intensity, _ = reconstruct(lines, **{"dispersion_rad": [30, 8], "background": np.zeros(1024)} | values)
        np.testing.assert_allclose(intensity[0, 199:202], [2500, 10_000, 2500], rtol=0.01)


@pytest.mark.parametrize("samples", [16, 50, 1376])
def test_the_kernel_equals_its_plain_version(samples):
    spectra = np.random.default_rng(1).normal(size=(7, samples)).astype("f4")
    transform, background = Transform(uneven(samples), np.linspace(0, 9, samples) ** 2), spectra.mean(axis=0)
    limits = np.repeat(np.float32([[-np.inf], [np.inf]]), samples, axis=1)
    intensity = np.empty((7, samples // 2), "f4")
    transform(liveoct.read_only(spectra), background, limits, intensity, np.zeros(7, "u1"))
    np.testing.assert_allclose(intensity, plain_reconstruction(transform, spectra, background), rtol=1e-3, atol=1e-7)


def test_with_no_background_a_flat_mirror_stays_and_the_user_is_told(caplog):
    spectra = 2000 * np.exp(-(np.linspace(-1.5, 1.5, 1024) ** 2)) + mirrors(np.arange(1024.0), [100] * 20)
    intensity, _ = reconstruct(spectra)
    assert intensity[0, 100] == pytest.approx(100**2, rel=0.01) and intensity[0, :80].max() < 0.1
    assert "depth pixel 100" in caplog.text and "frame-mean" in caplog.text
    assert reconstruct(spectra, background="frame-mean")[0].max() < 1e-3


def test_noise_alone_raises_no_warning(caplog):
    reconstruct(np.random.default_rng(0).normal(1000, 3, (64, 1024)))
    assert not caplog.text


@pytest.mark.parametrize("background", [np.full(256, 2000), "frame-mean", None])
def test_bad_lines_are_flagged_and_spoil_only_themselves(background):
    spectra = 2000 + np.random.default_rng(0).normal(0, 30, (12, 256))
    spectra[1, 7], spectra[2, 200], spectra[4, 9], spectra[7] = np.nan, 4095, np.inf, 0
    intensity, flags = reconstruct(spectra, bits=12, background=background)
    bad = {1: LineFlag.NOT_FINITE, 2: LineFlag.SATURATED, 4: LineFlag.NOT_FINITE, 7: LineFlag.NO_SIGNAL}
    assert flags.tolist() == [bad.get(line, 0) for line in range(12)]
    assert np.isnan(intensity[flags > 0]).all()
    assert np.array_equal(intensity[flags == 0], reconstruct(spectra[flags == 0], bits=12, background=background)[0])


@pytest.mark.parametrize(
    ("dtype", "level", "count", "saturated"),
    [
        ("u2", 2000, 0, True),
        ("u2", 20, 0, False),
        ("i2", 0, -2048, True),
        ("i2", 0, 2047, True),
        ("i2", 0, 2046, False),
    ],
)
def test_clipping_at_either_end_is_saturation(dtype, level, count, saturated):
    spectra = (level + np.arange(64) % 3).astype(dtype)
    spectra[30] = count
    assert reconstruct(spectra, bits=12, background=np.full(64, level))[1][0] == saturated


def test_the_brightest_pixels_of_the_real_interfaces(data):
    intensity = liveoct.process(data / "callisto/LP01_shift.raw")["intensity"][0]
    peaks = [15 + intensity[line - 10 : line + 10, 15:].mean(axis=0).argmax() for line in (100, 300, 700)]
    np.testing.assert_allclose(peaks, [110, 192, 352], atol=3)


def test_the_fast_logarithm():
    values = np.float32([1e-30, 0.01, 0.7071, 0.7072, 1, 1.0001, 1.4143, 2, 1e30])
    np.testing.assert_allclose([fast_log(value) for value in values], np.log(values.astype(float)), rtol=1e-6)
