"""The classifiers on one core, from `intensity` to `tissue_class`, with the surface search and the demo models."""

import os
from pathlib import Path
from typing import Any
from unittest import mock

import liveoct
from liveoct_plugins.bench.baselines import BareFftw
from liveoct_plugins.bench.common import medians, report_of, simulated

LINES, SAMPLES = 512, 1024
SUBJECTS = {"A-lines, combined": "breast", "small CNN, with its patches": "brain"}


def measure(rounds: int, seconds: float) -> list[dict[str, Any]]:
    """By the time that the stages themselves take in a run. They share a thread, so that none runs beside another."""
    bare, rows = BareFftw(SAMPLES, 1), []
    for subject, preset in SUBJECTS.items():
        feed, pairs = simulated(LINES, SAMPLES, scene=preset), []
        pipeline = liveoct.Pipeline.load(preset).pruned_to(["tissue_class"])
        pipeline = pipeline.with_table("stage", "classifier", {"run_in": "thread"}, preset, Path())
        for _ in range(rounds):
            before = bare.lines_per_s(1, seconds / 2)
            with mock.patch.dict(os.environ, LIVEOCT_THREADS="1"):
                stages = report_of(feed, pipeline, line_rate="max", seconds=2 * seconds)["stages"]
            cost_ms = sum(stage["cost_ms"] for name, stage in stages.items() if name != "reconstruct")
            pairs.append((1000 * LINES / cost_ms, (before + bare.lines_per_s(1, seconds / 2)) / 2))
        rows.append({"subject": subject, **medians(pairs)})
    return rows
