"""Lazy results, and what a trusted package may do."""

import threading
from pathlib import Path

import numpy as np
import pytest

import liveoct
from liveoct import Deferred, Pipeline, RunError, sink, stage
from support import Witness, adds_up, cli, numbered, source_settings, write

LAZY = """
from pathlib import Path
import liveoct
import numpy as np

@liveoct.stage(gives=("cheap", "costly"))
def lazy(spectra, header: liveoct.Header):
    def make():
        with Path("made.txt").open("a") as log:
            print(header.seq, file=log)
        return np.full(3, header.seq)

    return spectra[0], liveoct.Deferred((3,), int, make)
"""
SMALL = source_settings(bscans=2, lines=4, samples=256)


def made():
    return [int(seq) for seq in Path("made.txt").read_text().split()] if Path("made.txt").exists() else []


@pytest.mark.parametrize("run_in", ["thread", "process"])
def test_a_lazy_result_is_made_only_for_the_frames_that_a_display_takes(run_in):
    every, taken, is_through = Witness(takes=("cheap",)), [], threading.Event()

    @sink(takes=("costly",), link="newest")
    class Slow:
        def write(self, frame):
            taken.append((frame.header.seq, frame["costly"].tolist()))
            is_through.wait(60)

    pipeline = Pipeline().with_stage(f"{write('lazy.py', LAZY)}:lazy", run_in=run_in)
    pipeline = pipeline.with_sink(every.sink).with_sink(Slow)
    with liveoct.run("simulator", pipeline, settings=SMALL, line_rate="max", headless=True) as running:
        every.until(lambda: len(every.frames) > 100)
        while_busy = made()
        is_through.set()
        every.until(lambda: len(taken) > 3)
    # A second frame may be on its way before the hub has heard that the result is lazy.
    assert while_busy in ([0], [0, 1])
    assert all(values == [seq] * 3 for seq, values in taken) and adds_up(running.report())


def test_a_lazy_result_is_made_for_every_frame_of_a_file_and_for_none_if_nobody_takes_it():
    pipeline = Pipeline().with_stage(f"{write('lazy.py', LAZY)}:lazy", run_in="thread")
    with liveoct.run(numbered(5), pipeline.with_sink(Witness(takes=("cheap",)).sink), headless=True) as running:
        running.wait()
    assert not made()
    assert liveoct.process(numbered(5), pipeline)["costly"][:, 0].tolist() == made() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("make", "words"), [(lambda: 1 / 0, "ZeroDivision"), (lambda: np.zeros(9), "the shape")])
def test_a_lazy_result_that_goes_wrong_is_its_own_stages_fault(make, words):
    @stage(gives="costly")
    def culprit(spectra):
        return Deferred((4,), float, make)

    with pytest.raises(RunError, match=f"culprit.*{words}"):
        liveoct.process(numbered(2), Pipeline().with_stage(culprit))


def test_a_package_that_declares_itself_trusted_shares_the_process_as_ours_do(monkeypatch):
    stage_text = "import os, liveoct\n@liveoct.stage(gives='pid')\ndef {}(spectra):\n    return [os.getpid()]"
    points = "[liveoct.stages]\nnear = vouched:near\nfar = unvouched:far\n[liveoct.trusted]\nvouched = vouched\n"
    write("site/extra-1.dist-info/METADATA", "Name: extra\nVersion: 1")
    write("site/extra-1.dist-info/entry_points.txt", points)
    write("site/vouched.py", stage_text.format("near"))
    write("site/unvouched.py", stage_text.format("far"))
    write("own.py", stage_text.format("own"))
    write(
        "chain.toml",
        '[stages.near]\nuse = "near"\noutputs = {pid = "near"}\n[stages.far]\nuse = "far"\noutputs = {pid = "far"}\n'
        '[stages.own]\nuse = "own.py:own"\nrun_in = "thread"',
    )
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))
    np.save("scan.npy", numbered(1))
    assert cli("process", "scan.npy", "--pipeline", "chain.toml", "--out", "out.npz").stderr == ""
    with np.load("out.npz") as out:
        assert out["near"] == out["pid"] != out["far"]
