"""Many sources, in one process and on Dask."""

import csv
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest

import liveoct
from liveoct import InputError, Pipeline
from liveoct.archive.cluster import client_for
from support import cli, cli_here, source_settings, write

KILLS_ONCE = """
import os, pathlib, liveoct

@liveoct.stage(gives="copy")
def kills(surface, description: liveoct.Description):
    marker = pathlib.Path(description.source).with_suffix(".kill")
    if marker.exists():
        marker.unlink()
        os.kill(os.getpid(), 9)
    return surface
"""


def archive(cases=3):
    for seed in range(cases):
        Path(f"={seed}").mkdir()
        liveoct.process(
            "simulator", Pipeline(), settings=source_settings(bscans=2, lines=64, seed=seed), out=f"={seed}/0001.mcap"
        )
    return [f"={seed}/0001.mcap" for seed in range(cases)]


def table(path="out.summary.csv"):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def check_equal(sources, pipeline):
    for source in sources:
        liveoct.process(source, pipeline, out="alone.npz", force=True)
        with np.load("alone.npz") as alone, np.load(f"out-{source[:2]}-0001.npz") as spread:
            assert alone.files == spread.files and all(
                alone[name].tobytes() == spread[name].tobytes() for name in alone
            )


def test_a_local_cluster_gives_what_one_process_does_reports_a_bad_file_and_resumes():
    sources, arguments = archive(), ("--pipeline", "attenuation", "--out", "out.npz")
    write("bad.mcap", "nonsense")
    ran = cli("process", *sources, "bad.mcap", *arguments)
    assert ran.returncode == 1 and ran.stderr.count("\n") == 1 and "bad.mcap is cut" in ran.stderr, ran.stderr
    assert "3 of 4 done" in ran.stdout and "/4] " in ran.stdout
    check_equal(sources, "attenuation")
    first, *_, bad = rows = table()
    assert (first["source"], first["frames"], first["lines"], bad["status"]) == ("'=0/0001.mcap", "2", "64", "failed")
    with np.load("out-=0-0001.npz") as results:
        assert float(first["attenuation_per_mm"]) == pytest.approx(np.nanmean(results["en_face"]), abs=1e-3)

    Path("out-=1-0001.npz").unlink()
    assert cli_here("process", *sources, *arguments).returncode == 0
    assert [row["status"] for row in table()] == ["done earlier", "done", "done earlier"]
    assert [row["attenuation_per_mm"] for row in table()] == [row["attenuation_per_mm"] for row in rows[:3]]


def test_an_output_of_other_settings_or_of_a_changed_source_is_neither_taken_for_done_nor_overwritten():
    sources = archive(2)

    def states(**options):
        rows = liveoct.process_all(sources, out="out.nrrd", pipeline="attenuation", workers=1, **options)
        return [row["status"] if row["status"] != "failed" else row["error"].partition(" ")[2][:6] for row in rows]

    assert states() == ["done", "done"] and states(settings={"surface.min_snr_db": 9}) == ["exists"] * 2
    os.utime(sources[0], (0, 0))
    assert states() == ["exists", "done earlier"] and states(force=True) == ["done"] * 2
    Path("out-=0-0001.nrrd").unlink()  # as if it was stopped between its files
    assert states() == ["done", "done earlier"] and not list(Path().glob(".*.partial"))
    assert len(liveoct.process_all(sources[:1], out="out.npz", workers=1)) == 1 and len(table()) == 2
    with pytest.raises(InputError, match="is a source, and is named like an output"):
        liveoct.process_all([write("a.h5", ""), write("run-a.h5", "")], out="run.h5", force=True)
    write("out.summary.csv", "my own table")
    with pytest.raises(InputError, match=r"summary\.csv exists"):
        states()


def test_a_real_scheduler_with_two_workers_of_which_one_is_killed():
    sources = archive()
    write("kills.py", KILLS_ONCE)
    pipeline = write("chain.toml", "extends = 'attenuation'\n[stages.kills]\nuse = 'kills.py:kills'\nrun_in = 'thread'")
    marker, elsewhere = write("=1/0001.kill", ""), Path("elsewhere")
    elsewhere.mkdir()
    with ExitStack() as undo:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
            options = {"stderr": subprocess.PIPE, "text": True, "cwd": elsewhere}
            process = undo.enter_context(subprocess.Popen([*command, "--dashboard-address", "127.0.0.1:0"], **options))
            undo.callback(process.kill)
            return process

        address = next(line for line in start("scheduler", "--port", "0").stderr if "Scheduler at" in line).split()[-1]
        workers = [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        assert all(any("Registered to" in line for line in worker.stderr) for worker in workers)
        ran = cli(
            "process",
            *sources,
            "--pipeline",
            pipeline,
            "--out",
            "out.npz",
            "--scheduler",
            address,
            "--report",
            "r.json",
        )
        assert ran.returncode == 0, ran.stderr
        assert not marker.exists() and sorted(str(worker.poll()) for worker in workers) == ["-9", "None"]
    assert set(json.loads(Path("r.json").read_text())) == set(sources) and not list(Path().glob(".*.partial"))
    check_equal(sources, pipeline)


def test_our_own_cluster_listens_on_loopback_and_only_to_its_keys():
    with client_for(None, 1) as client:
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        listening = [own.laddr.ip for member in family for own in member.net_connections() if own.status == "LISTEN"]
        assert set(listening) == {"127.0.0.1"} and client.scheduler.address.startswith("tls://")
