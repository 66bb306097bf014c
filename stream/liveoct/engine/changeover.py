"""Bringing up a new configuration beside the running one. The caller's thread does the waiting."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from liveoct.engine.config import Config
from liveoct.engine.hub import Hub
from liveoct.engine.link import Link, Route
from liveoct.ipc import wire
from liveoct.ipc.messages import Forget, Letter, Process
from liveoct.ipc.wire import Arrays
from liveoct.model.description import Description
from liveoct.model.errors import InputError, RunError
from liveoct.model.system import System
from liveoct.pipeline.pipeline import Pipeline

Edit = Callable[[Config], tuple[Pipeline, System | None]]
"""Gives the pipeline and the system that are to follow a configuration."""

_INPUT_WAIT_S = 1.0
_COMPILE_S = 600.0
_POLL_S = 0.01


class Switched(NamedTuple):
    config_version: int
    untried: list[str]
    """The new workers for whose trial no frame came."""


class Changeover:
    def __init__(self, hub: Hub) -> None:
        self._hub, self._supervisor = hub, hub.supervisor
        self._compiled: set[object] = set()

    def carry_out(self, edit: Edit, text: str, seconds_before: float = 0.0) -> Switched:
        """Load, prepare and try the new workers, then switch. On any error, the run goes on as it was."""
        hub, base = self._hub, self._hub.config
        config = base.followed_by(*edit(base), hub.described, hub.schedule.lossless)
        description = config.describe(hub.described)
        try:
            wire.encode(description.model_dump())
        except wire.MessageError as error:
            raise InputError(f"the settings are too long to record ({error}); keep long lists in a file") from None
        running = {route.link for route in base.routes}
        new = [route for route in config.routes if route.link not in running]

        def switch() -> int:
            final = config
            if hub.config is not base:  # a recording has started or stopped meanwhile, or the other way round
                links = [route.link for route in new]
                final = hub.config.followed_by(*edit(hub.config), hub.described, hub.schedule.lossless, links)
            hub.switch(final, seconds_before)
            if final.version:
                hub.notifier.announce("change", text=text, config_version=final.version, pipeline=final.record)
            return final.version

        enlisted: list[Link] = []
        try:
            self._wait([answer for route in new for answer in self._enlist(route.link, enlisted)])
            untried = self._bring_up(new, base, description, enlisted)
            hub.result_of(hub.source_ready)
            return Switched(hub.call(switch), untried)
        finally:
            with suppress(RunError):
                hub.call(partial(self._discard, enlisted))

    def _bring_up(self, new: list[Route], base: Config, description: Description, enlisted: list[Link]) -> list[str]:
        """Prepare and try them one after another. The names of those that could not be tried."""
        results: dict[Link, Arrays] = {}
        untried = []
        # Sinks come last, so that none makes its file for a change that fails.
        for route in sorted(new, key=lambda route: route.worker.is_sink):
            if self._hub.monitor.started_ns:
                self._compile_elsewhere(route, description, enlisted)
            self._prepare(route, description)
            if route.worker.is_sink:
                continue
            tried = None if self._fails_anyway(route, base) else self._try(route, results)
            results[route.link] = tried or {}
            if tried is None:
                untried.append(route.worker.name)
        plugins = (wired.step.plugin for route in new for wired in route.worker.steps)
        self._compiled.update(plugin for plugin in plugins if plugin.trusted)
        return untried

    def _fails_anyway(self, route: Route, base: Config) -> bool:
        """Such a stage must not veto a change before it."""
        steps = (wired.step for wired in route.worker.steps)
        unchanged = (step.name for step in steps if step is base.pipeline.steps.get(step.name))
        return any(self._hub.monitor.is_failing(name) for name in unchanged)

    def _discard(self, links: list[Link]) -> None:
        for link in links:
            if link in self._supervisor.peers and link not in self._hub.schedule.links:
                link.retired = True
                self._supervisor.dismiss(link, complete=False)

    def _enlist(self, link: Link, enlisted: list[Link]) -> list[Future[Letter]]:
        enlisted.append(link)
        return self._hub.call(partial(self._supervisor.enlist, link))

    def _wait(self, answers: list[Future[Letter]]) -> list[Letter]:
        return [self._hub.result_of(answer) for answer in answers]

    def _prepare(self, route: Route, description: Description) -> None:
        brief = partial(self._supervisor.brief, route=route, description=description)
        self._wait(self._hub.call(partial(self._supervisor.ask, route.link, brief)))

    def _compile_elsewhere(self, route: Route, description: Description, enlisted: list[Link]) -> None:
        """Compiling in this process would stall the picture, so another fills the kernels' cache first."""
        worker = route.worker
        steps = [wired.step for wired in worker.steps]
        unused = any(step.plugin.trusted and step.plugin not in self._compiled for step in steps)
        if unused and worker.run_in == "thread" and not worker.is_sink and all(isinstance(s.use, str) for s in steps):
            stand_in = Link(replace(worker, run_in="process", copies=1, timeout_s=_COMPILE_S), lossless=True)
            self._wait(self._enlist(stand_in, enlisted))
            self._prepare(replace(route, link=stand_in), description)

    def _try(self, route: Route, results: dict[Link, Arrays]) -> Arrays | None:
        """Give each copy the latest frame, if there is one. The results go only to the trials that follow."""
        if (inputs := self._inputs(route, results)) is None:
            return None
        assert self._hub.intake.latest
        message = Process(self._hub.intake.latest[0], route.all_returns())
        send = partial(self._supervisor.send, message=message, arrays=inputs)
        answers = self._wait(self._hub.call(partial(self._supervisor.ask, route.link, send)))
        forget = partial(self._supervisor.send, message=Forget())
        self._wait(self._hub.call(partial(self._supervisor.ask, route.link, forget)))
        return answers[0][1]

    def _inputs(self, route: Route, results: dict[Link, Arrays]) -> Arrays | None:
        """A running worker returns only what is needed, so an array that is new takes a frame to come."""
        running = [link for link in route.parents if link not in results]
        cycle_s = (self._hub.described.frame_period_s or 0) + max((link.lag_ns for link in running), default=0) / 1e9
        deadline_s = time.perf_counter() + _INPUT_WAIT_S + 2 * cycle_s
        for link in running:
            given = {key for wired in link.worker.steps for key in wired.writes.values()}
            self._hub.call(partial(link.also_return, given & route.needs))
        while self._hub.intake.latest and time.perf_counter() < deadline_s:
            sources = [self._hub.intake.latest[1], *(results.get(link, link.latest) for link in route.parents)]
            inputs = {key: array for arrays in sources for key, array in arrays.items() if key in route.needs}
            if inputs.keys() == route.needs:
                return inputs
            if not running:
                break
            time.sleep(_POLL_S)
        return None
