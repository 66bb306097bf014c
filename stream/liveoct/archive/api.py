"""Many sources through one pipeline."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from liveoct.archive.job import Job, Recipe
from liveoct.archive.summary import NOT_DONE, Row, is_table, write_table
from liveoct.files.drafts import clear_leftovers
from liveoct.files.file_use import FileUse, note_input, tracks_files
from liveoct.files.outputs import check_replaceable, split_name
from liveoct.ipc.keys import key_file
from liveoct.model.errors import InputError
from liveoct.model.system import System
from liveoct.pipeline.pipeline import Pipeline
from liveoct.sdk.threads import thread_budget
from liveoct.session.launch import PathLike, SystemLike
from liveoct.session.own_sinks import OUTPUT, writer_for
from liveoct.sources.system_file import make_system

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
    **options: Any,
) -> list[Row]:
    """Write OUT-SOURCE for each, and OUT.summary.csv, whose rows are returned. `options` are those of `process`.

    An output that an earlier call made in the same way is kept. A source that fails has the `status` "failed".
    """
    writer_for(out := Path(out).absolute())
    table = out.with_name(f"{split_name(out)[0]}.summary.csv")
    check_replaceable(table, force or (table.is_file() and is_table(table)))
    if workers is not None and (workers < 1 or scheduler):
        raise InputError("give 1 or more workers, or a scheduler, which has its own")
    paths = {"plugins": [Path(file).absolute() for file in options.get("plugins", ())]}
    paths |= {"keys": Path(options["keys"]).absolute()} if options.get("keys") else {}  # type: ignore[dict-item]
    own_model = Path(model).absolute() if model else None
    recipe = Recipe(Path.cwd(), str(pipeline), _for_workers(system), own_model, dict(settings or {}), options | paths)
    digest, given = recipe.digest(), {Path(os.path.abspath(source)): str(source) for source in sources}  # noqa: PTH100
    jobs = [Job(source, output, recipe, digest, force) for source, output in _outputs(list(given), out).items()]
    stems = {split_name(job.output)[0].casefold() for job in jobs}
    for source in (source for source in given if source.parent.resolve() == out.parent.resolve()):
        name, suffix = split_name(source)
        if suffix.lower() == split_name(out)[1].lower() and stems & {
            name.casefold(),
            name.rpartition("-")[0].casefold(),
        }:
            raise InputError(f"{given[source]} is a source, and is named like an output; choose another --out")
    _check_files(jobs, recipe, table)
    clear_leftovers(out.parent)
    rows: dict[Path, Row] = {job.source: {"status": NOT_DONE} for job in jobs}

    def note(job: Job, row: Row) -> None:
        counts = {
            key: row["report"][own] for key, own in (("frames", "acquired"), ("seconds", "seconds")) if "report" in row
        }
        rows[job.source] = {"output": job.output.name if counts else "", **counts, **row}
        progress({"source": given[job.source], **rows[job.source]})

    try:
        for job in jobs:
            if not force and (row := job.finished()):
                note(job, row | {"status": "done earlier"})
        for job, row in _results([job for job in jobs if rows[job.source]["status"] == NOT_DONE], workers, scheduler):
            note(job, row)
    finally:
        table_rows = [{"source": given[source], **row} for source, row in rows.items()]
        if any(row["status"] != NOT_DONE for row in table_rows):
            write_table(table_rows, table)
    return table_rows


def _for_workers(system: SystemLike) -> Path | System | None:
    """They may have another working folder."""
    if isinstance(system, str | Path):
        return Path(system).absolute()
    if isinstance(system, Mapping):
        return make_system(system)
    return system


def _check_files(jobs: list[Job], recipe: Recipe, table: Path) -> None:
    """Here, since a job knows only its own source and its own output."""
    pipeline, _, settings = recipe.loaded()
    pipeline = pipeline if isinstance(pipeline, Pipeline) else Pipeline()
    shared = [str(step.output) for step in pipeline.steps.values() if step.output and not step.output.is_dir()]
    if shared and len(jobs) > 1:
        raise InputError(f"every source would be written to {shared[0]}; leave that sink out, and use --out")
    if any(key.lower() == f"{OUTPUT}.path" for key in settings):
        raise InputError(f"setting {OUTPUT}.path: each source's output is named after --out; leave it out")
    note_input(*(job.source for job in jobs), *pipeline.files_read(), *recipe.options["plugins"])
    note_input(key_file("scanner", recipe.options.get("keys")))
    writer = writer_for(jobs[0].output)
    pipeline = pipeline.with_sink(writer, OUTPUT)
    outputs = [table, *(job.note for job in jobs)]
    for job in jobs:
        outputs += pipeline.with_settings({f"{OUTPUT}.path": job.output}).files_written()
    FileUse(FileUse.current()).writes(outputs)


def _outputs(sources: list[Path], out: Path) -> dict[Path, Path]:
    """Named by each source's stem or, where two share theirs, by all that tells their paths apart."""
    if not sources:
        raise InputError("give at least one source")
    stem, suffix = split_name(out)
    common = (
        Path(os.path.commonpath([source.parent for source in sources]))
        if len({s.anchor for s in sources}) == 1
        else None
    )
    ways: list[Callable[[Path], Sequence[str]]] = [
        lambda source: [source.stem],
        lambda source: (source.relative_to(common).parent.parts if common else source.parts[1:-1]) + (source.stem,),
        lambda source: source.relative_to(common).parts if common else source.parts[1:],
    ]
    for way in ways:
        names = ["-".join((stem, *way(source))) + suffix for source in sources]
        if len({name.casefold() for name in names}) == len(sources):
            return {source: out.with_name(name) for source, name in zip(sources, names, strict=True)}
    raise InputError("two sources have names too alike, and would share an output; process them one at a time")


def _results(jobs: list[Job], workers: int | None, scheduler: str | None) -> Iterator[tuple[Job, Row]]:
    if jobs and (scheduler or min(workers or thread_budget(), len(jobs)) > 1):
        try:
            cluster = import_module("liveoct.archive.cluster")
        except ImportError as error:
            remedy = f"spreading needs {error.name}; install liveoct's extra: pip install '.[cluster]'"
            if scheduler or workers:
                raise InputError(remedy) from None
            log.warning("the sources go one at a time, since %s", remedy)
        else:
            with cluster.client_for(scheduler, min(workers or thread_budget(), len(jobs))) as client:
                yield from cluster.spread(jobs, client)
            return
    yield from ((job, job()) for job in jobs)
