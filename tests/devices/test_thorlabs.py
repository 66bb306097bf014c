"""The driver, on a fake of the vendor's package that serves the lines of a real export, and that export's reader."""

import sys
import zipfile
from itertools import islice
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import liveoct
from liveoct.testing import check_source
from support import source_settings, system

HEADER = """<Ocity><DataFiles><DataFile Type="Raw" ApoRegionStart0="144" ApoRegionEnd0="169" ScanRegionStart0="327"
ScanRegionEnd0="328">data\\Spectral0.data</DataFile></DataFiles></Ocity>"""
SCAN = {"pattern": "line", "lines": 1, "width_mm": 1}


@pytest.fixture
def folder(data):
    return data / "thorlabs-srr"


@pytest.fixture
def sdk(folder, monkeypatch):
    lines = np.fromfile(folder / "trial1/AScanRaw.csv", "<u2", offset=144).reshape(328, 2048)
    sdk, served = mock.MagicMock(), []
    raw, acquisition = sdk.RawData.return_value, sdk.OCTSystem.return_value.dev.acquisition

    def get_raw_data(buffer):
        assert acquisition.start.call_count == acquisition.stop.call_count + 1
        served.append(len(served))
        buffer.shape, buffer.lost_frames = (2048, 328, 1), 2 * (served[-1] == 3)
        buffer.to_numpy.return_value = (lines + served[-1] % 2).reshape(328, 2048, 1)

    def save(path):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("Header.xml", HEADER)
            archive.writestr("data\\Chirp.data", np.loadtxt(folder / "derived_chirp.txt").astype("<f4").tobytes())

    acquisition.get_raw_data, sdk.OCTFile.return_value.save, raw.lost_frames = get_raw_data, save, 0
    monkeypatch.setitem(sys.modules, "pyspectralradar", sdk)
    monkeypatch.setitem(sys.modules, "pyspectralradar.types", sdk.types)
    yield
    assert acquisition.start.call_count == acquisition.stop.call_count > 0


@pytest.mark.parametrize("name", ["trial1/AScanRaw.csv", "trial2/AScanRawSRR.csv"])
def test_an_export_gives_the_vendors_a_scan(folder, name):
    ((line,),) = liveoct.process(folder / name, system=system(k_positions=str(folder / "derived_chirp.txt")))[
        "intensity"
    ]
    theirs = np.array((folder / name).with_name("AScanProcessed.csv").read_text().replace(",", " ").split(), float)
    assert 30 + line[30:].argmax() == 373
    assert np.corrcoef(np.sqrt(line[340:520]), 10 ** (theirs[340:520] / 20))[0, 1] > 0.9


def test_a_cut_export_is_refused(folder):
    Path("cut.srr").write_bytes((folder / "trial1/AScanRaw.csv").read_bytes()[:-2])
    with pytest.raises(liveoct.InputError, match="its header says"):
        liveoct.open("cut.srr")


def test_it_conforms(sdk):
    assert "opens again after close" in check_source("thorlabs", {"line_rate_hz": 5500}, system(scan=SCAN)).checks


def test_it_takes_the_chirp_and_the_reference_from_the_device(sdk):
    results = liveoct.process(
        "thorlabs", system=system(scan=SCAN), settings=source_settings(line_rate_hz=5500), frames=2
    )
    assert 30 + results["intensity"][0, 0, 30:].argmax() == 373


def test_lost_frames_are_a_gap(sdk):
    with liveoct.open("thorlabs", system(scan=SCAN), source_settings(line_rate_hz=5500)) as feed:
        assert [frame.header.seq for frame in islice(feed, 4)] == [0, 1, 4, 5]
