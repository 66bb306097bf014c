"""`calibrate --phantom`, and what is said until it has been done."""

import csv
import json
from pathlib import Path

import av
import h5py
import numpy as np
import pydicom
import pytest

import liveoct
from liveoct import InputError, System, load_system
from liveoct_plugins.calibration.api import calibrate
from support import cli, depth_um, source_settings, system

VALUES = (2.5, 4.5, 8)
ALL = ["roll-off", "focus", "multiple scattering"]


@pytest.fixture
def series(data):
    return data / "phantom-series"


def phantoms(series, values=VALUES):
    return [(series / f"phantom-{own:g}.npy", value) for own, value in zip(VALUES, values, strict=False)]


def test_tissue_reads_right_at_both_distances_and_at_every_depth(series):
    words = [word for path, value in phantoms(series) for word in ("--phantom", f"{path}={value}")]
    done = cli("calibrate", "--system", series / "system.toml", *words, "--out", "new.toml")
    assert (done.returncode, done.stderr) == (0, "")
    assert "left out" in done.stdout and Path("new.report.html").read_text().count("<td>phantom-") == 12
    for per_mm in (3.5, 6.2):
        results = liveoct.process(series / f"tissue-{per_mm}.npy", "attenuation", system="new.toml")
        np.testing.assert_allclose(np.nanmean(results["en_face"], axis=(1, 2)), per_mm, rtol=0.05)
        below_um = depth_um(results, results["surface"])
        for top_um in range(240, 1200, 300):
            slab = results["attenuation"][(below_um > top_um) & (below_um < top_um + 300)]
            assert np.nanmean(slab) == pytest.approx(per_mm, rel=0.06)
    assert not results.description.uncorrected and results.description.arrays["attenuation"].label == "attenuation"


def test_a_hidden_instrument_of_short_range_with_another_kind_of_tail():
    def scan(per_mm, distances_um, first_bscan, **more):
        values = {"scene": "phantom", "instrument": "spectral-930", "layers_per_mm": per_mm, "bscans": 16, **more}
        settings = source_settings(multiple_scattering=0.6, snr_db=38, **values)
        feeds = [liveoct.open("simulator", settings=settings | {"source.closer_um": um}) for um in distances_um]
        frames = (next(f for f in feed if f.header.seq == number) for number, feed in enumerate(feeds, first_bscan))
        return np.array([frame["spectra"] for frame in frames]), feeds[0].description

    for index, per_mm in enumerate(VALUES):
        spectra, known = scan([per_mm], (250, 100, -100, -300), 4 * index)
        np.save(f"{per_mm}.npy", spectra)
    told = known.system.model_dump(include={"simulated", "bits", "wavelengths_nm", "dispersion_rad", "line_pitch_um"})
    start = System(**told, background=known.reference_lines.mean(axis=0))
    result = calibrate([], "new.toml", system=start, phantoms=[(f"{value}.npy", value) for value in VALUES])
    assert (result.system.focus_mm, result.system.rayleigh_mm) == pytest.approx((0.45, 0.35), rel=0.1)
    assert all(abs(reading.left_out / reading.per_mm - 1) < 0.08 for reading in result.readings)
    for per_mm in (3.5, 6.2):
        results = liveoct.process(scan([per_mm], (100, -300), 12)[0], "attenuation", system="new.toml")
        np.testing.assert_allclose(np.nanmean(results["en_face"], axis=(1, 2)), per_mm, rtol=0.05)
    layered = liveoct.process(scan([6.2, 2.5], (100, 0), 14, layer_um=260)[0], "attenuation", system="new.toml")
    below_um = depth_um(layered, layered["surface"])
    assert np.nanmean(layered["attenuation"][(below_um > 40) & (below_um < 240)]) == pytest.approx(6.2, rel=0.06)
    assert np.nanmean(layered["attenuation"][(below_um > 280) & (below_um < 600)]) == pytest.approx(2.5, rel=0.1)


def test_two_phantoms_are_said_to_be_no_test_and_a_known_focus_stays(series):
    start = load_system(series / "system.toml")
    assert "can't be left out" in calibrate([], "two.toml", system=start, phantoms=phantoms(series)[::2]).notes[0]
    focused = start.overridden_by(system(focus_mm=0.9, rayleigh_mm=0.95))
    assert calibrate([], "known.toml", system=focused, phantoms=phantoms(series)).system.rayleigh_mm == 0.95


@pytest.mark.parametrize(
    ("values", "cause"),
    [((8, 4.5, 2.5), "no calibration fits"), ((2.5,), "two phantoms"), ((25, 45, 80), "per mm, from 0.5 to 20")],
)
def test_wrong_values_are_refused_and_nothing_is_written(series, values, cause):
    with pytest.raises(InputError, match=cause):
        calibrate([], "new.toml", system=series / "system.toml", phantoms=phantoms(series, values))
    assert not list(Path().iterdir())


def test_phantoms_at_one_distance_or_out_of_view_are_refused(series):
    for path, _ in phantoms(series):
        np.save(path.name, np.load(path)[:1])
    with pytest.raises(InputError, match="distances"):
        calibrate([], "new.toml", system=series / "system.toml", phantoms=phantoms(Path()))
    air = np.load(series / "background.npy") + np.random.default_rng(0).normal(0, 3, (64, 1024))
    np.save("phantom-8.npy", air)
    with pytest.raises(InputError, match="shows no phantom in most lines: they are 'air'"):
        calibrate([], "new.toml", system=series / "system.toml", phantoms=phantoms(Path()))
    assert "as in phantom.npy=4.5" in cli("calibrate", "--phantom", "phantom-8.npy", "--out", "new.toml").stderr


@pytest.mark.parametrize("table", [[[1, 0], [2, 1]], [[0, 0], [1, 5]], [[0, 0], [0, 1]], [0, 1]])
def test_an_impossible_table_is_refused(table):
    with pytest.raises(InputError, match="multiple_scattering"):
        system(multiple_scattering=table)


def test_until_then_the_terminal_and_each_export_say_what_is_uncorrected(series):
    def export(name):
        return liveoct.process(series / "tissue-6.2.npy", "attenuation", system=series / "system.toml", out=name)

    given = (series / "tissue-6.2.npy", "--system", series / "system.toml", "--pipeline", "attenuation")
    for done in (cli("process", *given, "--out", "a.csv"), cli("run", *given, "--headless")):
        assert f"not corrected for {', '.join(ALL)}" in done.stdout and not done.stderr
    with Path("a.csv").open() as file:
        assert {(row["uncorrected"], row["line_state"]) for row in csv.DictReader(file)} == {
            (" + ".join(ALL), "tissue")
        }
    assert all(export(f"a.{suffix}").report["uncorrected"] == ALL for suffix in ("npz", "h5", "mp4", "dcm"))
    with np.load("a.npz") as npz, h5py.File("a.h5") as hdf5, av.open("a.mp4") as video:
        records = (str(npz["metadata"]), hdf5.attrs["metadata"], video.metadata["comment"])
        assert [json.loads(record)["uncorrected"] for record in records] == [ALL] * 3
        assert npz["line_state_names"][0] == hdf5["line_state"].attrs["class_names"][0] == "tissue"
    assert ", ".join(ALL) in pydicom.dcmread("a-attenuation_mean.dcm").ImageComments
    for name in ("a.nrrd", "a.ome.tif"):
        export(name)
        assert b"multiple scattering" in Path(name).read_bytes()
    assert (
        "not corrected"
        not in cli("process", "simulator", "--pipeline", "attenuation", "--frames", 1, "--out", "b.csv").stdout
    )
