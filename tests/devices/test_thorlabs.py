"""The driver, on a fake of the vendor's package, and the reader of the vendor's export."""

import sys
import zipfile
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import liveoct
from devices.bench import GRID_SCAN, brightness, check_picture
from liveoct.testing import check_source
from support import source_settings, system

HEADER = """<Ocity><DataFiles><DataFile Type="Raw" ApoRegionStart0="{0}" ApoRegionEnd0="{1}" ScanRegionStart0="{2}"
ScanRegionEnd0="{3}"/></DataFiles><Instrument><BitDepth>12</BitDepth></Instrument>
<Image><PixelSpacing><SizeZ>0.0035</SizeZ></PixelSpacing></Image></Ocity>"""
SCAN = {"pattern": "line", "lines": 1, "width_mm": 1}
SETTINGS = source_settings(line_rate_hz=6400)
TYPES = SimpleNamespace(
    AcqType=SimpleNamespace(ASYNC_CONTINUOUS="continuous"),
    ApodizationType=SimpleNamespace(EACH_BSCAN="each"),
    AcquisitionOrder=SimpleNamespace(FRAME_BY_FRAME="by frame"),
    CalibrationType=SimpleNamespace(CHIRP="chirp"),
    FileFormat=SimpleNamespace(OCITY="ocity"),
)


class Sdk:
    """pyspectralradar, with a system that steers its beam over the bench's target, or else repeats `recorded` lines."""

    def __init__(self, bench):
        self._bench, self._pattern, self._timeout_s = bench, None, None
        self.served, self.loses_two_at, self.unplug_at, self.absent_for = 0, None, None, 0
        self.is_signed, self.can_save, self.recorded = False, True, None
        self.chirp, self.reference, self.first_scan_line = np.arange(64), (2, 6), 9

    @property
    def is_running(self):
        return self._pattern is not None

    def system(self):
        if self.absent_for:
            self.absent_for -= 1
            raise RuntimeError("No device found")
        chirp = SimpleNamespace(to_numpy=lambda: self.chirp.astype(np.float32).reshape(-1, 1, 1))
        processing = SimpleNamespace(calibration=SimpleNamespace(get={"chirp": chirp}.__getitem__))
        return SimpleNamespace(
            dev=SimpleNamespace(
                acquisition=SimpleNamespace(start=self._start, stop=self._stop, get_raw_data=self._get_raw_data),
                trigger_mode=SimpleNamespace(set_timeout=self._set_timeout),
                properties=SimpleNamespace(get_data_signed=lambda: self.is_signed),
            ),
            # The default probe has not the scale of the objective that is fitted.
            probe_factory=SimpleNamespace(from_gui_settings=lambda: probe(1), create_default=lambda: probe(0.7)),
            processing_factory=SimpleNamespace(from_device=lambda: processing),
        )

    def file(self, filetype):
        return SimpleNamespace(add_data=ignore, save_calibration=ignore, set_metadata=ignore, save=self._save)

    def _save(self, path):
        if not self.can_save:
            raise UnicodeEncodeError("ascii", "\N{LATIN SMALL LETTER U WITH DIAERESIS}", 0, 1, "ordinal not in range")
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("Header.xml", HEADER.format(*self.reference, *self._scan))

    def _set_timeout(self, seconds):
        assert isinstance(seconds, int) and seconds > 0
        self._timeout_s = seconds

    def _start(self, pattern, kind):
        assert not self.is_running and kind == "continuous"
        self._pattern, self._sweep = pattern, 0
        self._scan = (self.first_scan_line, self.first_scan_line + len(pattern[0]))

    def _stop(self):
        self._pattern = None

    def _get_raw_data(self, buffer):
        if not self._bench.has_trigger:
            if not self._timeout_s:
                pytest.fail("it would wait for ever")
            raise RuntimeError("Timeout")
        if self.served == self.unplug_at:
            self.unplug_at, self.absent_for = None, 1
            raise RuntimeError("Device lost")
        buffer.lost_frames = 2 * (self.served == self.loses_two_at)
        self._sweep += buffer.lost_frames
        lines = self._lines() if self.recorded is None else self.recorded + self.served % 2
        self._sweep, self.served = self._sweep + 1, self.served + 1
        self._bench.wait(len(lines) / self._bench.rate_hz)
        buffer.shape = (lines.shape[1], len(lines), 1)
        buffer.to_numpy = lambda: np.asfortranarray(lines.T[..., None])
        buffer.get_apo_scans, buffer.get_scans = lambda: [self.reference], lambda: [self._scan]

    def _lines(self):
        xs_mm, ys_mm = self._pattern
        seen = [brightness(x_mm, ys_mm[self._sweep % len(ys_mm)]) for x_mm in xs_mm]
        counts = np.array([0] * self.first_scan_line + seen)[:, None] + np.arange(len(self.chirp))
        counts[:, -1] += self.served  # for noise
        return (counts - 100 * self.is_signed).astype(np.int16).view(np.uint16)


def probe(scale):
    repeats = []

    def steps_mm(size_mm, count):
        return scale * np.linspace(-size_mm / 2, size_mm / 2, count)

    def volume(width_mm, lines, height_mm, bscans, apodization, order):
        assert (apodization, order) == ("each", "by frame")
        return steps_mm(width_mm, lines), np.repeat(steps_mm(height_mm, bscans), repeats[-1])

    patterns = SimpleNamespace(create_bscan_pattern=lambda *size: (steps_mm(*size), [0]), create_volume_pattern=volume)
    return SimpleNamespace(scan_pattern=patterns, properties=SimpleNamespace(set_oversampling_slow_axis=repeats.append))


def ignore(*_):
    pass


@pytest.fixture
def folder(data):
    return data / "thorlabs-srr"


@pytest.fixture
def sdk(bench, monkeypatch):
    sdk = Sdk(bench)
    package = SimpleNamespace(OCTSystem=sdk.system, OCTFile=sdk.file, RawData=SimpleNamespace)
    monkeypatch.setitem(sys.modules, "pyspectralradar", package)
    monkeypatch.setitem(sys.modules, "pyspectralradar.types", TYPES)
    yield sdk
    assert not sdk.is_running


def opened(scan=GRID_SCAN):
    return liveoct.open("thorlabs", system(scan=scan, check_plausibility=False), SETTINGS)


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
    own = system(scan=GRID_SCAN, check_plausibility=False)
    assert "opens again after close" in check_source("thorlabs", {"line_rate_hz": 6400}, own).checks


def test_it_takes_the_chirp_and_the_reference_from_the_device(sdk, folder):
    sdk.recorded = np.fromfile(folder / "trial1/AScanRaw.csv", "<u2", offset=144).reshape(328, 2048)
    sdk.chirp, sdk.reference, sdk.first_scan_line = np.loadtxt(folder / "derived_chirp.txt"), (144, 169), 327
    results = liveoct.process("thorlabs", system=system(scan=SCAN), settings=SETTINGS, frames=2)
    assert 30 + results["intensity"][0, 0, 30:].argmax() == 373
    assert (results.description.system.bits, results.description.system.depth_pitch_um) == (12, 3.5)


def test_the_target_from_a_cold_start(sdk):
    with opened() as feed:
        check_picture(feed)


def test_the_target_after_lost_frames(sdk):
    sdk.loses_two_at = 5
    with opened() as feed:
        assert [gap.frames for gap in check_picture(feed, after_gaps=1)] == [2]


def test_the_target_after_it_was_unplugged(sdk):
    sdk.unplug_at = 5
    with opened() as feed:
        assert "Device lost" in check_picture(feed, after_gaps=1)[0].cause


def test_a_restarted_pattern_is_a_new_volume(sdk):
    sdk.unplug_at = 3
    with opened() as feed:
        assert [frame.header.place[:2] for frame in islice(feed, 4)] == [(0, 0), (0, 1), (1, 0), (1, 1)]


def test_signed_counts_keep_their_order(sdk):
    sdk.is_signed = True
    with opened() as feed:
        spectra = list(islice(feed, 2))[1]["spectra"]
    assert spectra.dtype == np.uint16 and feed.description.system.bits is None
    assert np.array_equal(spectra[1, :60], 2**15 - 50 + np.arange(60))


def test_no_trigger_is_named(sdk, bench):
    bench.has_trigger = False
    with pytest.raises(liveoct.InputError, match=r"no frame came.*trigger"):
        opened()


def test_it_scans_where_the_sdk_cannot_save_a_file(sdk, caplog):
    sdk.can_save = False
    with opened() as feed:
        check_picture(feed)
    assert np.array_equal(feed.description.system.k_positions, sdk.chirp) and "give depth_pitch_um" in caplog.text
