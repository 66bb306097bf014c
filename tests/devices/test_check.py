import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import liveoct
from liveoct_plugins.readiness import checks, trial_run
from support import blocks, cli, source_settings, system, write


@pytest.fixture(autouse=True)
def _briefly(monkeypatch):
    monkeypatch.setattr(trial_run, "RUN_S", 0.5)


def failures(source="simulator", pipeline="structure", **options):
    options = {"settings": source_settings(scene="phantom", bscans=4), "minutes": 0.1, "line_rate": 2000} | options
    findings = checks.check(source, pipeline, **options)
    return {finding.name: finding.text for finding in findings if finding.verdict == "FAILED"}


def test_the_guide():
    real, rehearsal = blocks("toml", "docs/guides/connect-a-scanner.md")
    assert liveoct.load_system(write("real.toml", real)).galvo.limit_v == 3
    write("scanner.toml", rehearsal)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = "\n".join(blocks("sh", "docs/guides/connect-a-scanner.md", "docs/guides/calibrate.md"))
    ran = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert ran.returncode == 0 and "Ready." in ran.stdout, ran.stdout + ran.stderr
    assert liveoct.load_system("calibrated.toml").source == liveoct.load_system("scanner.toml").source


def test_a_drifted_phantom_an_old_calibration_and_a_small_disk():
    found = failures(system=system(phantom_per_mm=5, calibrated_at="2020-01-01"), minutes=1e9)
    assert {"reference phantom", "age of the calibration", "disk space"} <= set(found)
    assert "clean the probe" in found["reference phantom"] and "signal and saturation" not in found
    assert "reference phantom" not in failures(system=system(phantom_per_mm=6.2))


def test_no_signal_and_saturation():
    assert "turn the light on" in failures(settings=source_settings(scene="blocked"))["signal and saturation"]
    np.save("bright.npy", next(iter(liveoct.open("simulator")))["spectra"].clip(0, 2047))
    assert "saturated" in failures("bright.npy", system=system(bits=11), settings={})["signal and saturation"]


def test_a_model_of_another_instrument():
    own = liveoct.open("simulator").description.system.model_copy(update={"simulated": False, "name": "ours"})
    np.save("scan.npy", next(iter(liveoct.open("simulator")))["spectra"])
    assert "model" in failures("scan.npy", "brain", system=own, settings={})["stages and models"]


def test_a_stage_that_cannot_keep_up():
    @liveoct.stage(gives="late")
    def ponder(intensity):
        return np.sort(np.tile(intensity, (30, 1)), axis=None)[: len(intensity)]

    found = failures(pipeline=liveoct.Pipeline.load("structure").with_stage(ponder), line_rate=200_000)
    assert "ponder takes longest" in found["keeping up"]


@pytest.mark.parametrize("card", ["alazar"], indirect=True)
def test_no_trigger_sets_the_exit_status(card):
    options = [word for key, value in card.settings(timeout_s=0.2).items() for word in ("--set", f"{key}={value}")]
    ran = cli("check", "alazar", *options)
    assert ran.returncode == 1 and "no trigger arrived" in ran.stdout and "Not ready" in ran.stdout
