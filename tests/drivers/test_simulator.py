"""The simulator against closed forms, through a direct Fourier sum that no stage has a part in."""

import numpy as np
import pytest

import liveoct
from support import source_settings


def simulate(**values):
    feed = liveoct.open("simulator", settings=source_settings(**{"truth": True, "bscans": 1} | values))
    return feed.description, list(feed)


def power(description, spectra):
    k = 2e6 * np.pi / description.system.wavelengths_nm
    x = 2 * (k - k.min()) / np.ptp(k) - 1
    z = np.arange(description.depths) * description.depth_pitch_mm
    phase = 2 * np.outer(k, z) + (description.system.dispersion_rad @ [x**2, x**3])[:, None]
    fringes = (spectra - description.reference_lines.mean(axis=0)) * np.cos(np.pi / 2 * x) ** 2
    return abs(fringes @ np.exp(-1j * phase)) ** 2


@pytest.mark.parametrize("instrument", ["swept-1310", "spectral-930"])
def test_the_signal_has_the_stated_snr_decay_and_speckle(instrument):
    description, (frame,) = simulate(instrument=instrument, scene="phantom", layers_per_mm=[4], snr_db=30, lines=2048)
    image, noise = power(description, frame["spectra"]), power(description, description.reference_lines).mean()
    surface, pitch_mm, optics = frame["true_surface"][:, None], description.tissue_pitch_mm(), description.system
    pixels = np.round(surface).astype(int) + np.arange(5, round(0.3 / pitch_mm))
    depth_mm, tissue = (pixels - surface) * pitch_mm, np.take_along_axis(image, pixels, 1)

    def sensitivity(pixels, surface):
        focus_mm = (optics.focus_mm - surface * description.depth_pitch_mm) * 1.36
        s = np.pi / 2 * pixels / description.depths
        rolloff = (np.sin(s) / s) ** 2 * np.exp(-((s * optics.rolloff_w) ** 2) / np.log(4)) if optics.rolloff_w else 1
        return rolloff / (1 + (((pixels - surface) * pitch_mm - focus_mm) / (1.36 * optics.rayleigh_mm)) ** 2)

    at_surface = 1000 * noise / sensitivity(np.median(surface), np.median(surface))
    speckle = tissue / (at_surface * sensitivity(pixels, surface) * np.exp(-8 * depth_mm) + noise)
    for half in np.array_split(speckle, 2, axis=1):
        assert half.mean() == pytest.approx(1, abs=0.05)
        assert half.std() == pytest.approx(1, abs=0.06)
    assert image[:, 10:30].mean() == pytest.approx(noise, rel=0.05)


def test_counts_are_quantised_with_shot_noise_and_a_fixed_pattern():
    description, (frame,) = simulate()
    assert frame["spectra"].dtype == np.uint16 and 0 < frame["spectra"].min() < frame["spectra"].max() < 4095
    mean, variance = description.reference_lines.mean(axis=0), description.reference_lines.var(axis=0)
    assert np.polyfit(mean, variance, 1)[0] == pytest.approx(1 / 200, rel=0.1)
    assert np.diff(mean, 2).std() > 10 * np.sqrt(6 * variance.mean() / 256)
    assert (
        np.ptp(np.diff(1 / description.system.wavelengths_nm))
        > 0.03 * abs(np.diff(1 / description.system.wavelengths_nm)).mean()
    )


def test_the_brain_has_an_uneven_surface_and_a_graded_tumour():
    _, frames = simulate(bscans=41, lines=400)
    middle, edge = frames[20]["true_attenuation"], frames[0]["true_attenuation"]
    assert np.ptp(frames[20]["true_surface"]) > 10
    assert (np.nanmin(middle), np.nanmax(middle), np.nanmin(edge)) == pytest.approx((3.5, 6.2, 6.2))
    assert np.count_nonzero((middle > 4) & (middle < 5.7)) > 1000


def test_the_seed_decides_the_counts():
    first, again, other = (simulate(lines=8, seed=seed)[1][0]["spectra"] for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_in_the_surgery_scene_a_zero_takes_away_what_it_has_by_default():
    def field(**values):
        frames = simulate(scene="surgery", samples=256, repeats=2, **values)[1]
        return set(frames[0]["true_state"]), np.ptp([frame["true_surface"] for frame in frames], axis=0).max()

    states, pulse_px = field()
    assert states == {0, 1, 2} and pulse_px > 0.5
    assert field(pulsation_um=0, steel_um=0) == ({0, 1}, 0)
    assert field(blood_um=0, vessel_um=0)[0] == {0, 2}
    assert field(blood_um=0, blood_width_um=0, vessel_um=0, steel_um=0, closer_um=0, pulsation_um=0) == ({0}, 0)
