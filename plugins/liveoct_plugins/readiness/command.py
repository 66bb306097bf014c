"""The `check` command."""

from pathlib import Path
from typing import Annotated

import typer

from liveoct import Pipeline, parse_assignments
from liveoct.options import ModelOption, PipelineOption, SetOption, SystemOption
from liveoct_plugins.readiness import checks


def check(
    source: Annotated[str, typer.Argument(help="A driver's name, as for run.")],
    pipeline: PipelineOption = "structure",
    system: SystemOption = None,
    model: ModelOption = None,
    assignments: SetOption = None,
    folder: Annotated[Path, typer.Option(metavar="PATH", help="Where the case will be recorded.")] = Path(),
    minutes: Annotated[float, typer.Option(min=0, metavar="N", help="That the disk must have room for.")] = 60,
    max_age_days: Annotated[float, typer.Option(min=0, metavar="N", help="Of the calibration.")] = 30,
    line_rate: Annotated[float | None, typer.Option(min=1, metavar="HZ", help="For a file or the simulator.")] = None,
) -> None:
    """Can we start? Put the reference phantom under the probe first."""
    chain = Pipeline.load(pipeline).with_model(model)
    settings = parse_assignments(assignments or ())
    failed = 0
    for finding in checks.check(
        source,
        chain,
        system=system,
        settings=settings,
        folder=folder,
        minutes=minutes,
        max_age_days=max_age_days,
        line_rate=line_rate,
    ):
        print(f"{finding.verdict:<13}{finding.name + ':':<25}{finding.text}", flush=True)
        if finding.verdict == "FAILED":
            failed += 1
    print(f"Not ready: {failed} failed." if failed else "Ready.")
    raise typer.Exit(1 if failed else 0)
