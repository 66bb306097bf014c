"""One configuration of a run: its pipeline and calibration, and the workers that serve them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from liveoct.engine.link import Link, Route, routes_of
from liveoct.engine.plan import plan_workers
from liveoct.model.description import Description
from liveoct.model.system import System
from liveoct.pipeline.pipeline import Pipeline
from liveoct.pipeline.wiring import SOURCE, wire
from liveoct.sdk.threads import thread_budget
from liveoct.sources.describing import recalibrated


@dataclass(frozen=True, eq=False)
class Config:
    version: int = -1
    pipeline: Pipeline = field(default_factory=Pipeline)
    system: System | None = None
    """Takes the place of the system file that the source was opened with."""
    routes: list[Route] = field(default_factory=list)

    @cached_property
    def record(self) -> dict[str, Any]:
        return self.pipeline.record()

    @property
    def fits(self) -> dict[str, Mapping[str, Any]]:
        return {name: fit for route in self.routes for name, fit in route.link.fits.items()}

    @property
    def stores(self) -> list[str]:
        """The sinks that must get each frame once, and in order."""
        return [
            name for name, step in self.pipeline.steps.items() if step.plugin.kind == "sink" and not step.is_display
        ]

    def describe(self, description: Description) -> Description:
        description = recalibrated(description, self.system) if self.system else description
        fitted = {name: self.record[name] | {"fit": fit} for name, fit in self.fits.items()}
        return description.changed(config_version=self.version, pipeline=self.record | fitted)

    def rewired(self, source: Description, lossless: bool) -> "Config":
        """Of sinks alone, for a source that now gives other arrays, as a replay of pictures may."""
        return replace(self.followed_by(self.pipeline, self.system, source, lossless), version=self.version)

    def followed_by(
        self,
        pipeline: Pipeline,
        system: System | None,
        source: Description,
        lossless: bool,
        prepared: Sequence[Link] = (),
    ) -> "Config":
        """It keeps each worker that the change leaves alone.

        A stage after a changed one starts afresh too, so that no result, such as a map, mixes two versions.
        """
        for step in pipeline.steps.values():
            step.checked_settings()
        steps = wire(pipeline, source.arrays)
        before = {wired.step: wired for route in self.routes for wired in route.worker.steps}
        same = {SOURCE}
        for wired in steps:
            old = before.get(wired.step)
            same_inputs = old and system is self.system and old.reads == wired.reads and wired.givers <= same
            if same_inputs or (old and wired.step.plugin.kind == "sink"):
                same.add(wired.step.name)
        running = {tuple(route.link.names): route.link for route in self.routes if same.issuperset(route.link.names)}
        running |= {tuple(link.names): link for link in prepared}
        links = {
            worker: running.get(tuple(wired.step.name for wired in worker.steps)) or Link(worker, lossless)
            for worker in plan_workers(steps, thread_budget(), source.lines * source.samples)
        }
        held = {name: fit for name, fit in self.fits.items() if pipeline.steps.get(name) is self.pipeline.steps[name]}
        for link in links.values():
            link.fits |= {name: held[name] for name in link.names if name in held}
        return Config(self.version + 1, pipeline, system, routes_of(links, lossless))
