"""Whatever a plugin does, it loses only its own results and those that need them."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest

import liveoct
from liveoct import InputError, Pipeline, RunError, stage
from liveoct.engine import supervisor
from support import Witness, adds_up, counts, numbered, recorded_seqs, start, still_running, write

FAULTY = """
import faulthandler, os, re, time
import liveoct
import numpy as np

def misbehave(how):
    if how == "raise":
        raise ValueError("out of luck")
    if how == "exit":
        os._exit(3)
    if how == "segfault":
        faulthandler._read_null()
    if how == "hang":
        time.sleep(600)
    if how == "spin":
        re.match("(a*)*b", "a" * 99)  # holds the GIL
    if how == "eat":
        hoard = []
        while len(hoard) < 200:
            hoard.append(np.ones(1_000_000))
        time.sleep(600)
    return np.zeros(77)

@liveoct.stage(gives={"x": {"axes": ("line",)}})
def faulty(spectra, header: liveoct.Header, *, how: str, at: int = 2, until: int = 2):
    return misbehave(how) if at <= header.seq <= until else spectra[:, 0]

@liveoct.stage(gives="y")
def after(x):
    return x
"""
ON_WINDOWS = sys.platform == "win32"
CRASH = "the exception 0xC0000005" if ON_WINDOWS else "signal 11"
FAULTS = {
    "raise": "ValueError: out of luck",
    "shape": "the shape (77,)",
    "exit": "ended with code 3",
    "segfault": CRASH,
    "hang": "it hangs",
    "spin": "it hangs",
    "eat": "max_memory_mb of 400",
}


@stage(gives="level")
def level(spectra):
    return spectra[:, 0]


def faulty_pipeline(how, **settings):
    write("faulty.py", FAULTY)
    limits = {"timeout_s": 1} if how in ("hang", "spin") else {"max_memory_mb": 400}
    pipeline = Pipeline().with_stage("faulty.py:faulty", settings={"how": how, **settings}, link="every", **limits)
    return pipeline.with_stage("faulty.py:after").with_stage(level)


@pytest.mark.parametrize("how", FAULTS)
def test_a_fault_is_reported_and_the_stage_comes_back(how):
    witness, pipeline = Witness(), faulty_pipeline(how)
    options = {"loop": True, "headless": True, "record": "case.mcap"}
    with liveoct.run(numbered(9), pipeline.with_sink(witness.sink), **options) as running:
        witness.until(lambda: any("y" in frame for frame in witness.frames[3:]))
    report, fault = running.report(), witness.faults()[0]
    assert fault["step"] == "faulty" and FAULTS[how] in fault["text"]
    if how not in ("shape", "exit") and not (how == "spin" and ON_WINDOWS):
        assert 'faulty.py", line' in fault["traceback"] and "misbehave" in fault["traceback"]
    assert report["stages"]["faulty"]["restarts"] == (how not in ("raise", "shape"))
    assert adds_up(report) and counts(report, "level")[2] == counts(report, "after")[2] == 0
    assert "x" not in witness.frames[2] and "y" not in witness.frames[2]
    assert all((frame["y"] == frame.header.seq % 9).all() for frame in witness.frames if "y" in frame)
    assert recorded_seqs("case.mcap") == list(range(report["acquired"]))
    assert liveoct.Recording("case.mcap").events()[0].data["text"] == fault["text"]


@pytest.mark.parametrize("how", FAULTS)
def test_in_process_a_failed_frame_fails_the_run_and_leaves_no_file(how, tmp_path):
    with pytest.raises(RunError) as caught:
        liveoct.process(numbered(6), faulty_pipeline(how), out="out.npz")
    assert FAULTS[how] in str(caught.value)
    assert [path.name for path in tmp_path.iterdir()] == ["faulty.py"]


def test_at_full_speed_a_crash_costs_only_the_frames_in_hand():
    with liveoct.run(numbered(20), faulty_pipeline("exit"), line_rate="max", headless=True) as running:
        running.wait()
    report = running.report()
    failed = counts(report, "faulty")[2]
    assert failed in (1, 2) and counts(report, "faulty") == (20 - failed, 0, failed)
    assert (counts(report, "after"), counts(report, "level")) == ((20 - failed, failed, 0), (20, 0, 0))


@pytest.mark.parametrize("how", ["exit", "raise"])
def test_a_stage_that_keeps_failing_is_given_up_on_until_it_is_replaced(how, monkeypatch):
    monkeypatch.setattr(supervisor, "RESTART_WAITS_S", (0.01, 0.02))
    monkeypatch.setattr(supervisor, "FAILING_S", 0.1)
    witness = Witness()
    pipeline = faulty_pipeline(how, until=10**9).with_sink(witness.sink)
    with liveoct.run(numbered(9), pipeline, loop=True, headless=True) as running:
        witness.until(
            lambda: any("given up on after 2 restarts" in alarm for alarm in witness.status.get("alarms", ()))
        )
        facts = running.status()["stages"]["faulty"]
        assert (facts["state"], facts["restarts"]) == ("given up", 2)
        assert "x" not in witness.next_frame(lambda frame: "level" in frame)
        running.set({"faulty.until": 0})
        witness.next_frame(lambda frame: "y" in frame)
        assert running.status()["alarms"] == []
    assert adds_up(running.report())


def test_a_restart_runs_the_code_that_was_loaded_and_a_reload_the_new_even_through_numbas_cache():
    own = "import liveoct, numba, helper\n@numba.njit(cache=True)\ndef number():\n    return {}\n"
    own += "@liveoct.stage(gives='x')\ndef both(spectra):\n    return number() + helper.NUMBER"
    witness = Witness()
    write("own.py", own.format(1))
    write("helper.py", "NUMBER = 10")
    with liveoct.run(
        numbered(9), Pipeline().with_stage("own.py:both").with_sink(witness.sink), loop=True, headless=True
    ) as running:
        witness.next_frame(lambda frame: "x" in frame)
        write("own.py", own.format(2))
        write("helper.py", "NUMBER = 200")
        for child in psutil.Process().children():
            child.kill()
        witness.until(witness.faults)
        assert witness.next_frame(lambda frame: "x" in frame)["x"] == 11
        version = running.reload()["config_version"]
        assert witness.next_frame(lambda frame: frame.header.config_version == version)["x"] == 202
    assert subprocess.run([sys.executable, "-c", "import own; assert own.number() == 2"]).returncode == 0


def test_a_hung_thread_is_left_behind_for_a_new_one():
    release, witness = threading.Event(), Witness()

    @stage(gives="x")
    def stuck(header: liveoct.Header):
        return header.seq != 1 or release.wait()

    pipeline = Pipeline().with_stage(stuck, timeout_s=0.2, link="every").with_sink(witness.sink)
    with liveoct.run(numbered(9), pipeline, loop=True, headless=True) as running:
        witness.until(lambda: any("x" in frame for frame in witness.frames[2:]))
        release.set()
    assert "in stuck" in witness.faults()[0]["traceback"] and adds_up(running.report())


@pytest.mark.parametrize("how", ["raise", "hang"])
def test_a_display_gets_the_unfiltered_image_when_a_filter_gives_none(how):
    release, witness = threading.Event(), Witness(takes="results", link="newest")

    @stage(gives="intensity")
    def doubled(intensity, header: liveoct.Header):
        if header.seq >= 5:
            assert how == "hang" and release.wait()
        return 2 * intensity

    images, pipeline = np.ones((9, 4, 32), np.float32), Pipeline().with_stage(doubled).with_sink(witness.sink)
    with liveoct.run(images, pipeline, settings={"system.content": "intensity"}, loop=True, headless=True):
        late = witness.next_frame(lambda frame: frame.header.seq > 20)
        witness.until(lambda: any(alarm.startswith("doubled") for alarm in witness.status["alarms"]))
        release.set()
    assert (witness.frames[0]["intensity"].max(), late["intensity"].max()) == (2, 1)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("import faulthandler\nfaulthandler._read_null()", [CRASH, "bad.py, line 2"]),
        ("import sys\nsys.exit(4)", ["bad.py, line 2", "SystemExit"]),
        ("import os\nos._exit(4)", ["code 4"]),
        ("import time\ntime.sleep(600)", ["no answer", "bad.py, line 2"]),
        ("def broken(:", ["SyntaxError", "line 1"]),
    ],
)
def test_a_file_that_goes_wrong_on_import_is_an_error_and_no_more(code, words, monkeypatch):
    if "sleep" in code:
        monkeypatch.setattr(liveoct.discovery.finding, "LOOK_TIMEOUT_S", 4)
    write("bad.py", code)
    with pytest.raises(InputError) as caught:
        Pipeline().with_stage("bad.py:anything")
    assert all(word in str(caught.value) for word in words), caught.value


def test_a_stage_that_imports_scipy_loads():
    write("calm.py", "import liveoct, scipy.linalg\n@liveoct.stage(gives='x')\ndef calm(spectra):\n    return 1")
    assert liveoct.process(numbered(2), Pipeline().with_stage("calm.py:calm"))["x"].tolist() == [1, 1]


def test_someone_elses_file_is_never_imported_into_the_run():
    write("own.py", "import os, liveoct\nopen('pids', 'a').write(f'{os.getpid()} ')\n" + FAULTY)
    liveoct.process(numbered(2), Pipeline().with_stage("own.py:faulty", settings={"how": ""}))
    pids = Path("pids").read_text().split()
    assert pids and str(os.getpid()) not in pids


def test_nothing_outlives_a_killed_parent_not_even_a_grandchild_or_a_stage_that_holds_the_gil():
    write(
        "spawner.py",
        "import re, subprocess, sys, liveoct\n"
        "@liveoct.stage(gives='x')\n"
        "def spawner(spectra):\n"
        "    subprocess.Popen([sys.executable, '-c', 'print(\"asleep\"); import time; time.sleep(600)'])\n"
        "    print('under way')\n"
        "    re.match('(a*)*b', 'a' * 99)\n",
    )
    np.save("scan.npy", numbered(2))
    process = start(
        "run", "scan.npy", "--loop", "--pipeline", write("chain.toml", "[stages.s]\nuse='spawner.py:spawner'")
    )
    awaited = {"under way\n", "asleep\n"}
    while awaited:
        line = process.stdout.readline()
        assert line
        awaited.discard(line)
    family = psutil.Process(process.pid).children(recursive=True)
    assert len(family) >= 3  # the console, the stage, and what that has started
    process.kill()
    process.communicate(timeout=60)
    assert not still_running(family)


DRIVER = """
import faulthandler, os
import liveoct
import numpy as np

@liveoct.source()
class Driver:
    def __init__(self, *, crash: bool = False):
        self.crash, self.buffer = crash, np.zeros((256, 512), np.uint16)

    def open(self, system):
        return liveoct.Description(lines=256, samples=512, dtype="uint16", system=liveoct.System(name=str(os.getpid())))

    def frames(self):
        for number in (0, 1, 2, 5):
            if number == 5:
                yield from (None, liveoct.Gap(2, "overrun"))
            self.buffer[:] = number
            yield self.buffer
        if self.crash:
            faulthandler._read_null()

    def close(self):
        open("closed", "w").close()
"""


def test_someone_elses_driver_runs_in_its_own_process():
    write("driver.py", DRIVER)
    with liveoct.open("driver.py:Driver") as feed:
        assert feed.description.system.name != str(os.getpid())
        next(iter(feed))
        frames = list(feed)
    assert [(frame.header.seq, frame["spectra"].max()) for frame in frames] == [(0, 0), (1, 1), (2, 2), (5, 5)]
    assert frames[3].header.gaps == (liveoct.Gap(2, "overrun", 3),) and Path("closed").exists()


def test_a_driver_that_crashes_ends_the_run_with_the_recording_closed():
    write("driver.py", DRIVER)
    options = {"settings": {"source.crash": True}, "headless": True, "record": "case.mcap"}
    with pytest.raises(RunError, match=CRASH), liveoct.run("driver.py:Driver", Pipeline(), **options) as running:
        running.wait()
    assert liveoct.Recording("case.mcap").complete and recorded_seqs("case.mcap")[:3] == [0, 1, 2]


def test_a_stop_waits_for_someone_elses_sink_and_driver_to_close():
    slowly = (
        "def close(self, *_):\n        __import__('time').sleep(1.5)\n        open(type(self).__name__, 'w').close()"
    )
    own = DRIVER.replace("def close(self):", f"{slowly}\n    def unused(self):")
    write("own.py", f"{own}\n@liveoct.sink(takes='raw')\nclass Store:\n    def write(self, frame): ...\n    {slowly}")
    with liveoct.run("own.py:Driver", Pipeline().with_sink("own.py:Store"), loop=True, headless=True):
        pass
    assert Path("Driver").exists() and Path("Store").exists()
