"""`liveoct process`."""

import itertools
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from liveoct.archive.api import process_all
from liveoct.archive.naming import table_for
from liveoct.archive.recipe import ProcessOptions
from liveoct.archive.table import Row
from liveoct.cli.arguments import pipeline_from, report_saver
from liveoct.cli.printing import printable, summary_of, tell_uncorrected
from liveoct.options import (
    ComputeOption,
    ForceOption,
    FramesOption,
    KeysOption,
    ModelOption,
    PipelineOption,
    PluginOption,
    ReportOption,
    SetOption,
    SystemOption,
)
from liveoct.sdk.settings import parse_assignments
from liveoct.session import api
from liveoct.sources.selection import parse_ranges

log = logging.getLogger("liveoct")


def process(
    context: typer.Context,
    sources: Annotated[list[str], typer.Argument(help="Recordings, or files or folders of scans.")],
    out: Annotated[
        Path,
        typer.Option(
            metavar="PATH",
            help=".npz .h5 .ome.tif .ome.zarr .nrrd .dcm .csv .png .mp4 or .mcap. Of several sources: OUT-SOURCE.",
        ),
    ],
    pipeline: PipelineOption = "structure",
    system: SystemOption = None,
    model: ModelOption = None,
    assignments: SetOption = None,
    frames: FramesOption = None,
    ranges: Annotated[
        list[str] | None, typer.Option("--range", metavar="FIRST-LAST", help="Only these frames, both ends included.")
    ] = None,
    bookmarks: Annotated[bool, typer.Option("--bookmarks", help="Only the frames that are marked.")] = False,
    around: Annotated[int, typer.Option(min=0, metavar="N", help="Frames on each side of a bookmark.")] = 0,
    workers: Annotated[int | None, typer.Option(metavar="N", help="Sources at once. Default: one a core.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Of your own Dask cluster.")] = None,
    compute: ComputeOption = "cpu",
    plugin: PluginOption = None,
    keys: KeysOption = None,
    report: ReportOption = None,
    force: ForceOption = False,
) -> None:
    """Put every frame through a pipeline, as fast as possible. Of many sources, it resumes where it stopped."""
    save = report_saver(context, report, force)
    settings = parse_assignments(assignments or ())
    options = ProcessOptions(
        frames=frames,
        ranges=parse_ranges(ranges or ()),
        bookmarks=around if bookmarks or around else None,
        compute=compute,
        plugins=plugin or (),
        keys=keys,
    )
    if len(sources) == 1 and not scheduler:
        chain = pipeline_from(pipeline, model)
        with _progress_bar() as show:
            results = api.process(
                sources[0], chain, out=out, system=system, settings=settings, force=force, progress=show, **options
            )
        save(results.report)
        print(f"{out}: {summary_of(results.report)}")
        tell_uncorrected(results.report)
        return
    with _progress_bar() as show:
        rows = process_all(
            sources,
            pipeline,
            out=out,
            system=system,
            model=model,
            settings=settings,
            workers=workers,
            scheduler=scheduler,
            force=force,
            progress=_row_printer(out, len(sources), show),
            **options,
        )
    reports = {row["source"]: row["report"] for row in rows if "report" in row}
    save(reports)
    tell_uncorrected(*reports.values())
    print(f"{len(reports)} of {len(rows)} done; the table is {table_for(out)}")
    if len(reports) < len(rows):
        raise typer.Exit(1)


def _row_printer(out: Path, total: int, show: Callable[[int, int], None]) -> Callable[[Row], None]:
    numbers = itertools.count(1)

    def print_row(row: Row) -> None:
        done = next(numbers)
        show(done, total)
        count = f"[{done}/{total}]"
        if "report" in row:
            what = summary_of(row["report"]) if row["status"] == "done" else row["status"]
            print(f"{count} {out.with_name(row['output'])}: {what}", flush=True)
        else:
            log.error("%s", printable(f"{count} {row['source']}: {row['error']}"))

    return print_row


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int | None], None]]:
    """Tell it how many are done, and of how many."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns()[1:], MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
