"""From the arrays that stages need and give to the order in which they run.

Filters make several versions of one array, so each version has a key of its own: `giver/name`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from liveoct.model.description import RAW_SPECTRA
from liveoct.model.errors import InputError, suggest
from liveoct.pipeline.pipeline import Pipeline, Step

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
        return {key.partition("/")[0] for key in (*self.reads.values(), *self.spares.values())}


def key_of(giver: str, array: str) -> str:
    return f"{giver}/{array}"


def wire(pipeline: Pipeline, source_arrays: Iterable[str]) -> list[Wired]:
    """The stages, each after those that it reads from, then the sinks. Refuses what can't work."""
    raw = {name: key_of(SOURCE, name) for name in source_arrays}
    stages = [s for s in pipeline.steps.values() if s.plugin.kind == "stage" and not _done_elsewhere(s, raw)]
    latest = dict(raw)
    for step in stages:
        for array in step.gives.values():
            if array in step.needs.values():
                continue
            if array in latest:
                raise InputError(
                    f"{step.where}: it gives '{array}', and so does '{latest[array].partition('/')[0]}'; "
                    "rename one with an outputs table, or reuse that stage's name to replace it"
                )
            latest[array] = key_of(step.name, array)

    unfiltered = dict(latest)
    filtered: dict[str, dict[str, str]] = {step.name: {} for step in stages}
    for step in stages:
        for array in step.gives.values():
            if array in step.needs.values() and array in latest:
                filtered[step.name][array] = latest[array]
                latest[array] = key_of(step.name, array)

    wired = {step.name: _wire_stage(step, latest | filtered[step.name]) for step in stages}
    results = {name: key for name, key in latest.items() if key != key_of(SOURCE, RAW_SPECTRA)}
    choices: dict[object, dict[str, str]] = {"raw": raw, "results": results, "all": results | raw}
    sinks = []
    for step in pipeline.steps.values():
        if step.plugin.kind == "sink":
            takes = step.takes or step.plugin.takes
            named = {name: latest[name] for name in takes if name in latest}
            # An image source's own array has the name of its filtered one. A display wants the latter.
            reads = raw | results if step.is_display and takes == "all" else choices.get(takes, named)
            image, spares = step.plugin.image, {}
            if step.is_display and image in reads and reads[image] != unfiltered[image]:
                spares[image] = unfiltered[image]
            sinks.append(Wired(step, reads, {}, spares))
    return _in_order(wired, pipeline.name) + sinks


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
