"""On Basler's emulator and on the demo producer of the genicam wheel. Neither touches a network."""

import signal
import sys
from itertools import islice
from pathlib import Path

import genicam
import numpy as np
import pytest
from PIL import Image
from pypylon import pylon

import liveoct
from liveoct import Frame, Gap
from liveoct.testing import check_source
from support import cli, source_settings, system

BASLER = {"transport": "BaslerCamEmu", "serial": "0815-0000", "samples": 256, "lines": 16, "line_rate_hz": 1000}
PRODUCER = str(Path(genicam.__file__).with_name("viky.cti"))


@pytest.fixture(scope="module")
def gentl():
    found = cli("devices", "gentl", f"producer={PRODUCER}")
    assert found.returncode == 0, found.stderr
    serial = found.stdout.split('"')[1]
    return {
        "producer": PRODUCER,
        "serial": serial,
        "samples": 256,
        "lines": 128,
        "line_rate_hz": 6400,
        "pixel_format": "Mono8",
    }


def test_both_conform(gentl):
    for name, values in (("basler", BASLER), ("gentl", gentl)):
        assert "opens again after close" in check_source(name, values).checks


def test_real_spectra_through_the_camera_give_what_the_file_gives(data, tmp_path):
    scans = [data / "callisto" / name for name in ("LP01_shift.raw", "bois.raw")]
    expected = [liveoct.process(scan) for scan in scans]
    for index, scan in enumerate(scans):
        Image.fromarray(next(iter(liveoct.open(scan)))["spectra"]).save(tmp_path / f"{index}.png")
    features = {"TestImageSelector": "Off", "ImageFileMode": "On", "ImageFilename": str(tmp_path)}
    values = BASLER | {"samples": 1024, "lines": 1024, "pixel_format": "Mono16", "features": features}
    for index, results in enumerate(expected):
        described = results.description
        own = described.system.overridden_by(system(background=described.reference_lines))
        got = liveoct.process("basler", system=own, settings=source_settings(**values), frames=2)
        assert np.allclose(got["intensity"][index], results["intensity"][0], rtol=1e-6, equal_nan=True)


def test_one_spoiled_buffer_in_ten_is_counted_and_the_stream_goes_on():
    features = {"ForceFailedBufferCount": 1, "AcquisitionFrameRate": 1000.0, "ExposureTime": 100.0}
    values = BASLER | {"features": features | {"TriggerMode": "On", "TriggerSource": "Software"}, "buffers": 4}
    frames = spoiled = asked = 0
    with liveoct.open("basler", settings=source_settings(**values)) as feed:
        camera = feed.source._camera
        for item in feed.events():
            frames, spoiled = frames + isinstance(item, Frame), spoiled + (item.frames if isinstance(item, Gap) else 0)
            if frames + spoiled == 1000:
                break
            if asked == frames + spoiled:
                if (asked := asked + 1) % 10 == 5:
                    camera.ForceFailedBuffer.Execute()
                camera.WaitForFrameTriggerReady(5000)
                camera.ExecuteSoftwareTrigger()
    assert (frames, spoiled) == (900, 100)


def test_a_camera_with_no_trigger_says_so():
    values = BASLER | {"features": {"TriggerMode": "On", "TriggerSource": "Software"}, "timeout_s": 0.2}
    with pytest.raises(liveoct.RunError, match="no trigger arrived"):
        liveoct.process("basler", settings=source_settings(**values), frames=1)


def test_a_trigger_that_the_camera_has_stored_stays_on(monkeypatch):
    instant_camera = pylon.InstantCamera

    def with_its_trigger_on(device):
        camera = instant_camera(device)
        camera.Open()
        camera.TriggerMode.Value = "On"
        camera.Close()
        return camera

    monkeypatch.setattr(pylon, "InstantCamera", with_its_trigger_on)
    with liveoct.open("basler", settings=source_settings(**BASLER)) as feed:
        assert feed.source._camera.TriggerMode.Value == "On"


def test_a_list_of_features_sets_a_selector_twice():
    selectors = ["FrameBurstStart", "FrameStart"]
    features = [{"TriggerSelector": selector, "TriggerMode": "On"} for selector in selectors]
    with liveoct.open("basler", settings=source_settings(**BASLER, features=features)) as feed:
        camera = feed.source._camera
        for selector in selectors:
            camera.TriggerSelector.Value = selector
            assert camera.TriggerMode.Value == "On"


def test_harvesters_does_not_keep_ctrl_c(gentl):
    handler = signal.getsignal(signal.SIGINT)
    with liveoct.open("gentl", settings=source_settings(**gentl)):
        assert signal.getsignal(signal.SIGINT) is handler


def test_frames_that_a_producer_drops_leave_a_gap(gentl):
    with liveoct.open("gentl", settings=source_settings(**gentl, buffers=3)) as feed:
        frames = iter(feed)
        next(frames)
        # A second camera's frames are the clock by which the first runs out of buffers.
        with liveoct.open("basler", settings=source_settings(**BASLER)) as other:
            list(islice(other, 60))
        later = list(islice(frames, 8))
    gaps = [gap for frame in later for gap in frame.header.gaps]
    assert gaps and later[-1].header.seq == 8 + sum(gap.frames for gap in gaps)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"serial": "1234"}, "1234.*liveoct devices"),
        ({"transport": "BaslerGigE"}, "give its address"),
        ({"pixel_format": "RGB8"}, "give Mono8"),
        ({"samples": 8192}, "refuses Width"),
        ({"features": {"Colour": 1}}, "refuses Colour"),
    ],
)
def test_wrong_settings_are_named(values, message):
    with pytest.raises(liveoct.InputError, match=message):
        liveoct.open("basler", settings=source_settings(**BASLER | values))


def test_a_missing_sdk_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypylon.pylon", None)
    with pytest.raises(liveoct.InputError, match=r"pip install '\.\[basler\]'"):
        liveoct.open("basler", settings=source_settings(**BASLER))
