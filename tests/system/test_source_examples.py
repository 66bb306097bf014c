"""The examples of a camera driver and of side arrays, held to the truth of their simulations."""

import re
import runpy
from itertools import islice

import pytest

import liveoct
from support import ROOT, blocks

EXAMPLES = ROOT / "examples"


def printed_numbers(example, capsys):
    runpy.run_path(str(EXAMPLES / example), run_name="__main__")
    return [float(number) for number in re.findall(r"\d+\.\d+", capsys.readouterr().out)]


def test_the_camera_drops_a_buffer_is_unplugged_and_comes_back():
    with liveoct.open(f"{EXAMPLES / 'camera_driver.py'}:LineCamera", settings={"source.lines": 32}) as feed:
        frames = list(islice(feed, 13))
    dropped, unplugged = (gap for frame in frames for gap in frame.header.gaps)
    assert (dropped.first_seq, dropped.frames, unplugged.first_seq) == (4, 1, 12) and "unplugged" in unplugged.cause
    assert feed.description.origin == "SIMULATED" and all(frame.header.utc_ns for frame in frames)


def test_the_retardation_is_that_of_the_slab(capsys):
    assert printed_numbers("two_channel_stage.py", capsys) == pytest.approx([15, 45, 75], abs=0.5)


def test_the_surface_stands_still_for_the_tracker(capsys):
    assert printed_numbers("pose_stage.py", capsys) == pytest.approx([0.73, 1.29, 1, 1], abs=0.015)


def test_the_guides_show_the_examples_own_code():
    code = "".join(path.read_text(encoding="utf-8") for path in EXAMPLES.glob("*.py"))
    shown = blocks("python", "docs/guides/side-arrays.md", "docs/guides/write-a-camera-driver.md")
    assert len(shown) == 3 and all(block in code for block in shown)
