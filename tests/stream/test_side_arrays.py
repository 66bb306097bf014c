"""A stranger's sources, in their own process: side arrays from driver to replay, and seeking in a reader's file."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import liveoct
from liveoct import Pipeline, RunError
from liveoct.sdk import packages
from support import Witness, write

DRIVER = """
import liveoct
import numpy as np
from liveoct import ArraySpec, Axis, Frame, Header

SIDE = {
    "second": ArraySpec(axes=("line", "sample")),
    "pose": ArraySpec(axes=(Axis(name="row", size=4), Axis(name="column", size=4)), unit="mm"),
    "photo": ArraySpec(axes=(Axis(name="y", size=6), Axis(name="x", size=5), Axis(name="colour", size=3))),
}

@liveoct.source()
class Probe:
    def __init__(self, *, broken: bool = False):
        self.broken = broken

    def open(self, system):
        return liveoct.Description(frames=6, lines=4, samples=32, dtype="uint16", arrays=SIDE)

    def frames(self):
        for number in range(6):
            triggers = 4 * number + np.arange(4)
            spectra = (100 * triggers[:, None] + np.arange(32)).astype(np.uint16)
            arrays = {"spectra": spectra, "second": spectra + 10_000, "pose": np.eye(4) + number}
            if number % 2 == 0:
                arrays["photo"] = np.full((6, 5, 3), number, np.uint8)
            utc_ns = "noon" if self.broken and number == 1 else 1000 + number
            yield Frame(Header(utc_ns=utc_ns, line_flags=np.zeros(4, np.uint8)), arrays)

@liveoct.stage(gives="height")
def height(pose, second):
    return pose[2, 3] + second[:, 0]
"""
SCANS = {
    "trimmed": ({"skip_lines": 1, "frames_per_volume": 3}, [(n, 4 * n + np.arange(1, 4)) for n in range(6)]),
    "assembled": (
        {"pattern": "bidirectional", "lines": 6, "flyback_lines": 2, "frames_per_volume": 3},
        [(0, np.arange(6)), (2, np.arange(13, 7, -1)), (4, np.arange(16, 22))],
    ),
}
"""Each with, for each B-scan, its first buffer and the triggers of its lines."""


def check(frames, expected):
    for frame, (buffer, triggers) in zip(frames, expected, strict=True):
        assert_array_equal(frame["spectra"][:, 0], 100 * triggers)
        assert_array_equal(frame["second"], frame["spectra"] + 10_000)
        assert_array_equal(frame["pose"], np.eye(4) + buffer)
        assert frame.header.utc_ns == 1000 + buffer
        assert ("photo" in frame) == (buffer % 2 == 0)
        if "photo" in frame:
            assert_array_equal(frame["photo"], np.full((6, 5, 3), buffer))


def frames_of_a_run(source, pipeline, **options):
    seen = Witness()
    with liveoct.run(source, pipeline.with_sink(seen.sink), line_rate="max", headless=True, **options) as running:
        running.wait()
    return seen.frames


@pytest.mark.parametrize("kind", SCANS)
def test_side_arrays_come_back_from_a_recording_a_case_a_seek_and_a_recorded_replay(kind):
    scan, expected = SCANS[kind]
    write("probe.py", DRIVER)
    Path("case").mkdir()
    system, pipeline = {"scan": scan, "check_plausibility": False}, Pipeline().with_stage("probe.py:height")
    live = frames_of_a_run("probe.py:Probe", pipeline, system=system, record="case/1.mcap")
    check(live, expected)
    assert [frame.header.place for frame in live] == [(*divmod(n, 3), 0) for n in range(len(expected))]

    Path("case/2.mcap").write_bytes(Path("case/1.mcap").read_bytes())
    with liveoct.open("case") as case:
        check(list(case), expected * 2)
        sought = [item for item in case.events(len(expected) + 1) if isinstance(item, liveoct.Frame)]
        check(sought, expected[1:])

    assert liveoct.info("case")["side_arrays"] == ["second", "pose", "photo"]
    again = liveoct.process("case/1.mcap", "recorded", plugins=["probe.py"])
    assert_array_equal(again["height"], [buffer + 10_000 + 100 * triggers for buffer, triggers in expected])
    assert_array_equal(again["pose"], [frame["pose"] for frame in live])
    assert_array_equal(again["photo"], [frame.arrays.get("photo", np.zeros((6, 5, 3))) for frame in live])


def test_a_header_that_cannot_cross_ends_the_pass_and_shifts_no_frame():
    write("probe.py", DRIVER)
    with liveoct.open("probe.py:Probe", {"check_plausibility": False}, {"source.broken": True}) as feed:
        frames = iter(feed)
        assert next(frames).header.utc_ns == 1000
        with pytest.raises(RunError, match="not of their types"):
            next(frames)


READER = """
import os
import liveoct
import numpy as np

@liveoct.reader(recognises=lambda path, head: head.startswith(b"OURLAB"))
class OurLab:
    identity, complete = ["scan 7"], True

    def __init__(self, path):
        self.path = path

    def open(self, system):
        own = liveoct.System(name=str(os.getpid()), check_plausibility=False)
        return liveoct.Description(frames=50, lines=4, samples=32, dtype="uint16", system=own)

    def frames(self):
        return self.frames_from(0)

    def frames_from(self, first):
        with open("firsts.txt", "a") as file:
            print(first, file=file)
        for number in range(first, 50):
            yield np.full((4, 32), number, np.uint16)
        self.complete = False

    def events(self):
        return [liveoct.Event("bookmark", {"text": "here"}, 12)]
"""


@pytest.fixture
def their_file(monkeypatch):
    write("site/ourlab-1.dist-info/METADATA", "Name: ourlab\nVersion: 1")
    write("site/ourlab-1.dist-info/entry_points.txt", "[liveoct.readers]\nourlab = ourlab:OurLab")
    write("site/ourlab.py", READER)
    monkeypatch.syspath_prepend(Path("site").absolute())
    packages.installed.cache_clear()
    yield write("scan.ourlab", "OURLAB")
    packages.installed.cache_clear()


def test_a_strangers_reader_can_seek_with_several_passes_at_once(their_file):
    seen = Witness(link="newest")
    with liveoct.run(their_file, Pipeline().with_sink(seen.sink), line_rate=4, headless=True) as running:
        running.pause()
        assert running.seek(40)["position"] == 40 and running.step(-3)["position"] == 37
        seen.until(lambda: seen.frames and seen.frames[-1].header.position == 37)
        assert seen.frames[-1]["spectra"].max() == 37
        timeline = running.timeline()
    assert (timeline["identity"], timeline["last"], timeline["events"][0]["seq"]) == (["scan 7"], 49, 12)

    with liveoct.open(their_file) as feed, ThreadPoolExecutor(3) as threads:
        assert "ourlab" not in sys.modules and feed.complete
        Path("firsts.txt").unlink()
        parts = threads.map(lambda first: feed[first : first + 15, 0, 0].tolist(), (5, 20, 30))
        assert list(parts) == [list(range(first, first + 15)) for first in (5, 20, 30)]
        assert sorted(map(int, Path("firsts.txt").read_text().split())) == [5, 20, 30]
        assert len(list(feed)) == 50 and not feed.complete
