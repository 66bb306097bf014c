"""Many sources through one pipeline."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from liveoct.archive.job import Job
from liveoct.archive.naming import check_no_source_is_an_output, outputs_for, table_for
from liveoct.archive.recipe import ProcessOptions, Recipe
from liveoct.archive.table import Row, is_table, write_table
from liveoct.files.drafts import clear_leftovers
from liveoct.files.file_use import FileUse, note_input, tracks_files
from liveoct.files.outputs import check_replaceable
from liveoct.ipc.keys import key_file
from liveoct.model.errors import InputError
from liveoct.pipeline.pipeline import Pipeline
from liveoct.sdk.extras import require_extra
from liveoct.sdk.threads import thread_budget
from liveoct.session.launch import PathLike, SystemLike
from liveoct.session.own_sinks import OUTPUT, writer_for

log = logging.getLogger("liveoct")


@tracks_files
def process_all(
    sources: Sequence[PathLike],
    pipeline: PathLike = "structure",
    *,
    out: PathLike,
    system: SystemLike = None,
    model: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    progress: Callable[[Row], object] = lambda _: None,
    **options: Unpack[ProcessOptions],
) -> list[Row]:
    """Write OUT-SOURCE for each, and OUT.summary.csv, whose rows are returned. `options` are those of `process`.

    An output that an earlier call made in the same way is kept. A source that fails has the `status` "failed".
    """
    out = Path(out).absolute()
    writer = writer_for(out)
    table = table_for(out)
    check_replaceable(table, force or is_table(table))
    if workers is not None and (workers < 1 or scheduler):
        raise InputError("give 1 or more workers, or a scheduler, which has its own")
    recipe = Recipe.from_arguments(pipeline, system, model, settings, options)
    digest = recipe.digest()
    as_typed = {Path(os.path.abspath(source)): str(source) for source in sources}  # noqa: PTH100 (links stay links)
    outputs = outputs_for(list(as_typed), out)
    check_no_source_is_an_output(as_typed, outputs, out)
    jobs = [Job(source, output, recipe, digest, force) for source, output in outputs.items()]
    _check_files(jobs, recipe, writer, table)
    clear_leftovers(out.parent)

    rows = {source: Row(source=name, status="not done") for source, name in as_typed.items()}
    try:
        for job, outcome in _outcomes(jobs, workers, scheduler):
            rows[job.source] = _whole_row(as_typed[job.source], job, outcome)
            progress(rows[job.source].copy())
    finally:
        if any(row["status"] != "not done" for row in rows.values()):
            write_table(list(rows.values()), table)
    return list(rows.values())


def _whole_row(source: str, job: Job, outcome: Row) -> Row:
    row = Row(source=source, output="")
    if report := outcome.get("report"):
        row |= Row(output=job.output.name, frames=report["acquired"], seconds=report["seconds"])
    return row | outcome


def _check_files(jobs: list[Job], recipe: Recipe, writer: str, table: Path) -> None:
    """Here, since a job knows only its own source and its own output."""
    loaded = recipe.loaded()
    pipeline = loaded.pipeline if isinstance(loaded.pipeline, Pipeline) else Pipeline()
    for step in pipeline.steps.values():
        if step.output and not step.output.is_dir() and len(jobs) > 1:
            raise InputError(f"every source would be written to {step.output}; leave that sink out, and use --out")
    if any(key.lower() == f"{OUTPUT}.path" for key in loaded.settings):
        raise InputError(f"setting {OUTPUT}.path: each source's output is named after --out; leave it out")
    note_input(*(job.source for job in jobs), *pipeline.files_read(), *recipe.options["plugins"])
    note_input(key_file("scanner", recipe.keys))
    pipeline = pipeline.with_sink(writer, OUTPUT)
    outputs = [table, *(job.note for job in jobs)]
    for job in jobs:
        outputs += pipeline.with_settings({f"{OUTPUT}.path": job.output}).files_written()
    FileUse(FileUse.current()).writes(outputs)


def _outcomes(jobs: list[Job], workers: int | None, scheduler: str | None) -> Iterator[tuple[Job, Row]]:
    """First of the jobs that an earlier call has done, then of the others as they finish."""
    left = []
    for job in jobs:
        if earlier := job.done_earlier():
            yield job, earlier | Row(status="done earlier")
        else:
            left.append(job)
    if not left:
        return
    at_once = min(workers or thread_budget(), len(left))
    if (scheduler or at_once > 1) and _can_spread(was_asked_for=bool(scheduler or workers)):
        from liveoct.archive import cluster

        with cluster.client_for(scheduler, at_once) as client:
            yield from cluster.spread(left, client)
    else:
        for job in left:
            yield job, job()


def _can_spread(was_asked_for: bool) -> bool:
    try:
        require_extra("cluster", "distributed", "spreading")
    except InputError as error:
        if was_asked_for:
            raise
        log.warning("the sources go one at a time, since %s", error)
        return False
    return True
