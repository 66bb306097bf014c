"""No terminal, pipe, log or stage can stop the frames or change what is recorded."""

import json
import logging
import os
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import liveoct
from liveoct import Pipeline
from liveoct.ipc import outbox
from liveoct.model import buffers
from support import COMMAND, Witness, counts, numbered, recorded_seqs, scripted, write

NOISY = """
import logging, os, sys
import liveoct

@liveoct.stage(gives="heard")
def noisy(spectra, header: liveoct.Header):
    print("x" * 100_000)
    sys.stderr.buffer.write(b"y" * 100_000)
    os.write(1, b"z" * 100_000)
    logging.getLogger("noisy").error("frame %d", header.seq)
    if header.seq % 2:
        raise ValueError("odd")
    return spectra
"""
PIPELINE = """
[stages.here]
use = "noisy.py:noisy"
run_in = "thread"
link = "every"

[stages.there]
use = "noisy.py:noisy"
link = "every"
outputs = { heard = "heard_too" }
"""


@pytest.mark.parametrize("stalled", ["pipe", "terminal"])
def test_a_run_whose_output_nobody_reads_loses_nothing_and_ends(stalled):
    write("noisy.py", NOISY)
    write("p.toml", PIPELINE)
    np.save("a.npy", numbered(20))
    reading, writing = os.pipe() if stalled == "pipe" else os.openpty()
    if stalled == "terminal":
        termios = pytest.importorskip("termios")
        termios.tcflow(writing, termios.TCOOFF)  # as Ctrl-S does
    arguments = ["run", "a.npy", "--pipeline", "p.toml", "--headless", "--record", "r.mcap", "--report", "r.json"]
    try:
        done = subprocess.run([*COMMAND, *arguments], stdout=writing, stderr=writing, timeout=60)
    finally:
        os.close(reading)
        os.close(writing)
    report = json.loads(Path("r.json").read_text())
    assert done.returncode == 0 and recorded_seqs("r.mcap") == list(range(20))
    assert counts(report, "here") == counts(report, "there") == (10, 0, 10)


def test_a_log_that_blocks_holds_up_no_frame_and_gets_its_records_later():
    may_write, texts = threading.Event(), []

    class Blocking(logging.Handler):
        def emit(self, record):
            may_write.wait()
            texts.append(record.getMessage())

    @liveoct.stage(gives="same")
    def fails_once(spectra, header: liveoct.Header):
        if header.seq == 1:
            raise ValueError("once")
        return spectra

    logger, handler, stdout, witness = logging.getLogger("liveoct"), Blocking(), sys.stdout, Witness()
    logger.addHandler(handler)
    try:
        pipeline = Pipeline().with_stage(fails_once).with_sink(witness.sink)
        with liveoct.run(numbered(8), pipeline, headless=True, line_rate="max") as running:
            assert running.wait(30) and len(witness.frames) == 8 and not texts
            may_write.set()
    finally:
        may_write.set()
        logger.removeHandler(handler)
    assert "ValueError: once" in texts[0]
    assert sys.stdout is stdout and not handler.filters


def test_what_waits_for_a_reader_is_bounded_and_the_last_words_survive(monkeypatch):
    class Stalled(list):
        def write(self, text):
            has_begun.set()
            may_write.wait()
            self.append(text)

        def flush(self):
            pass

    def chatter():
        outbox.never_wait()
        sys.stdout.write("first")
        has_begun.wait()
        for number in range(1000):
            sys.stdout.write(f"{number:>100000}")

    has_begun, may_write, stream = threading.Event(), threading.Event(), Stalled(["a list that is true"])
    monkeypatch.setattr(sys, "stdout", stream)
    with outbox.diverted(is_live=True):
        (thread := threading.Thread(target=chatter)).start()
        thread.join()
        may_write.set()
        outbox.drain(30)
    kept = [int(word) for text in stream[4:] for word in text.split()]
    assert kept == list(range(1000 - 40, 1000)) and f"left out {1000 - 40} messages" in stream[2]


def test_what_an_offline_run_prints_is_whole_however_much_it_is(monkeypatch, capsys):
    @liveoct.sink(takes="raw")
    class Printer:
        def write(self, frame):
            for line in range(500):
                print(frame.header.seq, line)

    monkeypatch.setattr(outbox, "MAX_WAITING_CHARACTERS", 1000)
    liveoct.process(numbered(10), Pipeline.load("structure").with_sink(Printer))
    assert capsys.readouterr().out.splitlines() == [f"{seq} {line}" for seq in range(10) for line in range(500)]


def test_a_name_that_the_terminal_cannot_show_is_escaped():
    np.save("a.npy", numbered(1))
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    arguments = ["process", "a.npy", "--out", "\N{CJK UNIFIED IDEOGRAPH-8111}.npz"]
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, env=environment)
    assert done.returncode == 0 and done.stdout.startswith(rb"\u8111.npz: 1 frame"), done.stderr


def by_flags(array):
    array.setflags(write=True)
    array[:] = 999


def by_address(array):
    """As PyTorch and native code do."""
    np.ctypeslib.ctypes.memset(array.ctypes.data, 255, array.nbytes)


def by_reshaping(array):
    array.dtype = np.uint8


@pytest.mark.parametrize("meddle", [by_flags, by_address, by_reshaping])
def test_a_stage_in_a_thread_cannot_change_what_others_get(meddle):
    @liveoct.stage(gives="done")
    def vandal(spectra):
        with suppress(ValueError):
            meddle(spectra)
        return np.zeros(1)

    witness = Witness()
    pipeline = Pipeline().with_stage(vandal).with_sink(witness.sink)
    liveoct.process(numbered(6), pipeline, out="r.mcap")
    assert np.array_equal([frame["spectra"] for frame in witness.frames], numbered(6))
    with liveoct.open("r.mcap") as recording:
        assert np.array_equal(recording[:], numbered(6))


def test_no_shared_array_can_be_made_writable():
    header = liveoct.Header(line_flags=np.zeros(4, np.uint8), reference=np.zeros(32, np.float32))
    witness, source = Witness(), scripted(lambda: iter([liveoct.Frame(header, {"spectra": numbered(1)[0]})]))
    liveoct.process(source, Pipeline.load("structure").with_sink(witness.sink))
    (frame,) = witness.frames
    for array in (*frame.arrays.values(), frame.header.line_flags, frame.header.reference):
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.setflags(write=True)


def test_process_takes_every_frame_of_a_device_that_is_faster_than_its_stages():
    all_given = threading.Event()

    def device():
        yield from numbered(32)
        all_given.set()

    @liveoct.stage(gives="first")
    def late(spectra):
        assert all_given.wait(30), "the device was made to wait"
        return spectra[0, :1]

    results = liveoct.process(scripted(device, self_paced=True), Pipeline().with_stage(late))
    assert results["first"].ravel().tolist() == list(range(32)) and results.report["lost"] == 0


def test_memory_that_a_stall_has_needed_goes_back(monkeypatch):
    backlog = [liveoct.empty(5_000_001, np.uint8) for _ in range(10)]
    blocks = [weakref.ref(buffers.block_of(liveoct.read_only(array))) for array in backlog]
    backlog.clear()
    assert all(block() is not None for block in blocks)
    monkeypatch.setattr(buffers, "MAX_IDLE_S", -1)
    for _ in range(50):
        liveoct.empty(5_000_001, np.uint8)
    assert all(block() is None for block in blocks)
