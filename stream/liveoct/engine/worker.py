"""One copy of a worker. The loop is the same in a thread and in a process."""

import time
import traceback
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import groupby
from types import TracebackType
from typing import Any

from liveoct.discovery import loading
from liveoct.discovery.finding import Foreign
from liveoct.engine.runner import Columns, Runner
from liveoct.ipc import wire
from liveoct.ipc.channel import Connection, Letter
from liveoct.ipc.child import Child
from liveoct.model.description import ArraySpec, Description
from liveoct.model.errors import FrameError, InputError, LiveOCTError, one_line
from liveoct.model.frame import Event, Gap
from liveoct.pipeline.pipeline import Step
from liveoct.pipeline.wiring import Wired
from liveoct.sdk.packages import is_trusted

_MAX_FAULT_CHARACTERS = 20_000


class Worker:
    """Answers each message from the hub. The answer is also its request for the next."""

    def __init__(self, hub: Connection) -> None:
        self._hub, self._batch = hub, 1
        self._runners: list[Runner] = []
        self._broken: set[str] = set()
        self._ended = False

    def serve(self) -> None:
        while not self._ended:
            # Frames that are waiting make a batch, if an earlier failure hasn't left them different arrays.
            for (kind, _), group in groupby(self._hub.receive(), lambda letter: (letter[0]["type"], letter[1].keys())):
                alike = list(group)
                if kind == "frame":
                    for first in range(0, len(alike), self._batch):
                        self._hub.send(self._frames(alike[first : first + self._batch]))
                elif kind == "aside":
                    for message, arrays in alike:
                        self._call(self._runners[0], self._runners[0].write_aside, message["header"], arrays)
                        self._hub.send([({"type": kind}, {})])
                else:
                    answers = (getattr(self, f"_{kind}")(message) or {} for message, _ in alike)
                    self._hub.send([({"type": kind, **answer}, {}) for answer in answers])

    def _load(self, message: wire.Message) -> None:
        def load(step: Wired | wire.Message) -> None:
            wired = _loaded(step)
            fit = message["fits"].get(wired.step.name)
            self._runners.append(_runner_for(replace(wired, step=replace(wired.step, fit=fit))))
            if message["address"]:  # of the copy that this one replaces, where its viewers are still looking
                self._runners[-1].instance.address = message["address"]

        self._batch = message["batch"]
        for name, step in message["steps"].items():
            self._guarded(name, load, step)

    def _describe(self, message: wire.Message) -> wire.Message:
        description = Description.model_validate(message["description"])
        specs = {key: ArraySpec.model_validate(spec) for key, spec in message["specs"].items()}
        given: dict[str, Any] = {}

        def prepare(runner: Runner) -> None:
            own = runner.prepare(description, specs)
            wire.encode(dumped := {key: spec.model_dump() for key, spec in own.items()})  # fails here, not in a relay
            specs.update(own)
            given.update(dumped)

        for runner in self._runners:
            if runner.plugin.kind == "stage":
                self._broken.discard(runner.name)
            else:
                runner.wired = replace(runner.wired, reads=message["reads"], spares=message["spares"])
            if (runner.plugin.kind == "sink" or runner.can_use(specs)) and not self._call(runner, prepare, runner):
                self._broken.add(runner.name)
        self._described = (description, specs)
        address = next((getattr(r.instance, "address", None) for r in self._runners if r.plugin.kind == "sink"), None)
        return {"version": description.version, "specs": given, "address": address}

    def _frames(self, letters: list[Letter]) -> list[Letter]:
        headers = [message["header"] for message, _ in letters]
        columns: Columns = {key: [arrays[key] for _, arrays in letters] for key in letters[0][1]}
        gaps, outcomes = [gap for header in headers for gap in header.gaps], []
        for runner in self._runners:
            start_ns = time.monotonic_ns()
            self._tell(runner, gaps)
            if runner.can_use(columns):
                outcome = "processed" if self._call(runner, runner.run, headers, columns) else "failed"
            else:
                outcome = "skipped"
                self._tell(runner, [Gap(1, "an earlier stage failed", header.seq) for header in headers])
            outcomes.append((outcome, now_ns := time.monotonic_ns(), (now_ns - start_ns) // len(headers)))
        settled = not self._guarded(self._runners[-1].name, self._runners[-1].settle)
        if self._runners[-1].wired.step.compute == "cuda":  # until now, the card had only been given its orders
            outcomes = [(was if settled else "failed", time.monotonic_ns(), cost_ns) for was, _, cost_ns in outcomes]
        keys = columns.keys() & letters[-1][0]["returns"] if settled else ()
        fits = {runner.name: fit for runner in self._runners if (fit := runner.new_fit())}
        answer = {"type": "frame", "outcomes": outcomes, **({"fits": fits} if fits else {})}
        return [
            (answer | {"seq": header.seq}, {key: columns[key][index] for key in keys})
            for index, header in enumerate(headers)
        ]

    def _forget(self, message: wire.Message) -> None:
        """After a trial: stages with memory are made anew. What they have compiled stays."""

        def renew(index: int) -> None:
            self._runners[index] = _runner_for(self._runners[index].wired)
            self._runners[index].prepare(*self._described)

        for index, runner in enumerate(self._runners):
            if runner.plugin.memory != "none":
                self._guarded(runner.name, renew, index)

    def _status(self, message: wire.Message) -> wire.Message:
        answer: wire.Message = {"facts": {}, "events": [], "wishes": None}

        def exchange(runner: Runner) -> None:
            answer["facts"] |= runner.hook("on_status")(message["status"]) or {}
            answer["events"] += [Event(*event) for event in runner.hook("take_events")() or ()]
            answer["wishes"] = runner.hook("wishes")()

        for runner in self._runners:
            self._call(runner, exchange, runner)
        return answer

    def _event(self, message: wire.Message) -> None:
        for runner in self._runners:
            self._call(runner, runner.hook("on_event"), Event(*message["event"]))

    def _end(self, message: wire.Message) -> None:
        for runner in self._runners:
            self._tell(runner, [Gap(*gap) for gap in message["gaps"]])
            if runner.plugin.kind == "sink":
                complete = message["complete"] and runner.name not in self._broken
                self._guarded(runner.name, runner.hook("close"), complete)
        self._ended = True

    def _tell(self, runner: Runner, gaps: Iterable[Gap]) -> None:
        for gap in gaps:
            self._call(runner, runner.hook("on_gap"), gap)

    def _call(self, runner: Runner, action: Callable[..., object], *arguments: Any) -> bool:
        """A stage that raises gets the next frame. A sink gets no more, unless it raised `FrameError`."""
        if runner.name in self._broken:
            return False
        error = self._guarded(runner.name, action, *arguments)
        if error and runner.plugin.kind == "sink" and not issubclass(error, FrameError):
            self._broken.add(runner.name)
        return not error

    def _guarded(self, step: str, action: Callable[..., object], *arguments: Any) -> type[BaseException] | None:
        """What it raised, which has been reported."""
        try:
            action(*arguments)
        except BaseException as error:
            self._hub.send([(fault_message(step, error), {})])
            return type(error)
        return None


def as_order(wired: Wired) -> wire.Message:
    """A step as plain data, for a worker in another process."""
    step = wired.step
    foreign = step.plugin if isinstance(step.plugin, Foreign) else None
    return {
        **{key: getattr(step, key) for key in ("name", "use", "where", "compute")},
        "kind": step.plugin.kind,
        "settings": dict(step.settings),
        "reads": dict(wired.reads),
        "writes": dict(wired.writes),
        "code": foreign and foreign.code,
        "texts": foreign.declared["texts"] if foreign else {},
        **Child.carrying(foreign.text if foreign else None),
    }


def _loaded(step: Wired | wire.Message) -> Wired:
    """With the plugin itself, in the version that the pipeline names."""
    if isinstance(step, Wired):
        if isinstance(foreign := step.step.plugin, Foreign):
            plugin = loading.load(foreign.reference, foreign.kind, foreign.text)
            return replace(step, step=replace(step.step, plugin=plugin))
        return step
    use, text = step["use"], step["text"].tobytes()
    plugin = loading.load(use, step["kind"], text)
    if step["code"] and step["code"] != loading.digest(text, loading.own_modules(plugin, use)):
        raise InputError("its files here differ from those that the run has loaded; reload it, or copy them here")
    own = Step(step["name"], use, plugin, step["where"], step["settings"], run_in="process", compute=step["compute"])
    return Wired(own, step["reads"], step["writes"])


def _runner_for(wired: Wired) -> Runner:
    if wired.step.compute == "cpu":
        return Runner(wired)
    try:
        import cupy

        cupy.cuda.Device().synchronize()
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"--compute cuda needs an NVIDIA card, its driver and liveoct's gpu extra ({one_line(error):.120}); "
            "install them, or leave the option out"
        ) from None
    from liveoct.engine.cuda import CudaRunner

    return CudaRunner(wired)


def fault_message(step: str, error: BaseException) -> wire.Message:
    """A fault that explains itself goes as one line. A bug goes with its traceback, from the plugin's first call on."""
    calls = error.__traceback__
    while calls and calls.tb_next and _package_of(calls) == "liveoct":
        calls = calls.tb_next
    ours = calls and (_package_of(calls) == "liveoct" or is_trusted(_package_of(calls)))
    explained = isinstance(error, LiveOCTError) or (ours and isinstance(error, OSError))
    trace = "" if explained else "".join(traceback.format_exception(type(error), error, calls))
    text = one_line(error)[: _MAX_FAULT_CHARACTERS // 20]
    return {"type": "fault", "step": step, "text": text, "traceback": trace[-_MAX_FAULT_CHARACTERS:]}


def _package_of(calls: TracebackType) -> str:
    return str(calls.tb_frame.f_globals.get("__name__")).partition(".")[0]
