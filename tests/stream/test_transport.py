"""Pausing, stepping and seeking in a file."""

from pathlib import Path

import numpy as np
import pytest

import liveoct
from liveoct import SEEK, Frame, Gap, Header, InputError, Pipeline, Place, RunError
from support import Witness, adds_up, cli, numbered, recorded_seqs, source_settings, system

NEVER = 0.001  # lines a second: no second frame comes by itself


def replay(source, pipeline=None, **options):
    display = Witness(link="newest", lingers=True)
    pipeline = (pipeline or Pipeline()).with_sink(display.sink)
    running = liveoct.run(source, pipeline, headless=True, **{"line_rate": NEVER} | options)
    display.until(lambda: display.frames)
    return running, display


def shown_after(display, order):
    first = len(display.frames)
    position = order()["position"]
    display.until(lambda: display.frames[first:] and display.frames[-1].header.position == position)
    return display.frames[-1]


def record(path, seqs, samples=32):
    writer = liveoct.RecordingWriter(Path(path))
    writer.describe(liveoct.open(numbered(1, samples=samples)).description)
    for earlier, seq in zip([seqs[0] - 1, *seqs], seqs, strict=False):
        if seq > earlier + 1:
            writer.mark_gap(Gap(seq - earlier - 1, "overrun", earlier + 1))
        writer.write(Frame(Header(seq, seq + 1, place=Place(seq)), {"spectra": np.full((4, samples), seq, np.uint16)}))
    writer.add_event(liveoct.Event("bookmark", {"text": "last"}, seqs[-1]))
    writer.close()


@pytest.mark.parametrize("kind", ["npy", "fortran", "folder", "recording"])
@pytest.mark.parametrize("line_rate", [NEVER, "max"])
def test_each_kind_of_file_gives_the_frame_that_is_asked_for(kind, line_rate):
    path = {"folder": "scan", "recording": "scan.mcap"}.get(kind, "scan.npy")
    if kind == "folder":
        Path(path).mkdir()
        for index, part in enumerate(np.split(numbered(20), [1, 8, 9])):
            np.save(f"scan/{index}.npy", part)
    elif kind == "recording":
        record(path, range(20))
    else:
        np.save(path, np.asarray(numbered(20), order="F" if kind == "fortran" else "C"))
    running, display = replay(path, line_rate=line_rate)
    with running:
        running.pause()
        for position in (13, 8, 19, 0, 7):
            assert shown_after(display, lambda p=position: running.seek(p))["spectra"][0, 0] == position
        assert [running.step(frames)["position"] for frames in (1, -3, 100, -100)] == [8, 5, 19, 0]
    seqs = [frame.header.seq for frame in display.frames]
    assert seqs == sorted(set(seqs)) and adds_up(running.report()) and running.report()["lost"] == 0


def test_a_case_is_one_timeline_and_steps_pass_over_its_gaps():
    Path("case").mkdir()
    record("case/0001.mcap", [5, 6, 300, 301])
    record("case/0002.mcap", [310, 311], samples=64)  # the same run, after a pause in recording
    record("case/0003.mcap", [0, 1])  # after a crash
    running, display = replay("case")
    with running:
        timeline = running.timeline()
        assert (timeline["first"], timeline["last"]) == (5, 313)
        assert {(e["kind"], e["seq"], e.get("frames")) for e in timeline["events"]} == {
            *(("gap", 7, 293), ("gap", 302, 8)),
            *(("bookmark", seq, None) for seq in (301, 311, 313)),
        }
        forward = [shown_after(display, running.step)["spectra"] for _ in range(7)]
        assert [spectra[0, 0] for spectra in forward] == [6, 300, 301, 310, 311, 0, 1]
        assert [spectra.shape[1] for spectra in forward] == [32, 32, 32, 64, 64, 32, 32]
        assert [running.step(-1)["position"] for _ in range(8)] == [312, 311, 310, 301, 300, 6, 5, 5]
    assert [frame.header.seq for frame in liveoct.open("case")] == [5, 6, 300, 301, 310, 311, 312, 313]


def test_a_seek_gives_the_results_and_the_map_that_playing_up_to_there_gives():
    settings = source_settings(bscans=6, repeats=3, lines=64)
    liveoct.process("simulator", Pipeline(), settings=settings, frames=36, out="case.mcap")
    changed = {"posterior.width_um": 300}
    expected, after = (liveoct.process("case.mcap", "attenuation", settings=s, frames=30) for s in ({}, changed))

    def is_like(results):
        frame = display.frames[-1]
        return all(np.array_equal(frame[n], results[n][-1], equal_nan=True) for n in ("attenuation_mean", "en_face"))

    running, display = replay("case.mcap", Pipeline.load("attenuation"))
    with running:
        running.pause()
        running.seek(29)
        display.until(lambda: is_like(expected))
        running.set(changed)
        display.until(lambda: is_like(after))
    assert {frame.header.position for frame in display.frames} == {0, 29}


def test_stages_are_told_of_a_seek():
    told = []

    @liveoct.stage(gives="x", memory="run")
    class Stage:
        def on_gap(self, gap):
            told.append(gap[:2])

        def __call__(self, spectra):
            told.append(spectra[0, 0])
            return 0

    np.save("scan.npy", numbered(9))
    running, display = replay("scan.npy", Pipeline().with_stage(Stage))
    with running:
        shown_after(display, lambda: running.seek(5))
    assert told == [0, (0, SEEK), 5]


def test_a_display_holds_a_file_at_its_end_and_it_can_play_again():
    np.save("scan.npy", numbered(3))
    running, display = replay("scan.npy", line_rate=4000)
    with running:
        assert running.wait(60)
        assert running.status()["replay"] == {"position": 2, "paused": True, "at_end": True, "speed": 1}
        running.play(2)
        assert running.wait(60) and running.report()["acquired"] == 6
        assert cli("ctl", "step", "-2").stdout == "paused at frame 0\n"
        assert not running.wait(0)
    assert display.frames[-1].header.position in (0, 2)


def test_a_run_that_stores_its_frames_gets_each_once_and_ends():
    np.save("scan.npy", numbered(3))
    running, _ = replay("scan.npy", record="copy.mcap", line_rate=4)
    with running:
        running.pause()
        with pytest.raises(InputError, match="'recorder' stores the frames"):
            running.seek(0)
        running.play(64)
        assert running.wait(60)
        with pytest.raises(RunError, match="ended"):
            running.pause()
    assert recorded_seqs("copy.mcap") == [0, 1, 2] and liveoct.Recording("copy.mcap").complete


def test_a_background_needs_lines_that_are_not_saturated():
    lines = np.random.default_rng(0).integers(100, 200, (1, 40, 32), np.uint16)
    lines[0, :30, 3] = 255
    np.save("scan.npy", lines)
    running, display = replay("scan.npy", system=system(bits=8))
    with running:
        running.pause()
        with pytest.raises(InputError, match="only 10 lines"):
            running.take_background()
        running.set({"system.bits": 12})
        version = running.take_background()["config_version"]
        display.until(lambda: version in display.descriptions)
    np.testing.assert_allclose(display.descriptions[version].system.background, lines.mean(axis=1))


def test_a_seek_in_the_second_pass_of_a_loop_fills_that_passs_map():
    np.save("scan.npy", np.ones((4, 4, 32), np.float32))

    @liveoct.stage(gives=("surface", "values"))
    def flat(intensity):
        return np.zeros(4), np.ones(4)

    pipeline, given = (
        Pipeline().with_stage(flat).with_stage("en_face"),
        system(content="intensity", scan={"frames_per_volume": 4}),
    )
    running, display = replay("scan.npy", pipeline, system=given, loop=True, line_rate=8)
    with running:
        display.until(lambda: display.frames[-1].header.place.volume)
        running.pause()
        running.seek(3)
        display.until(
            lambda: display.frames[-1].header.place.volume and np.isfinite(display.frames[-1]["en_face"]).all()
        )
