"""From the arrays that stages need and give to the order in which they run.

Filters make several versions of one array, so each version has a key of its own: `giver/name`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from liveoct.model.description import RAW_SPECTRA
from liveoct.model.errors import InputError, suggest
from liveoct.pipeline.pipeline import Pipeline
from liveoct.pipeline.step import Step

SOURCE = "source"


@dataclass(frozen=True, eq=False)
class Wired:
    """A step, with the key behind each of its own names for arrays."""

    step: Step
    reads: Mapping[str, str]
    writes: Mapping[str, str]
    spares: Mapping[str, str] = field(default_factory=dict)
    """For a display: the key of the unfiltered image, which it shows when a filter gives none."""

    @property
    def givers(self) -> set[str]:
        return {giver_of(key) for key in (*self.reads.values(), *self.spares.values())}


def key_of(giver: str, array: str) -> str:
    return f"{giver}/{array}"


def giver_of(key: str) -> str:
    return key.partition("/")[0]


def array_of(key: str) -> str:
    return key.partition("/")[2]


def wire(pipeline: Pipeline, source_arrays: Iterable[str]) -> list[Wired]:
    """The stages, each after those that it reads from, then the sinks. Refuses what can't work."""
    raw = {name: key_of(SOURCE, name) for name in source_arrays}
    steps = pipeline.steps.values()
    stages = [step for step in steps if step.plugin.kind == "stage" and not _done_elsewhere(step, raw)]
    unfiltered = _first_versions(stages, raw)

    # Filters of one array follow each other in the file's order. All others read the last one's result.
    latest = dict(unfiltered)
    before_filter: dict[str, dict[str, str]] = {step.name: {} for step in stages}
    for step in stages:
        for array in step.gives.values():
            if array in step.needs.values() and array in latest:
                before_filter[step.name][array] = latest[array]
                latest[array] = key_of(step.name, array)

    wired = {step.name: _wire_stage(step, latest | before_filter[step.name]) for step in stages}
    sinks = [_wire_sink(step, raw, unfiltered, latest) for step in steps if step.plugin.kind == "sink"]
    return _in_order(wired, pipeline.name) + sinks


def _first_versions(stages: list[Step], raw: Mapping[str, str]) -> dict[str, str]:
    """The key of each array as it is before any filter."""
    keys = dict(raw)
    for step in stages:
        for array in step.gives.values():
            if array in step.needs.values():
                continue
            if array in keys:
                raise InputError(
                    f"{step.where}: it gives '{array}', and so does '{giver_of(keys[array])}'; "
                    "rename one with an outputs table, or reuse that stage's name to replace it"
                )
            keys[array] = key_of(step.name, array)
    return keys


def _wire_sink(step: Step, raw: dict[str, str], unfiltered: dict[str, str], latest: dict[str, str]) -> Wired:
    results = {name: key for name, key in latest.items() if key != key_of(SOURCE, RAW_SPECTRA)}
    match step.takes or step.plugin.takes:
        case "raw":
            reads = raw
        case "results":
            reads = results
        case "all":
            # An image source's own array has the name of its filtered one. A display wants the latter.
            reads = raw | results if step.is_display else results | raw
        case names:
            reads = {name: latest[name] for name in names if name in latest}
    image, spares = step.plugin.image, {}
    if step.is_display and image in reads and reads[image] != unfiltered[image]:
        spares[image] = unfiltered[image]
    return Wired(step, reads, {}, spares)


def _done_elsewhere(step: Step, raw: Mapping[str, str]) -> bool:
    """A source that gives a stage's result, and not its input, has no use for it: images need no reconstruction."""
    is_given = any(array in raw and array not in step.needs.values() for array in step.gives.values())
    return is_given and RAW_SPECTRA in step.needs.values() and RAW_SPECTRA not in raw


def _wire_stage(step: Step, keys: Mapping[str, str]) -> Wired:
    optional = {p.name for p in step.plugin.parameters if p.optional and p.name not in step.inputs}
    for name, array in step.needs.items():
        if array not in keys and name not in optional:
            raise InputError(
                f"{step.where}: it needs '{array}', which nobody gives; add a stage that gives it, "
                f"or name another array in its inputs table: {suggest(array, keys)}"
            )
    reads = {name: keys[array] for name, array in step.needs.items() if array in keys}
    return Wired(step, reads, {name: key_of(step.name, array) for name, array in step.gives.items()})


def _in_order(wired: dict[str, Wired], pipeline_name: str) -> list[Wired]:
    graph = {name: sorted(w.givers - {SOURCE}) for name, w in wired.items()}
    try:
        return [wired[name] for name in TopologicalSorter(graph).static_order()]
    except CycleError as error:
        raise InputError(
            f"{pipeline_name}: the stages {' -> '.join(error.args[1])} need each other in a cycle; "
            "rename one of their arrays with an inputs or outputs table"
        ) from None
