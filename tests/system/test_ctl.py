"""`liveoct ctl`, and who may use it."""

import json
import os
import stat
import sys
from pathlib import Path

import pytest
import zmq

import liveoct
from liveoct import InputError, Pipeline
from liveoct.ipc import wire
from liveoct.ipc.messages import pack
from liveoct.session.protocol import Request
from liveoct.session.registry import registered_runs, registry_folder
from support import Witness, cli, cli_here, numbered, recorded_seqs, start, write

GAIN = """
import liveoct

@liveoct.stage(gives="out")
def gain(values, *, by: float = 1.0):
    return by * values
"""


def ctl(*arguments):
    ran = cli_here("ctl", *arguments)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def test_a_whole_case_from_the_command_line(monkeypatch):
    process = start("run", "simulator", "--set", "source.lines=32", "--case", "P7", "--report", "report.json")
    try:
        assert process.stdout.readline().startswith("Console")
        monkeypatch.chdir(write("desk/gain.py", GAIN).parent)  # paths start where ctl is typed
        table = ("by=2", "inputs.values=surface", "outputs.out=twice", "worker.link=every")
        assert cli("ctl", "add", "gain.py:gain", *table).returncode == 0
        assert "configuration 2" in ctl("set", "gain.by=3", "surface.min_snr_db=9")
        refused = cli("ctl", "set", "gain.by=much")
        assert refused.returncode == 1 and "by is 'much'" in refused.stderr and len(refused.stderr.splitlines()) == 1
        status = json.loads(ctl("status", "--json"))
        assert status["stages"]["gain"]["settings"] == {"by": 3} and status["stages"]["gain"]["run_in"] == "process"
        assert status["disk_minutes_left"] > 0 and "minutes of disk left" in ctl("status")
        ctl("bookmark", "tumour", "edge")
        ctl("record", "stop")
        assert "a bookmark needs a recording" in cli_here("ctl", "bookmark").stderr
        ctl("pipeline", "attenuation")
        ctl("system", write("probe.toml", "focus_mm = 0.4"))
        ctl("lock")
        assert "locked" in cli_here("ctl", "remove", "en_face").stderr
        assert "0002.mcap" in ctl("record", "start")
    finally:
        process.terminate()
        errors = process.communicate()[1]
    assert (process.returncode, errors) == (0, "")
    assert "tumour edge" in cli_here("info", "../P7").stdout
    assert (
        liveoct.Recording("../P7/0002.mcap").description.system.name
        == liveoct.open("simulator").description.system.name
    )
    assert (
        len(recorded_seqs("../P7/0001.mcap") + recorded_seqs("../P7/0002.mcap"))
        == (json.loads(Path("../report.json").read_text())["recorded"])
    )
    assert "no run of yours" in cli_here("ctl", "status").stderr


def test_one_of_several_runs_is_chosen_by_its_id():
    options = {"loop": True, "headless": True}
    with liveoct.run(numbered(2), **options) as one, liveoct.run(numbered(2), Pipeline(), **options) as two:
        with pytest.raises(InputError, match=f"several runs.*{one.id}"):
            liveoct.connect()
        assert liveoct.connect(one.id).status()["stages"] and not liveoct.connect(two.id).status()["stages"]
        with pytest.raises(InputError, match="can't go to another process"):
            liveoct.connect(one.id).add(lambda: 0)


def test_a_killed_run_is_forgotten():
    process = start("run", "simulator", "--set", "source.lines=32")
    process.stdout.readline()
    process.kill()
    process.communicate()
    assert "no run of yours" in cli_here("ctl", "status").stderr and not list(registry_folder().iterdir())


@pytest.mark.parametrize("has_ipc", [True, False])
def test_requests_without_the_secret_or_malformed_or_oversized_are_dropped_and_counted(has_ipc, monkeypatch):
    monkeypatch.setattr(zmq, "has", lambda _: has_ipc)
    witness = Witness()
    with liveoct.run(numbered(2), Pipeline().with_sink(witness.sink), loop=True, headless=True) as running:
        (registration,) = registered_runs()
        assert registration.endpoint.startswith(("ipc://", "tcp://127.0.0.1:"))
        if sys.platform != "win32":
            assert stat.S_IMODE(os.stat(registry_folder() / registration.id).st_mode) == 0o700  # noqa: PTH116
        guess = pack(Request(token="guess", command="lock", arguments={}, folder="."))
        bad = [wire.encode(guess | {"token": None}), wire.encode(guess), [b"\xc1"], [bytes(5_000_000)]]
        with zmq.Context() as context:
            for count, parts in enumerate(bad, 1):
                with context.socket(zmq.DEALER) as socket:
                    socket.linger, socket.reconnect_ivl = 0, -1
                    socket.connect(registration.endpoint)
                    socket.send_multipart(parts)
                    witness.until(lambda count=count: running.report()["dropped_messages"] == count)
        assert not liveoct.connect().status()["locked"]
