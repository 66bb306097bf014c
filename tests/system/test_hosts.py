"""A worker on another host: on loopback, and between two network namespaces."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import liveoct
from liveoct import InputError, Pipeline
from support import COMMAND, Witness, adds_up, cli, cli_here, counts, numbered, recorded_seqs, source_settings, write

STAGES = """
import ctypes, os
import liveoct

@liveoct.stage(gives="parent")
def parent(spectra):
    return ctypes.string_at(0) if spectra[0, 0] == 99 else os.getppid()

@liveoct.stage(gives="echo", memory="run")
class Echo:
    state = None

    def __call__(self, parent):
        self.say("link up")
        return parent

    def on_gap(self, gap):
        if gap.cause == "an earlier stage failed":
            self.say("gap")

    def say(self, state):
        if state != self.state:
            self.state = state
            print(state)
"""


@contextmanager
def running(*arguments, within=()):
    command = [*within, *COMMAND, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.errors = process.communicate()[1]


@pytest.fixture
def host():
    write("stages.py", STAGES)
    with running("worker", "--listen", "127.0.0.1:0") as process:
        process.address = process.stdout.readline().split()[-1]
        yield process
    assert (process.returncode, process.errors) == (0, "")


def test_a_file_stage_and_a_built_in_chain_run_there(host):
    settings = source_settings(bscans=3, lines=64)
    remote = f"extends = 'attenuation'\n[stages.parent]\nuse = 'stages.py:parent'\nhost = '{host.address}'\n"
    remote += "".join(f"[stages.{name}]\nhost = 'tcp://{host.address}'\n" for name in ("attenuation", "posterior"))
    here, there = (liveoct.process("simulator", p, settings=settings) for p in ("attenuation", write("p.toml", remote)))
    assert set(there["parent"]) == {host.pid}
    np.testing.assert_array_equal(there["attenuation_mean"], here["attenuation_mean"])


def test_a_crash_there_is_reported_with_its_traceback_and_restarted(host):
    witness, frames = Witness(), numbered(200)[95:]
    pipeline = Pipeline().with_stage("stages.py:parent", host=host.address, link="every").with_sink(witness.sink)
    with liveoct.run(frames, pipeline, line_rate="max", headless=True) as run:
        run.wait()
    assert "signal 11" in witness.faults()[0]["text"] and "in parent" in witness.faults()[0]["traceback"]
    assert counts(run.report(), "parent")[0] >= len(frames) - 2


def test_other_keys_are_refused(host):
    assert cli_here("keys", "other").returncode == 0
    assert Path("other/worker.key").stat().st_mode & 0o077 == 0 or sys.platform == "win32"
    pipeline = Pipeline().with_stage("stages.py:parent", host=host.address)
    right = (Path(os.environ["XDG_CONFIG_HOME"]) / "liveoct/scanner.key").read_text().splitlines()
    wrong = Path("other/scanner.key").read_text().splitlines()
    write("stranger.key", "\n".join([*wrong[:-1], right[-1]]))  # knows the worker's public key, but has its own pair
    for keys in ("other", "stranger.key"):
        with pytest.raises(InputError, match="refuses our key"):
            liveoct.process(numbered(2), pipeline, keys=keys)
    with pytest.raises(InputError, match="the worker's key"):
        liveoct.process(numbered(2), pipeline, keys="other/worker.key")
    assert cli_here("keys", "other").returncode == 1


def test_any_address_but_loopback_needs_keys():
    ran = cli("worker", "--listen", "0.0.0.0:0")
    assert ran.returncode == 1 and "liveoct keys" in ran.stderr


@pytest.fixture
def two_hosts():
    """The commands that run something on each, and a switch for the cable between them."""
    scanner, worker = (f"liveoct-{role}-{secrets.token_hex(3)}" for role in "sw")
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", scanner], capture_output=True).returncode:
        needed = os.environ.get("CI") == "true" and os.geteuid() == 0
        (pytest.fail if needed else pytest.skip)("network namespaces need root and iproute2")

    def ip(command):
        subprocess.run(["ip", *command.split()], check=True)

    try:
        ip(f"netns add {worker}")
        ip(f"link add cable netns {scanner} type veth peer name cable netns {worker}")
        for number, name in enumerate((scanner, worker), 1):
            ip(f"-n {name} address add 192.0.2.{number}/24 dev cable")
            ip(f"-n {name} link set cable up")
            ip(f"-n {name} link set lo up")
        within = [("ip", "netns", "exec", name) for name in (scanner, worker)]
        yield *within, lambda state: ip(f"-n {worker} link set cable {state}")
    finally:
        for name in (scanner, worker):
            subprocess.run(["ip", "netns", "delete", name])


def test_a_cut_link_shows_as_a_gap_and_heals(two_hosts):
    on_scanner, on_worker, cable = two_hosts
    write("stages.py", STAGES)
    np.save("scan.npy", numbered(9))
    chain = "extends='structure'\n[stages.parent]\nuse='stages.py:parent'\nhost='192.0.2.2'\n"
    chain = write("chain.toml", chain + "[stages.echo]\nuse='stages.py:Echo'")
    assert cli_here("keys", "keys").returncode == 0
    options = ("--pipeline", chain, "--loop", "--headless", "--record", "case.mcap", "--report", "report.json")
    with running("worker", "--listen", "192.0.2.2", "--keys", "keys/worker.key", within=on_worker) as worker:
        assert "192.0.2.2:5755" in worker.stdout.readline()
        with running("run", "scan.npy", *options, "--keys", "keys/scanner.key", within=on_scanner) as scanner:
            for state in ("down", "up") * 2:
                assert scanner.stdout.readline() == ("link up\n" if state == "down" else "gap\n")
                cable(state)
            assert scanner.stdout.readline() == "link up\n"
    report = json.loads(Path("report.json").read_text())
    assert scanner.returncode == 0 and "no link to 192.0.2.2:5755" in scanner.errors
    assert adds_up(report) and counts(report, "parent")[2] > 0 == counts(report, "surface")[2]
    assert recorded_seqs("case.mcap") == list(range(report["acquired"]))
    assert any(event.kind == "fault" for event in liveoct.Recording("case.mcap").events())
