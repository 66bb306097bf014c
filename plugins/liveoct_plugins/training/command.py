"""The `train` and `score` commands."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from rich.console import Console
from rich.progress import Progress, TaskID

from liveoct import parse_assignments
from liveoct.options import ForceOption, SystemOption

Labels = Annotated[Path, typer.Argument(metavar="LABELS.csv", help="file, subject, label, and perhaps ranges.")]
PipelineOption = Annotated[str | None, typer.Option(metavar="PRESET|FILE", help="Default: the method's preset.")]
SetOption = Annotated[list[str] | None, typer.Option("--set", metavar="STAGE.KEY=VALUE", help="Also system.KEY.")]


def train(
    method: Annotated[
        Literal["fourier", "periodicity", "combined", "optical", "cnn", "svm"], typer.Argument(case_sensitive=False)
    ],
    labels: Labels,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="Its report goes beside it.")],
    system: SystemOption = None,
    pipeline: PipelineOption = None,
    assignments: SetOption = None,
    size: Annotated[Literal["small", "paper"], typer.Option(help="Of the CNN.")] = "small",
    steps: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Batches of 32 that a network is fitted to.")
    ] = None,
    components: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Principal components that the SVM gets. Default: 11.")
    ] = None,
    folds: Annotated[int | None, typer.Option(min=2, metavar="N", help="Default: one for each subject.")] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N")] = 0,
    force: ForceOption = False,
) -> None:
    """Fit a tissue classifier to labelled scans, and validate it on subjects that it has not seen."""
    from liveoct_plugins.models.model import PRESET_OF
    from liveoct_plugins.training import api  # imports Numba, which --help can do without

    options: dict[str, Any] = {"size": size, "steps": steps or api.STEPS, "folds": folds, "seed": seed, "force": force}
    options["components"] = components or api.COMPONENTS
    with _progress() as progress:
        settings = parse_assignments(assignments or ())
        report = api.train(
            method, labels, out, system=system, pipeline=pipeline, settings=settings, progress=progress, **options
        )
    _say(report)
    print(f"Wrote {out} and {out}.report.html. Use it with --pipeline {pipeline or PRESET_OF[method]} --model {out}")


def score(
    model: Annotated[Path, typer.Argument(help="From liveoct train.")],
    labels: Labels,
    out: Annotated[Path | None, typer.Option(metavar="FILE.html", help="The report, with its JSON beside it.")] = None,
    system: SystemOption = None,
    pipeline: PipelineOption = None,
    assignments: SetOption = None,
    force: ForceOption = False,
) -> None:
    """Score a trained model on other labelled scans, as it runs live."""
    from liveoct_plugins.training import api

    with _progress() as progress:
        settings = parse_assignments(assignments or ())
        report = api.score(
            model, labels, out, system=system, pipeline=pipeline, settings=settings, force=force, progress=progress
        )
    _say(report)


@contextmanager
def _progress() -> Iterator[Any]:
    """Bars in a terminal, and else a line for each quarter."""
    console = Console(stderr=True)
    tasks: dict[str, TaskID] = {}
    told: set[tuple[str, int]] = set()
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:

        def show(task: str, done: int, total: int) -> None:
            if task not in tasks:
                tasks[task] = bars.add_task(task, total=total)
            bars.update(tasks[task], completed=done)
            quarter = (task, 4 * done // total)
            if not console.is_terminal and quarter not in told:
                told.add(quarter)
                console.print(f"{task}: {done / total:.0%}")

        yield show


def _say(report: dict[str, Any]) -> None:
    from liveoct_plugins.training.report import estimate, percent

    if scores := report["scores"]:
        print(f"{report['subjects']} subjects; {report['validation']}")
        for name, own in scores["by_class"].items():
            print(f"  {name}: sensitivity {estimate(own['sensitivity'])}, specificity {estimate(own['specificity'])}")
        print(
            f"Balanced accuracy {percent(scores['balanced_accuracy'])}, with {percent(scores['unknown_share'])} unknown"
        )
    for text in report["warnings"]:
        if ", row " not in text:  # those were told as they were found
            print(text)
