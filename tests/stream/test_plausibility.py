"""Data that are not what they are declared to be are refused with the likely key, and real scans never are."""

import json

import numpy as np
import pytest

import liveoct
from liveoct import InputError, LiveOCTError, System
from support import scripted, source_settings, system

AXSUN = {"dtype": "uint8", "samples": 1024, "content": "db", "db_per_count": 0.215}
DECAY = np.where(np.arange(512) >= 70, np.exp(-0.02 * (np.arange(512) - 70)), 0)
SPECKLE = (1 + 1000 * DECAY) * np.random.default_rng(0).exponential(size=(200, 512))


@pytest.fixture
def lab(data):
    def opened(case, settings=None):
        folder = data / "lab-files" / case
        own = folder / "s.toml"
        return liveoct.open(next(folder.glob("a.*")), own if own.exists() else None, settings)

    return opened


@pytest.fixture(scope="module")
def spectra(data):
    """Real lines of two interfaces, with their table."""
    with liveoct.open(data / "callisto/LP01_shift.raw") as feed:
        return feed[0, ::8] // 4, feed.description.system.k_positions


def first_frame(source, **keys):
    with liveoct.open(source, system(**keys)) as feed:
        return next(iter(feed))


def attenuation_per_mm(feed):
    return np.nanmedian(liveoct.process(feed, "attenuation")["attenuation_mean"][:, 8:, 80:110])


def mirror_width_px(feed):
    lines = liveoct.process(feed)["intensity"][0, :8]
    assert set(lines.argmax(axis=1)) == {175}
    return (lines > lines.max(axis=1, keepdims=True) / 4).sum(axis=1).max()


@pytest.mark.parametrize(
    ("case", "told"),
    [
        ("alternating-sweeps", "alternating_sweeps = true"),
        ("table-order-mismatch", "reverse the table wavelengths_nm"),
        ("big-endian-untold", "bytes swapped; check dtype"),
        ("packed-12", "packing = 'Mono12p'"),
        ("npy-transposed", r"source\.axes=sample,line"),
        ("npy-transposed-no-table", r"source\.axes=sample,line"),
        ("tiff-image-as-spectra", "give content"),
        ("db-as-intensity", "content = 'db'"),
        ("rolloff-as-loss", r"rolloff_db gives a change with depth of 15 dB, where -100 to 2\.5"),
        ("rolloff-columns-swapped", "rolloff_db gives a first depth of 90 mm, where 0 to 5"),
        ("wavelengths-angstrom", "wavelengths_nm gives a centre of 8400 nm, where 350 to 4500"),
        ("positions-without-pattern", "no pattern, without which width_mm, positions"),
        ("scan-keys-without-pattern", "no pattern, without which lag_lines, width_mm, height_mm, resonant"),
    ],
)
def test_a_labs_mistake_is_refused_with_its_key(lab, case, told):
    with pytest.raises(InputError, match=told):
        lab(case)


@pytest.mark.parametrize(
    ("case", "settings"),
    [
        ("alternating-sweeps", {"system.alternating_sweeps": True}),
        ("big-endian-untold", {"system.dtype": ">u2"}),
        ("npy-transposed", {"source.axes": "sample,line"}),
        ("wavelengths-five-digits", {}),
    ],
)
def test_with_that_key_the_mirror_is_sharp(lab, case, settings):
    assert mirror_width_px(lab(case, settings)) <= 3


@pytest.mark.parametrize(
    ("case", "settings"),
    [
        ("image-upside-down", {"system.flip_depth": True}),
        ("db-without-scale", {"system.db_per_count": 0.25}),
        ("db-as-intensity", {"system.content": "db"}),
    ],
)
def test_with_that_key_an_image_gives_its_attenuation(lab, case, settings):
    assert attenuation_per_mm(lab(case, settings)) == pytest.approx(4, rel=0.05)


def test_counts_of_no_known_size_are_shown_but_not_measured_even_from_a_recording(lab):
    assert np.median(liveoct.process(lab("db-without-scale"))["surface"]) == pytest.approx(70, abs=1)
    liveoct.process(lab("db-without-scale"), out="r.mcap")
    for source in (lab("db-without-scale"), "r.mcap"):
        with pytest.raises(InputError, match="db_per_count"):
            liveoct.process(source, "attenuation")


def test_an_unfinished_last_bscan_is_counted_and_said(lab, caplog):
    results = liveoct.process(lab("lag-drops-last-bscan"))
    assert (len(results["intensity"]), results.report["lost"]) == (3, 1)
    assert "after 185 of a sweep's 200 lines" in caplog.text


def test_positions_with_equal_neighbours_are_read(lab):
    with lab("positions-rounded") as feed:
        assert len(list(feed)) == 4


@pytest.mark.parametrize("decimals", [0, 1])
def test_a_rounded_table_is_restored(decimals):
    x = np.linspace(0, 1, 2048)
    true_nm = 790 + 110 * x - 9 * x**2 + 2 * x**3
    restored = system(wavelengths_nm=true_nm.round(decimals)).wavelengths_nm
    assert np.abs(restored - true_nm).max() < 0.1 * 10.0**-decimals


def test_a_row_that_stands_twice_is_no_rounding():
    table = np.linspace(800, 900, 1024)
    with pytest.raises(InputError, match="not monotonic"):
        system(wavelengths_nm=np.insert(table, 500, table[500]))


def packed(words):
    bits = np.unpackbits(words.astype("<u2").view(np.uint8).reshape(-1, 2), axis=1, bitorder="little")[:, :10]
    return np.packbits(bits, bitorder="little").view("<u2").reshape(-1, words.shape[1])


def every_other_reversed(lines):
    return np.where(np.arange(len(lines))[:, None] % 2, lines[:, ::-1], lines)


@pytest.mark.parametrize(
    ("damage", "told"),
    [
        (np.ndarray.byteswap, "bytes swapped"),
        (lambda lines: (lines - lines.mean(axis=0)).astype(np.int16).view(np.uint16), "as int16"),
        (lambda lines: lines.view(np.uint8), "words of 2 bytes"),
        (lambda lines: (lines / 3).astype(np.float32).byteswap(), "'>f4'"),
        (lambda lines: packed(lines >> 2), "Mono10p"),
        (lambda lines: lines.reshape(-1, 512), "repeat after about 1024 samples, not 512"),
        (lambda lines: lines.reshape(-1, 2048), "repeat after about 1024 samples, not 2048"),
        (lambda lines: lines.T, r"source\.axes"),
    ],
)
def test_other_misread_bytes_of_a_real_scan(spectra, damage, told):
    lines = np.ascontiguousarray(damage(spectra[0]))
    lines.tofile("a.bin")
    with pytest.raises(InputError, match=told):
        first_frame("a.bin", dtype=lines.dtype.name, lines=len(lines), samples=lines.shape[1])


def test_a_device_is_checked_too_and_the_check_can_be_turned_off(spectra):
    lines, table = spectra
    device = scripted(lambda: iter(lines[:32].byteswap().reshape(-1, 4, 1024)), samples=1024, self_paced=True)
    with pytest.raises(LiveOCTError, match="bytes swapped"):
        liveoct.process(device)
    with pytest.raises(InputError, match="reverse the table k_positions"):
        first_frame(lines[:, ::-1], k_positions=table)
    assert first_frame(lines[:, ::-1], k_positions=table, check_plausibility=False)


def test_alternating_sweeps_are_turned_once_before_a_pattern_and_not_again_in_a_replay(spectra):
    lines = spectra[0]
    keys = system(alternating_sweeps=True, scan={"pattern": "line", "lines": 25})
    liveoct.process(every_other_reversed(lines), system=keys, out="r.mcap")
    with liveoct.open("r.mcap", keys) as replay:
        assert np.array_equal(replay[:5].reshape(-1, 1024), lines[:125])


def test_a_recording_keeps_opening_with_what_it_was_made_with(spectra):
    doubtful = system(rolloff_db=[[0, 0], [2, 12]], check_plausibility=False)
    liveoct.process(spectra[0].byteswap(), system=doubtful, out="r.mcap")
    assert first_frame("r.mcap", check_plausibility=True)


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ({"band_nm": [12_600, 13_600]}, "band_nm gives a centre of 13100 nm"),
        ({"line_pitch_um": 0.01}, "line_pitch_um gives a pixel of 0.01 um"),
        ({"rolloff_db": [[0, 0], [2000, -10]]}, "a last depth of 2000 mm"),
        ({"rolloff_db": [[0, 1], [1, 0.6], [2, 0.2]]}, "look like shares"),
        ({"dispersion_rad": [30_000]}, "dispersion_rad gives a mean slope"),
        ({"db_per_count": 0.2}, "db_per_count does nothing to spectra"),
        ({"packing": "Mono12p"}, "packing is for files with no header"),
        ({"flip_depth": True}, "flip_depth does nothing to spectra"),
        ({"content": "db", "alternating_sweeps": True}, "alternating_sweeps does nothing to db"),
    ],
)
def test_other_calibrations_that_cannot_be(keys, told):
    with pytest.raises(InputError, match=told):
        first_frame(np.zeros((4, 256)), **keys)


def test_a_change_during_a_run_is_checked_too():
    with liveoct.run(np.zeros((2, 4, 64)), headless=True, loop=True) as run, pytest.raises(InputError, match="13100"):
        run.set({"system.band_nm": [12_600, 13_600]})


def test_real_images_are_no_spectra_and_linear_ones_are_no_decibels(data):
    image = first_frame(data / "coronary/001_093.tif", content="db", db_per_count=0.15)["intensity"]
    for stored, keys, told in (
        (image, {"content": "db"}, "check db_per_count"),
        (SPECKLE, {"content": "db"}, "give content as intensity or amplitude"),
        (10 * np.log10(SPECKLE) + 80, {"content": "intensity"}, "give content = 'db'"),
        (10 * np.log10(image), {}, "give content"),
    ):
        with pytest.raises(InputError, match=told):
            first_frame(stored, **keys)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_a_mirror_passes_at_any_depth(dtype):
    random, x = np.random.default_rng(0), np.linspace(0, 1, 1024, endpoint=False)
    for depth_px in (*range(4, 512, 17), 128, 205, 256, 341, 511):
        fringes = np.cos(2 * np.pi * (depth_px * x + random.uniform(size=(32, 1))))
        shares = np.exp(-10 * (x - 0.5) ** 2) * (1 + 0.9 * fringes) / 2 + random.uniform(0, 0.005, fringes.shape)
        (shares * (255 if dtype == "uint8" else 60_000)).astype(dtype).tofile("a.bin")
        assert first_frame("a.bin", dtype=dtype, samples=1024)


@pytest.mark.parametrize("content", ["intensity", "amplitude"])
def test_a_decay_with_added_noise_passes(content):
    assert first_frame(abs(DECAY + np.random.default_rng(0).normal(0, 0.05, (64, 512))), content=content)


def test_a_reflector_at_zero_delay_passes():
    settings = source_settings(scene="mirror", instrument="spectral-930", mirror_mm=0.02, bscans=1, lines=64)
    assert next(iter(liveoct.open("simulator", settings=settings)))


@pytest.mark.parametrize("keys", [{"flip_depth": True}, {"db_per_count": 0.5}, {"scan": {"skip_lines": 2}}])
def test_a_replay_refuses_a_key_that_comes_too_late(keys):
    recorded = {"content": "db", "db_per_count": 0.25}
    liveoct.process(np.zeros((4, 32)), system=recorded, out="r.mcap")
    assert first_frame("r.mcap", **recorded)
    with pytest.raises(InputError, match="which a replay can't change"):
        first_frame("r.mcap", **recorded | keys)


def test_complex_values_are_the_field():
    field = np.random.default_rng(0).normal(size=(2, 8, 32, 2)).view(np.complex128)[..., 0]
    results = liveoct.process(field, liveoct.Pipeline().with_stage(phase))
    assert np.allclose(results["phase"], np.angle(field), atol=1e-5)
    assert np.allclose(first_frame(field)["intensity"], abs(field[0]) ** 2, rtol=1e-5)


@liveoct.stage(gives="phase")
def phase(field):
    return np.angle(field)


def real_scans(data):
    volume = json.loads(next(data.glob("volume/calibration/*.json")).read_text())
    volume = system(raw_positions=volume["klinear"], dispersion_rad=volume["dispersion"], background="frame-mean")
    chirp = system(k_positions=str(data / "thorlabs-srr/derived_chirp.txt"))
    yield from ((path, System()) for path in [*data.glob("callisto/*"), *data.glob("mirror-series/*.tif")])
    yield from ((path, System()) for path in data.glob("surfaces/*.tif"))
    yield from ((path, volume) for path in data.glob("volume/cscan/*"))
    yield from ((path, chirp) for path in data.glob("thorlabs-srr/*/*") if path.read_bytes().startswith(b"headersize"))
    yield from ((path, system(**AXSUN)) for path in data.glob("axsun/*"))
    for own in data.glob("**/system.toml"):
        for path in own.parent.glob("**/*"):
            is_scan = path.suffix.lower() in (".npy", ".npz", ".tif", ".png", ".jpg", ".jpeg", ".dat")
            if is_scan and not any(word in path.name for word in ("background", "wavelengths", "truth", "mask")):
                yield path, own


def test_no_real_scan_is_refused(data):
    scans = list(real_scans(data))
    for path, calibration in scans:
        with liveoct.open(path, calibration) as feed:
            assert feed.description.system.check_plausibility and next(iter(feed))
    assert len(scans) > 140
