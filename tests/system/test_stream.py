"""`liveoct.stream`: results frame by frame, at the pace of the loop that takes them."""

import _thread
import gc
import itertools
import signal
import threading
import weakref
from pathlib import Path

import numpy as np
import psutil
import pytest

import liveoct
from liveoct import InputError, Pipeline, RunError
from liveoct.engine import supervisor
from support import numbered, scripted, write

LEVEL = "import liveoct\n\n@liveoct.stage(gives='level')\ndef level(spectra):\n    return spectra.mean(axis=1)\n"


@liveoct.stage(gives="level")
def level(spectra):
    return spectra.mean(axis=1)


LEVELS = Pipeline().with_stage(level)


def endless(given=None):
    def script():
        for number in itertools.count():
            if given is not None:
                given.append(number)
            yield np.full((4, 32), number % 1000, np.uint16)

    return scripted(script)


def is_running():
    return any(thread.name == "hub" and thread.is_alive() for thread in threading.enumerate())


def has_ended():
    for thread in threading.enumerate():
        if thread.name == "hub":
            thread.join(5)  # it has only to return
    return not is_running()


def test_every_frame_comes_in_order_from_copies_and_a_sink_writes_besides():
    pipeline = Pipeline().with_stage(level, copies=2).with_sink("npz", settings={"path": "all.npz"})
    frames = liveoct.stream(numbered(200), pipeline)
    assert frames.description.arrays.keys() == {"level"} and frames.total == 200
    got = [(frame.header.seq, frame["level"][0], *frame.description.arrays) for frame in frames]
    assert got == [(number, number, "level") for number in range(200)]
    assert list(np.load("all.npz")["level"][:, 0]) == list(range(200))
    assert frames.report()["acquired"] == 200 and has_ended() and next(frames, None) is None


def test_ranges_choose_the_frames_and_bad_input_raises_at_the_call():
    np.save("scan.npy", numbered(20))
    assert [frame["level"][0] for frame in liveoct.stream("scan.npy", LEVELS, ranges=[(3, 4), (9, 9)])] == [3, 4, 9]
    with pytest.raises(InputError, match="frames is 0"):
        liveoct.stream("scan.npy", LEVELS, frames=0)


def test_a_slow_loop_holds_the_source_back_past_any_time_out_and_old_frames_are_freed(monkeypatch):
    given, olds, ticks = [], [], threading.Semaphore(0)

    @liveoct.sink(takes="raw")
    class Clock:
        def write(self, frame):
            pass

        def on_status(self, status):
            ticks.release()

    with liveoct.stream(endless(given), LEVELS.with_sink(Clock, timeout_s=60)) as frames:
        next(frames)
        monkeypatch.setattr(supervisor, "LOSSLESS_TIMEOUT_S", 0.3)
        while ticks.acquire(blocking=False):
            pass
        assert all(ticks.acquire(timeout=30) for _ in range(7))  # ten come in a second
        monkeypatch.setattr(supervisor, "LOSSLESS_TIMEOUT_S", 60)
        for number, frame in zip(range(1, 300), frames, strict=False):
            assert frame.header.seq == number and len(given) < number + 20
            olds.append(weakref.ref(frame["level"]))
        assert sum(old() is not None for old in olds) < 20 and not frames.report()["faults"]


def leave_by_break(frames):
    for _ in frames.pop():
        break


def leave_by_an_exception(frames):
    with pytest.raises(ZeroDivisionError):
        for _ in frames.pop():
            raise ZeroDivisionError


def leave_in_a_cycle(frames):
    frames.append(frames.pop().__next__)
    cycle = [frames.pop()]
    cycle.append(cycle)
    del cycle
    gc.collect()


@pytest.mark.parametrize("leave", [leave_by_break, leave_by_an_exception, leave_in_a_cycle, list.clear])
def test_leaving_ends_the_run_and_leaves_no_file(leave):
    frames = [liveoct.stream(endless(), LEVELS.with_sink("npz", settings={"path": "part.npz"}))]
    assert is_running()
    leave(frames)
    assert has_ended() and not list(Path().iterdir())


def test_ctrl_c_ends_the_run_and_its_processes(request):
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))

    def script():
        yield numbered(1)[0]
        while not has_come.wait(0.01):
            yield None
        _thread.interrupt_main()
        while True:
            yield None

    has_come, before = threading.Event(), psutil.Process().children()
    frames = liveoct.stream(scripted(script), Pipeline().with_stage(f"{write('level.py', LEVEL)}:level"))
    children = [child for child in psutil.Process().children() if child not in before]
    assert children and next(frames).header.seq == 0
    with pytest.raises(KeyboardInterrupt):
        has_come.set()
        next(frames)
    assert has_ended() and not psutil.wait_procs(children, 10)[1]


@pytest.mark.parametrize("beside_another", [False, True])
def test_a_failure_raises_after_the_frames_before_it(beside_another):
    @liveoct.stage(gives="fragile")
    def fragile(spectra):
        if spectra[0, 0] == 5:
            raise RunError("it can't bear a five")
        return spectra[:, 0]

    got = []
    with pytest.raises(RunError, match="can't bear a five"):
        for frame in liveoct.stream(endless(), (LEVELS if beside_another else Pipeline()).with_stage(fragile)):
            got.append(frame["fragile"][0])
    assert got == [0, 1, 2, 3, 4] and has_ended()


def test_a_failing_source_raises_after_its_last_frame():
    def script():
        yield from numbered(3)
        raise RunError("the cable is out")

    got = []
    with pytest.raises(RunError, match="the cable is out"):
        got.extend(frame.header.seq for frame in liveoct.stream(scripted(script), LEVELS))
    assert got == [0, 1, 2]


def test_printing_keeps_its_order(capsys):
    @liveoct.stage(gives="level")
    def talking(spectra):
        print(f"stage {spectra[0, 0]}\n", end="")
        return spectra[:, 0]

    for frame in liveoct.stream(numbered(30), Pipeline().with_stage(talking)):
        print(f"loop {frame.header.seq}\n", end="")
    lines = capsys.readouterr().out.splitlines()
    assert [line for line in lines if "loop" in line] == [f"loop {number}" for number in range(30)]
    assert all(lines.index(f"stage {number}") < lines.index(f"loop {number}") for number in range(30))
