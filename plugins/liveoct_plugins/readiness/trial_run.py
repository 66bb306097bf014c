"""Whether the case's pipeline starts, and keeps up with the scanner."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import liveoct
from liveoct import LiveOCTError, Pipeline, System
from liveoct_plugins.readiness.finding import Finding, Verdict

RUN_S = 4.0
MAX_SKIPPED_SHARE = 0.02


def trial_run(
    source: Any,
    pipeline: str | Path | Pipeline,
    system: str | Path | System | None,
    settings: Mapping[str, Any] | None,
    line_rate_hz: float,
) -> Iterator[Finding]:
    options: dict[str, Any] = {"system": system, "settings": settings, "line_rate": line_rate_hz}
    try:
        running = liveoct.run(source, pipeline, seconds=RUN_S, loop=True, headless=True, **options)
    except LiveOCTError as error:
        yield Finding("stages and models", "FAILED", str(error).partition("\nTraceback")[0])
        yield Finding("keeping up", "not checked", "the pipeline doesn't start")
        return
    of_stages = [stage["settings"] for stage in running.status()["stages"].values()]
    models = {str(own["model"]) for own in of_stages if own.get("model")}
    running.wait()
    report = running.report()
    faults = list(report["faults"])
    try:
        running.close()
    except LiveOCTError as error:
        faults.append(str(error))
    if faults:
        yield Finding("stages and models", "FAILED", f"{faults[0]}; mend that stage, or take it out")
    else:
        matches = [f"{model} matches" for model in models]
        yield Finding("stages and models", "ok", "; ".join([", ".join(report["stages"]), *matches]))
    yield Finding("keeping up", *_keeping_up(report, line_rate_hz))


def _keeping_up(report: Mapping[str, Any], line_rate_hz: float) -> tuple[Verdict, str]:
    stages = report["stages"]
    shares = {name: stage["skipped"] / max(report["acquired"], 1) for name, stage in stages.items()}
    skipping = [name for name, share in shares.items() if share > MAX_SKIPPED_SHARE]
    if skipping:
        share = shares[skipping[0]]  # those after the first skip what it does
        slowest = max(skipping, key=lambda name: stages[name]["cost_ms"] or 0)
        remedy = "close other programs, lower the line rate, or take that stage out"
        return "FAILED", f"{share:.0%} of the frames are skipped, and {slowest} takes longest; {remedy}"
    if report["lost"]:
        return "FAILED", f"the source lost {report['lost']} frames; close other programs, or raise buffers"
    return "ok", f"{report['acquired']} frames at {line_rate_hz:,.0f} lines/s"
