import json
import signal
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import liveoct
from support import cli, cli_here, numbered, start, write

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

ANNOUNCE = """
import time
import liveoct

@liveoct.stage(gives="x")
def announce(spectra, header: liveoct.Header):
    if header.seq >= 5:
        print("under way", flush=True)
        time.sleep(600)
    return 0
"""


def run_with_a_hung_stage():
    write("announce.py", ANNOUNCE)
    write("chain.toml", "extends = 'attenuation'\n[stages.announce]\nuse = 'announce.py:announce'")
    process = start("run", "simulator", "--pipeline", "chain.toml", "--record", "case.mcap", "--report", "report.json")
    assert any(line == "under way\n" for line in process.stdout)
    return process, psutil.Process(process.pid).children()


def test_a_recording_gives_the_same_arrays_as_the_raw_file(data):
    raw, preset = data / "callisto/bois.raw", ("--pipeline", "attenuation")
    ran = cli("run", raw, *preset, "--loop", "--frames", 4, "--record", "case.mcap", "--report", "report.json")
    assert (ran.returncode, ran.stderr) == (0, "") and "http://127.0.0.1:" in ran.stdout
    report = json.loads(Path("report.json").read_text())
    assert (report["acquired"], report["recorded"], report["lost"]) == (4, 4, 0)
    assert set(report["stages"]["posterior"]["latency_ms"]) == {"p50", "p99", "max"}
    facts = json.loads(cli_here("info", "case.mcap", "--json").stdout)
    assert [facts[key] for key in ("frames", "lines", "samples", "gaps", "complete")] == [4, 1024, 1024, [], True]

    assert cli_here("process", raw, "case.mcap", *preset, "--out", "out.npz", "--workers", 1).returncode == 0
    with np.load("out-bois.npz") as direct, np.load("out-case.npz") as replayed:
        assert "apparent attenuation" in str(replayed["metadata"])
        for name in ("intensity", "surface", "attenuation", "attenuation_mean", "attenuation_std", "en_face"):
            np.testing.assert_array_equal(replayed[name], direct[name].repeat(4, axis=0))


@posix_only
@pytest.mark.parametrize("number", ["SIGINT", "SIGTERM"])
def test_ctrl_c_closes_the_recording_even_with_a_hung_stage(number):
    process, children = run_with_a_hung_stage()
    process.send_signal(getattr(signal, number))
    assert (process.communicate()[1], process.returncode) == ("", 0)
    report, facts = json.loads(Path("report.json").read_text()), liveoct.info("case.mcap")
    assert facts["complete"] and facts["frames"] == report["acquired"] >= 6
    assert all(s["processed"] + s["skipped"] + s["failed"] == report["acquired"] for s in report["stages"].values())
    assert not any(child.is_running() for child in children)


@posix_only
def test_after_a_kill_the_recording_opens_and_no_child_is_left():
    process, children = run_with_a_hung_stage()
    process.kill()
    process.communicate()  # returns once the children, which share its pipes, have gone
    assert len(children) == 4  # the console and the stage, each with its watchdog
    facts = liveoct.info("case.mcap")
    assert facts["frames"] >= 1 and not facts["complete"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("empty.npy", ["empty.npy", "is empty", "again"]),
        ("cut.npy", ["cut.npy", "is cut", "copy it again"]),
        ("notes.txt", ["notes.txt", "no format", "it reads"]),
        ("absent.npy", ["absent.npy", "no such file"]),
        ("simulater", ["did you mean 'simulator'"]),
        ("scan.npy --system short.toml", ["short.toml", "short.txt", "31 values", "32 samples", "give a table of 32"]),
        ("scan.npy --system bent.toml", ["bent.toml", "bent.txt", "not monotonic", "only rises"]),
        ("scan.npy --system typo.toml", ["typo.toml", "unknown key 'depth_pich_um'", "did you mean 'depth_pitch_um'"]),
        ("scan.npy --pipeline orphan.toml", ["orphan.toml", "'intensity', which nobody gives", "add a stage"]),
        ("scan.npy --pipeline cycle.toml", ["cycle.toml", "in a cycle", "rename"]),
        ("scan.npy --pipeline attenuation", ["scan.npy", "no pixel size", "depth_pitch_um"]),
        ("scan.npy --set reconstruct.windw=hann", ["did you mean 'window'"]),
        ("scan.npy --set reconstruct.window=0", ["window is '0'", "'hann'"]),
        ("scan.npy --set window", ["STAGE.KEY=VALUE"]),
        ("simulator --set source.line=5", ["did you mean 'lines'"]),
        ("scan.npy --frames 0", ["frames is 0"]),
        ("scan.npy --model m.onnx", ["takes a model"]),
    ],
)
def test_bad_input_gets_one_line(arguments, words):
    np.save("scan.npy", numbered(2))
    Path("cut.npy").write_bytes(Path("scan.npy").read_bytes()[:-1])
    np.savetxt("short.txt", np.arange(31))
    np.savetxt("bent.txt", np.arange(32) % 20)
    for name, text in {
        "empty.npy": "",
        "notes.txt": "hello",
        "short.toml": "k_positions = 'short.txt'",
        "bent.toml": "k_positions = 'bent.txt'",
        "typo.toml": "depth_pich_um = 3",
        "orphan.toml": "[stages.surface]",
        "cycle.toml": "extends = 'attenuation'\n[stages.surface]\ninputs = {intensity = 'attenuation'}",
    }.items():
        write(name, text)
    # A real process for one that fails before its run has begun, and for one that fails after.
    needs_a_process = arguments in ("cut.npy", "scan.npy --pipeline orphan.toml")
    ran = (cli if needs_a_process else cli_here)("process", *arguments.split(), "--out", "out.npz")
    assert ran.returncode == 1 and len(ran.stderr.splitlines()) == 1, ran.stderr
    assert all(word in ran.stderr for word in words), ran.stderr
    assert not Path("out.npz").exists()


def test_a_bad_source_does_not_stop_the_others():
    """One at a time. test_archives.py has the same on a cluster."""
    np.save("good.npy", numbered(2))
    ran = cli_here("process", write("bad.npy", ""), "good.npy", "--out", "out.npz", "--workers", 1)
    assert ran.returncode == 1 and Path("out-good.npz").exists()


def test_the_demo_needs_nothing(monkeypatch):
    monkeypatch.setenv("BROWSER", f"{sys.executable} -c pass %s")
    ran = cli("demo", "--seconds", 0.3, "--report", "report.json")
    assert ran.returncode == 0 and "http://127.0.0.1:" in ran.stdout
    assert json.loads(Path("report.json").read_text())["stages"]["en_face"]["processed"] > 0


def test_the_benchmark_states_what_it_measured():
    ran = cli("bench", "--samples", 256, "--lines", 32, "--rounds", 1, "--seconds", 0.02, "--report", "bench.json")
    assert ran.returncode == 0, ran.stderr
    assert all(word in ran.stdout for word in ("Hardware", "simulator", "32 lines by 256", "NumPy", "posterior"))
    assert all(value >= 0 for value in json.loads(Path("bench.json").read_text())["runtime"].values())
    rates = json.loads(Path("bench.json").read_text())["throughput"][0]["rates"]
    assert len(rates) == 4 and all(row["lines_per_s"] > 0 and row["fftw_lines_per_s"] > 0 for row in rates)
