from pathlib import Path

import numpy as np
import pytest

import liveoct
from lab_files import octproz
from liveoct import InputError
from support import cli, system, write

T = np.linspace(0, 1, 1024)
RESAMPLING, DISPERSION = (0.535239, 871.817574, -170.633784, 97.249716), (0, 97, -96.625, -0.375)
SETTINGS = {"resampling": True, "dispersion_compensation": True}
SETTINGS |= {f"resampling_c{n}": c for n, c in enumerate(RESAMPLING)}
SETTINGS |= {f"dispersion_compensation_d{n}": d for n, d in enumerate(DISPERSION)}
CURVE, PHASE = (np.polyval(terms[::-1], T) for terms in (RESAMPLING, DISPERSION))
STRETCHED = np.polyval((100, -150, 1090, -8), T)


def mirror(curve=CURVE, frames=2, lines=8):
    """Counts that OCTproZ's chain would turn into a sharp peak, at pixel 100 in the first line and deeper in others."""
    place = np.interp(np.arange(1024), curve, np.arange(1024))
    depths = 100 + 5 * np.arange(lines)[:, None] + np.zeros((frames, 1, 1))
    return np.rint(2000 + 500 * np.cos(2 * np.pi * depths * place / 1024 + np.interp(place, np.arange(1024), PHASE)))


def as_octproz_does(counts, curve):
    even = np.array([np.interp(np.clip(curve, 0, 1021), np.arange(1024), line - 2000) for line in counts])
    return np.abs(np.fft.ifft(even * np.hanning(1024) * np.exp(1j * PHASE))[:, :512]) ** 2


def check_sharp(results, curve=CURVE):
    ours, theirs = results["intensity"][1], as_octproz_does(mirror(curve)[1], curve)
    assert ours.argmax(axis=1).tolist() == theirs.argmax(axis=1).tolist() == list(range(100, 140, 5))
    assert ours.max(axis=1) == pytest.approx(500**2, rel=0.05)


@pytest.mark.parametrize("keys", [{}, {"band_nm": (800, 900)}, {"band_nm": (900, 800)}])
def test_a_raw_recording_gives_octprozs_peaks_whichever_band_is_added(keys):
    path = octproz("20260101_a_b", mirror().astype("<u2"), **SETTINGS)
    check_sharp(liveoct.process(path, system=system(**keys)))
    assert liveoct.info("20260101_a_b_meta.txt")["frames"] == 2


def test_shifted_bits_flipped_bscans_and_a_clamped_curve_beside_the_recording():
    counts = mirror(STRETCHED).astype("<u2") << 4
    counts[0] = counts[0, ::-1]
    write(
        "curve.csv",
        "Sample Number;Sample Value\n" + "".join(f"{n};{x}\n" for n, x in enumerate(STRETCHED.clip(0, 1021))),
    )
    own = {
        "bitshift": True,
        "flip_bscans": True,
        "custom_resampling": True,
        "custom_resampling_filepath": "C:/oct/curve.csv",
    }
    results = liveoct.process(octproz("scan", counts, **SETTINGS | own))
    check_sharp(results, STRETCHED)
    assert np.array_equal(*results["intensity"]) and results["bscan"].tolist() == [0, 1]
    Path("curve.csv").unlink()
    with pytest.raises(InputError, match=r"curve\.csv'; put that file beside it"):
        liveoct.open("scan_raw.raw")


@pytest.mark.parametrize(
    ("dtype", "bits", "full"), [("u1", 8, 255), ("<u2", 12, 4095), ("<u2", 14, 65_535), ("<f4", 12, 1)]
)
@pytest.mark.parametrize("log", [True, False])
def test_a_processed_recording_gets_its_scale_back(dtype, bits, full, log):
    x = np.random.default_rng(0).uniform(35, 85, (2, 8, 64))
    stored = full * 0.8 * ((x - 30) / (90 - 30) + 0.1)
    options = {"record": {"save_as_32_bit_float": full == 1}, "acquisition": {"bit_depth": bits}}
    path = octproz(
        "scan",
        (stored + 0.5 * (full > 1)).astype(dtype),
        "processed",
        log=log,
        min=30,
        max=90,
        coeff=0.8,
        addend=0.1,
        **options,
    )
    intensity = liveoct.process(path)["intensity"]
    assert (10 * np.log10(intensity) if log else np.sqrt(intensity)) == pytest.approx(
        x, abs=max(40 / full * (full > 1), 1e-3)
    )


@pytest.mark.parametrize("active", ["Camera", "", None])
def test_sizes_that_may_be_another_systems_are_not_used(active):
    path = octproz("scan", mirror().astype("<u2"), active=active, acquisition={"width": 512}, **SETTINGS)
    with pytest.raises(InputError, match="give samples, lines and bits"):
        liveoct.open(path)
    check_sharp(liveoct.process(path, system=system(samples=1024, lines=8, bits=12)))
    with pytest.raises(InputError, match="20 bits"):
        liveoct.open(path, system(samples=1024, lines=8, bits=20))


def test_the_virtual_systems_size_is_used_only_with_a_warning(caplog):
    path = octproz("scan", mirror().astype("<u2"), **SETTINGS)
    liveoct.open(path, system(samples=1024, lines=8)).close()
    assert "virtual" not in caplog.text
    liveoct.open(path).close()
    assert "8 lines of 1024 samples, as its virtual system has them" in caplog.text


def test_its_settings_become_a_system_file():
    octproz("scan", mirror().astype("<u2"), **SETTINGS)
    ran = cli("import-octproz", "scan_meta.txt", "--out", "scanner.toml")
    assert ran.returncode == 0, ran.stderr
    check_sharp(liveoct.process(mirror(), system="scanner.toml", settings={"system.band_nm": [1260, 1360]}))
    assert "exists" in cli("import-octproz", "scan_meta.txt", "--out", "scanner.toml").stderr


def test_a_sinusoidal_scan_gets_evenly_spaced_lines_after_its_flip():
    lines = 200
    along = (1 - np.cos(np.pi * np.arange(lines) / lines)) / 2
    counts = np.rint(1000 * np.stack([along[::-1], along])[..., None] + np.zeros(64)).astype("<u2")
    path = octproz("scan", counts, flip_bscans=True, sinusoidal_scan_correction=True)
    places = liveoct.open(path, {"check_plausibility": False})[:, :, 0] / 1000
    assert np.abs(places - np.arange(lines) / lines).max() < np.pi / 4 / lines + 1e-3
