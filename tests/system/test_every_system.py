"""A whole session with nothing that only POSIX has, so that it also runs on Windows."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil

import liveoct
from support import cli, pictures, recorded_seqs, start, still_running, write

TAG = """
import os, liveoct, scipy.ndimage

@liveoct.stage(gives={"tag": {"axes": ("line",)}})
def tag(surface):
    print("tagging in", os.getpid())
    return surface
"""


def next_tagger(process, but=None):
    pids = (int(line.split()[-1]) for line in process.stdout if line.startswith("tagging in"))
    return next(pid for pid in pids if pid != but)


def test_the_demo_through_a_swap_a_killed_plugin_and_a_kill_leaves_a_recording_that_replays(monkeypatch):
    monkeypatch.setenv("BROWSER", f'"{sys.executable}" -c pass %s')
    process = start("demo")
    try:
        address = next(line for line in process.stdout if "http://" in line).split()[-1]
        assert next(pictures(address))[0]["layers"]["image"]["rows"] > 0
        remote = liveoct.connect()
        remote.start_recording("fall-ü.mcap")
        remote.add(f"{write('tag.py', TAG).absolute()}:tag")
        first = next_tagger(process)
        psutil.Process(first).kill()
        next_tagger(process, but=first)
        recorded = remote.status()["recorded"]
        family = psutil.Process(process.pid).children(recursive=True)
    finally:
        process.kill()
        process.communicate()
    assert len(family) >= 3 and not still_running(family)
    seqs = recorded_seqs("fall-ü.mcap")
    assert len(seqs) >= recorded > 0 and seqs == list(range(seqs[0], seqs[0] + len(seqs)))
    replay = cli("process", "fall-ü.mcap", "--frames", 2, "--out", "replay-腫瘍.npz")
    assert replay.returncode == 0, replay.stderr
    with np.load("replay-腫瘍.npz") as results:
        assert np.isfinite(results["surface"]).mean() > 0.5


CLOSED_WINDOW = """
import os, threading
from liveoct.cli import signals
import liveoct

@liveoct.sink(takes="raw")
class Closer:
    def write(self, frame):
        if frame.header.seq == 2:
            threading.Thread(target=lambda: (signals.on_console_event(2), os._exit(9)), daemon=True).start()

with liveoct.run("simulator", liveoct.Pipeline().with_sink(Closer), record="case.mcap", headless=True) as running:
    running.wait()
"""


def test_a_closed_console_window_waits_for_the_recording_to_close():
    """Windows ends the process when the handler returns, as `os._exit` does here."""
    subprocess.run([sys.executable, write("closing.py", CLOSED_WINDOW)], capture_output=True)
    assert liveoct.Recording(Path("case.mcap")).complete and recorded_seqs("case.mcap")[:3] == [0, 1, 2]
