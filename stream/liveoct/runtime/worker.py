"""One copy of a worker. The loop is the same in a thread and in a process."""

import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import groupby
from typing import Any

import zmq

from liveoct import wire
from liveoct.description import ArraySpec, Description
from liveoct.errors import InputError, LiveOCTError, one_line
from liveoct.frame import Gap
from liveoct.runtime.channel import Channel, Letter
from liveoct.runtime.runner import Columns, Runner
from liveoct.wiring import Wired


class Worker:
    """Answers each message from the hub. The answer is also its request for the next."""

    def __init__(self, channel: Channel, returns: Iterable[str], batch: int) -> None:
        self._channel, self._returns, self._batch = channel, set(returns), batch
        self._runners: list[Runner] = []
        self._broken: set[str] = set()
        self._ended = False

    def serve(self, steps: list[Wired]) -> None:
        with suppress(zmq.ContextTerminated), self._channel.socket:
            for wired in steps:
                self._guarded(wired.step.name, lambda wired=wired: self._runners.append(_runner_for(wired)))
            self._channel.tell({"type": "hello"})
            while not self._ended:
                self._answer(self._channel.receive())

    def _answer(self, letters: list[Letter]) -> None:
        handlers = {"describe": self._describe, "status": self._status, "end": self._end}
        # Frames that are waiting make a batch, if an earlier failure hasn't left them different arrays.
        for (kind, _), group in groupby(letters, lambda letter: (letter[0]["type"], letter[1].keys())):
            alike = list(group)
            if kind == "frame":
                for first in range(0, len(alike), self._batch):
                    self._channel.send(self._frames(alike[first : first + self._batch]))
            else:
                self._channel.send([({"type": kind, **handlers[kind](message)}, {}) for message, _ in alike])

    def _describe(self, message: wire.Message) -> wire.Message:
        description = Description.model_validate(message["description"])
        specs = {key: ArraySpec.model_validate(spec) for key, spec in message["specs"].items()}

        def prepare(runner: Runner) -> None:
            given = runner.prepare(description, specs)
            wire.pack([spec.attrs for spec in given.values()])  # fails here, and not later in the hub
            specs.update(given)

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

    def _frames(self, letters: list[Letter]) -> list[Letter]:
        headers = [message["header"] for message, _ in letters]
        columns: Columns = {key: [arrays[key] for _, arrays in letters] for key in letters[0][1]}
        gaps, outcomes = [gap for header in headers for gap in header.gaps], {}
        for runner in self._runners:
            self._tell(runner, gaps)
            if runner.can_use(columns):
                outcome = "processed" if self._call(runner, runner.run, headers, columns) else "failed"
            else:
                outcome = "skipped"
                self._tell(runner, [Gap(1, "an earlier stage failed", header.seq) for header in headers])
            outcomes[runner.name] = (outcome, time.monotonic_ns())
        settled = self._guarded(self._runners[-1].name, self._runners[-1].settle)
        if self._runners[-1].wired.step.compute == "cuda":  # until now, the card had only been given its orders
            outcomes = {
                name: (was if settled else "failed", time.monotonic_ns()) for name, (was, _) in outcomes.items()
            }
        keys = self._returns & columns.keys() if settled else ()
        return [
            ({"type": "frame", "seq": header.seq, "outcomes": outcomes}, {key: columns[key][index] for key in keys})
            for index, header in enumerate(headers)
        ]

    def _status(self, message: wire.Message) -> wire.Message:
        for runner in self._runners:
            self._call(runner, runner.hook("on_status"), message["status"])
        return {}

    def _end(self, message: wire.Message) -> wire.Message:
        for runner in self._runners:
            self._tell(runner, [Gap(*gap) for gap in message["gaps"]])
            if runner.plugin.kind == "sink":
                complete = message["complete"] and runner.name not in self._broken
                self._guarded(runner.name, runner.hook("close"), complete)
        self._ended = True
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
            self._channel.tell(fault_message(step, error))
            return False
        return True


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
    from liveoct.runtime.cuda import CudaRunner

    return CudaRunner(wired)


def fault_message(step: str, error: BaseException) -> wire.Message:
    """A fault that explains itself goes as one line. A bug goes with its traceback."""
    explained = isinstance(error, LiveOCTError | OSError)
    trace = "" if explained else "".join(traceback.format_exception(error))
    return {"type": "fault", "step": step, "text": one_line(error), "traceback": trace}
