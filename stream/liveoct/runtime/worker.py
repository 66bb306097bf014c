"""One copy of a worker. The loop is the same in a thread and in a process."""

import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import zmq

from liveoct import wire
from liveoct.description import ArraySpec, Description
from liveoct.errors import LiveOCTError, one_line
from liveoct.frame import Gap
from liveoct.runtime import sockets
from liveoct.runtime.runner import Runner
from liveoct.wiring import Wired


class Worker:
    """Answers each message from the hub. The answer is also its request for the next."""

    def __init__(self, socket: sockets.Socket, returns: Iterable[str]) -> None:
        self._socket, self._returns = socket, set(returns)
        self._runners: list[Runner] = []
        self._broken: set[str] = set()

    def serve(self, steps: list[Wired]) -> None:
        with suppress(zmq.ContextTerminated), self._socket:
            for wired in steps:
                self._guarded(wired.step.name, lambda wired=wired: self._runners.append(Runner(wired)))
            sockets.send(self._socket, {"type": "hello"})
            while self._answer(*sockets.receive(self._socket)):
                pass

    def _answer(self, message: wire.Message, arrays: wire.Arrays) -> bool:
        kind = message["type"]
        handlers = {"describe": self._describe, "frame": self._frame, "status": self._status, "end": self._end}
        reply = handlers[kind](message, arrays)
        results = {key: array for key, array in arrays.items() if key in self._returns}
        sockets.send(self._socket, {"type": kind, **reply}, results)
        return bool(kind != "end")

    def _describe(self, message: wire.Message, _: wire.Arrays) -> wire.Message:
        description = Description.model_validate(message["description"])
        specs = {key: ArraySpec.model_validate(spec) for key, spec in message["specs"].items()}

        def prepare(runner: Runner) -> None:
            specs.update(runner.prepare(description, specs))

        for runner in self._runners:
            if runner.plugin.kind == "stage":
                self._broken.discard(runner.name)
            if runner.can_use(specs) and not self._call(runner, prepare, runner):
                self._broken.add(runner.name)
        return {
            "version": description.version,
            "specs": {key: spec.model_dump() for key, spec in specs.items() if key in self._returns},
            "address": getattr(self._runners[0].instance, "address", None),
        }

    def _frame(self, message: wire.Message, arrays: wire.Arrays) -> wire.Message:
        header = wire.header_from(message["header"])

        def run(runner: Runner) -> None:
            arrays.update(runner.run(header, arrays))

        outcomes = {}
        for runner in self._runners:
            self._tell(runner, header.gaps)
            if runner.can_use(arrays):
                outcome = "processed" if self._call(runner, run, runner) else "failed"
            else:
                outcome = "skipped"
                self._tell(runner, [Gap(1, "an earlier stage failed", header.seq)])
            outcomes[runner.name] = (outcome, time.monotonic_ns())
        return {"seq": header.seq, "outcomes": outcomes}

    def _status(self, message: wire.Message, _: wire.Arrays) -> wire.Message:
        for runner in self._runners:
            self._call(runner, runner.hook("on_status"), message["status"])
        return {}

    def _end(self, message: wire.Message, _: wire.Arrays) -> wire.Message:
        for runner in self._runners:
            self._tell(runner, [Gap(*gap) for gap in message["gaps"]])
            if runner.plugin.kind == "sink":
                complete = message["complete"] and runner.name not in self._broken
                self._guarded(runner.name, runner.hook("close"), complete)
        return {}

    def _tell(self, runner: Runner, gaps: Iterable[Gap]) -> None:
        for gap in gaps:
            self._call(runner, runner.hook("on_gap"), gap)

    def _call(self, runner: Runner, action: Callable[..., object], *arguments: Any) -> bool:
        """A stage that raises gets the next frame. A sink that raises gets no more."""
        done = runner.name not in self._broken and self._guarded(runner.name, action, *arguments)
        if not done and runner.plugin.kind == "sink":
            self._broken.add(runner.name)
        return done

    def _guarded(self, step: str, action: Callable[..., object], *arguments: Any) -> bool:
        try:
            action(*arguments)
        except (Exception, SystemExit) as error:
            sockets.send(self._socket, fault_message(step, error))
            return False
        return True


def fault_message(step: str, error: BaseException) -> wire.Message:
    """A fault that explains itself goes as one line. A bug goes with its traceback."""
    explained = isinstance(error, LiveOCTError | OSError)
    trace = "" if explained else "".join(traceback.format_exception(error))
    return {"type": "fault", "step": step, "text": one_line(error), "traceback": trace}
