import zipfile
from pathlib import Path

import numpy as np
import pytest

import liveoct
from lab_files import ELECTRONS, fringes, raw_entry, thorlabs
from liveoct import InputError
from support import system

CHIRP = 255 * (np.linspace(0, 1, 256) + 0.15 * np.linspace(0, 1, 256) * np.linspace(1, 0, 256))
COUNTS, REFERENCE = fringes(40, frames=12, k=CHIRP)
INSTRUMENT = {"BytesPerPixel": 2, "RawDataIsSigned": "False", "BitDepth": 12, "BinaryToElectronCountScaling": ELECTRONS}
IMAGE = {"SizePixel": {"SizeZ": 128, "SizeX": 10, "SizeY": 6}, "SizeReal": {"SizeZ": 0.384, "SizeX": 2, "SizeY": 0.3}}


def written(entries, tables=(), **options):
    options = {"Instrument": INSTRUMENT, "Image": IMAGE, "Acquisition": {"RefractiveIndex": 1}} | options
    return thorlabs("scan.bin", entries, {"Chirp": CHIRP, "OffsetErrors": np.full(256, 900), **dict(tables)}, **options)


def check_sharp(path, frames=12, **options):
    """The reflector is at its depth with its power, and the reference's pattern at pixel 37 is gone."""
    intensity = liveoct.process(path, **options)["intensity"]
    assert intensity.shape == (frames, 20, 128)
    for frame, image in enumerate(intensity):
        assert (image.argmax(axis=1) == 40 + 10 * (frame % 5)).all()
        assert image.max(axis=1) == pytest.approx(100**2, rel=0.03) and image[:, :36].max() < 2


@pytest.mark.parametrize("options", [{}, {"slash": "/"}, {"zipped": False}])
def test_a_volume_with_repeats_and_a_drifting_reference(options):
    drift = 8 * np.arange(12)[:, None] * np.cos(0.5 * np.arange(256)).round()
    entries = {f"Spectral{n}": raw_entry(COUNTS[n] + drift[n], REFERENCE + drift[n], between=3) for n in range(12)}
    path = written(entries, Acquisition={"RefractiveIndex": 1, "SpeckleAveraging": {"SlowAxis": 2}}, **options)
    check_sharp(path)
    feed = liveoct.open(path)
    assert np.array_equal(feed[:], COUNTS + drift[:, None])
    assert [frame.header.place for frame in feed] == [(0, bscan, repeat) for bscan in range(6) for repeat in range(2)]
    assert [feed.description.axis(name).step for name in ("line", "depth", "bscan")] == pytest.approx(
        [0.1, 0.003, 0.05]
    )
    feed.close()
    liveoct.process(path, liveoct.Pipeline(), out="again.mcap")
    check_sharp("again.mcap")


def test_a_first_entry_of_reference_alone_and_frames_that_the_header_leaves_out():
    entries = {"Spectral0": raw_entry(None, REFERENCE), "Spectral1": raw_entry(COUNTS[0])}
    check_sharp(written(entries | {f"Spectral{n + 1}": (raw_entry(COUNTS[n])[0], None) for n in range(1, 12)}))


@pytest.mark.parametrize(("dtype", "signed"), [("<i2", "True"), ("<u4", "False"), ("<i4", "true")])
def test_with_no_reference_lines_the_stored_spectrum_is_in_electrons(dtype, signed):
    shift = 1400 * (signed != "False")
    entries = {f"Spectral{n}": raw_entry(COUNTS[n] - shift, dtype=dtype) for n in range(2)}
    instrument = INSTRUMENT | {"BytesPerPixel": int(dtype[-1]), "RawDataIsSigned": signed}
    check_sharp(written(entries, {"ApodizationSpectrum": ELECTRONS * (REFERENCE - shift)}, Instrument=instrument), 2)


def test_both_cameras_load_each_with_its_own_reference_and_chirp():
    entries = {f"Spectral{n}": raw_entry(COUNTS[n], REFERENCE) for n in range(4)}
    entries |= {f"Spectral{n}_Cam1": raw_entry(COUNTS[n + 6], REFERENCE + 10 * n) for n in (1, 3)}
    path = written(entries, {"Chirp_Cam1": np.arange(256.0)})
    liveoct.process(path, liveoct.Pipeline(), out="again.mcap")
    for source in (path, "again.mcap"):
        with liveoct.open(source) as feed:
            frames = list(feed)
        assert np.array_equal([frame["spectra"] for frame in frames], COUNTS[:4])
        assert ["channel_1" in frame for frame in frames] == [False, True, False, True]
        assert np.array_equal(frames[3]["channel_1"], COUNTS[9])
        assert frames[3]["channel_1_reference"] == pytest.approx(REFERENCE + 30, abs=1)
        assert np.array_equal(feed.description.arrays["channel_1"].attrs["k_positions"], np.arange(256))
    with liveoct.open(path, settings={"source.camera": 0}) as feed:
        assert list(feed.description.arrays) == ["spectra"]


def test_headers_that_the_sdk_got_wrong_the_second_camera_and_the_mode_of_one_line():
    block, attributes = raw_entry(COUNTS[0], REFERENCE)
    check_sharp(written({"Spectral0": (block, attributes | {"SizeX": 20, "SizeY": 6})}), 1)
    without_scan = {key: value for key, value in attributes.items() if "Scan" not in key}
    entries = {"Spectral0": raw_entry(COUNTS[3], REFERENCE), "Spectral0_Cam1": (block, without_scan)}
    check_sharp(written(entries, {"Chirp_Cam1": CHIRP}), 1, settings={"source.camera": 1})
    entries = {"SpectralFloat": (COUNTS[0].astype("<f4"), {"Type": "Raw", "SizeZ": 256, "BytesPerPixel": 4})}
    check_sharp(written(entries, {"ApodizationSpectrum": ELECTRONS * REFERENCE}), 1)


def test_the_vendors_image_where_there_are_no_raw_frames_or_it_is_asked_for():
    db = np.random.default_rng(0).uniform(0, 60, (6, 10, 128)).astype("<f4")
    image = {"Intensity": (db, {"Type": "Real", "SizeZ": 128, "SizeX": 10, "SizeY": 6})}
    assert liveoct.process(written(image))["intensity"] == pytest.approx(10 ** (db / 10), rel=1e-4)
    both = written(image | {"Spectral0": raw_entry(COUNTS[0], REFERENCE)})
    with liveoct.open(both, settings={"source.processed": True}) as feed:
        assert feed[4] == pytest.approx(10 ** (db[4] / 10), rel=1e-4)
    field = {"Complex": ((db[0] * (0.6 + 0.8j)).astype("<c8"), {"SizeZ": 128, "SizeX": 10})}
    assert liveoct.process(written(field))["intensity"][0] == pytest.approx(db[0] ** 2, rel=1e-4)


def test_a_missing_frame_is_a_gap_and_an_ambiguous_depth_names_both_choices(caplog):
    entries = {f"Spectral{n}": raw_entry(COUNTS[n], REFERENCE) for n in range(4)}
    path = written(entries | {"Spectral2": (None, entries["Spectral2"][1])}, Acquisition={"RefractiveIndex": 1.5})
    facts = liveoct.info(path)
    assert (facts["frames"], facts["complete"], facts["depth_pitch_um"]) == (3, False, None)
    assert facts["gaps"] == [{"frames": 1, "cause": "missing from the file", "first_seq": 2}]
    assert "system.depth_pitch_um=3 or 4.5" in caplog.text
    assert liveoct.process(path, system=system(depth_pitch_um=3))["bscan"].tolist() == [0, 1, 3]


def test_what_is_cut_too_large_or_another_makers_is_named():
    block, attributes = raw_entry(COUNTS[0], REFERENCE)
    whole = written({"Spectral0": (block, attributes)}).read_bytes()
    Path("cut.oct").write_bytes(whole[: len(whole) // 2])
    with zipfile.ZipFile("other.oct", "w") as archive:
        archive.writestr("scan.xml", "")
    with zipfile.ZipFile("huge.oct", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("Header.xml", " " * 33_000_000)
    for name, words in (("cut", "cut or damaged"), ("other", "no format"), ("huge", "limit of 32 MB")):
        with pytest.raises(InputError, match=f"{name}.oct.*{words}"):
            liveoct.open(f"{name}.oct")
    for change, words in (({"SizeZ": 300}, "no whole lines of 300"), ({"ScanRegionEnd0": 26}, "don't lie in its 25")):
        with pytest.raises(InputError, match=words):
            liveoct.open(written({"Spectral0": (block, attributes | change)}))
