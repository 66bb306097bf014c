"""One copy of a worker. The loop is the same in a thread and in a process."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from liveoct.engine.runner import Columns, Runner
from liveoct.engine.steps import loaded, runner_for
from liveoct.ipc import messages, wire
from liveoct.ipc.channel import Connection
from liveoct.ipc.faults import fault_of
from liveoct.ipc.messages import Fit, Letter, Message, Outcome, StepOrder
from liveoct.model.errors import FrameError
from liveoct.model.frame import Gap, Header
from liveoct.pipeline.wiring import Wired


@dataclass
class Adopt(Message):
    """`Load` for a worker in a thread, which can take the steps as they are."""

    steps: Sequence[Wired]
    batch: int
    fits: dict[str, Fit]
    address: str | None


class _Job(NamedTuple):
    order: messages.Process
    arrays: dict[str, Any]


class Worker:
    """Answers each message from the hub. The answer is also its request for the next."""

    def __init__(self, hub: Connection) -> None:
        self._hub, self._batch = hub, 1
        self._runners: list[Runner] = []
        self._broken: set[str] = set()
        self._ended = False

    def serve(self) -> None:
        while not self._ended:
            self._answer_all(self._hub.receive())

    def _answer_all(self, letters: list[Letter]) -> None:
        for work in self._in_batches(letters):
            if isinstance(work, list):
                self._hub.send(self._process(work))
            else:
                self._hub.send([(self._answer(*work), {})])

    def _in_batches(self, letters: list[Letter]) -> Iterator[list[_Job] | Letter]:
        """Frames that are waiting make a batch, until a failure or a group's end leaves one other arrays."""
        batch: list[_Job] = []
        for message, arrays in letters:
            is_frame = isinstance(message, messages.Process)
            if batch and not (is_frame and len(batch) < self._batch and _are_alike(arrays, batch[0].arrays)):
                yield batch
                batch = []
            if isinstance(message, messages.Process):
                batch.append(_Job(message, arrays))
            else:
                yield message, arrays
        if batch:
            yield batch

    def _answer(self, order: Message, arrays: dict[str, Any]) -> Message:
        match order:
            case messages.Load() | Adopt():
                return self._load(order)
            case messages.Describe():
                return self._describe(order)
            case messages.Inform():
                return self._inform(order)
            case messages.End():
                return self._end(order)
            case messages.Forget():
                self._forget()
            case messages.ShowLate():
                display = self._runners[0]
                self._call(display, display.show_late, order.header, arrays)
            case messages.Notify():
                for runner in self._runners:
                    self._call(runner, runner.notify, order.event)
        return messages.Noted()

    def _load(self, order: messages.Load | Adopt) -> messages.Loaded:
        def load(name: str, step: Wired | StepOrder) -> None:
            wired = loaded(step)
            runner = runner_for(replace(wired, step=replace(wired.step, fit=order.fits.get(name))))
            if order.address:
                runner.instance.address = order.address
            self._runners.append(runner)

        self._batch = order.batch
        for step in order.steps:
            name = step.step.name if isinstance(step, Wired) else step.name
            self._guarded(name, load, name, step)
        return messages.Loaded()

    def _describe(self, order: messages.Describe) -> messages.Described:
        specs, given = dict(order.specs), {}

        def prepare(runner: Runner) -> None:
            own = runner.prepare(order.description, specs)
            wire.encode({"specs": own})  # so that what can't cross a link is this step's fault
            specs.update(own)
            given.update(own)

        for runner in self._runners:
            if runner.is_sink:
                runner.wired = replace(runner.wired, reads=order.reads, spares=order.spares)
            else:
                self._broken.discard(runner.name)
            if (runner.is_sink or runner.can_use(specs)) and not self._call(runner, prepare, runner):
                self._broken.add(runner.name)
        self._described = (order.description, specs)
        address = self._runners[0].address if self._runners else None
        return messages.Described(order.description.version, given, address)

    def _process(self, batch: list[_Job]) -> list[Letter]:
        headers = [job.order.header for job in batch]
        columns: Columns = {key: [job.arrays[key] for job in batch] for key in batch[0].arrays}
        gaps = [gap for header in headers for gap in header.gaps]
        taken = [job.order.returns for job in batch]
        outcomes = [self._run(runner, headers, columns, gaps, taken) for runner in self._runners]
        last = self._runners[-1]
        if last.works_in_background:
            has_failed = self._guarded(last.name, last.wait)
            now_ns = time.perf_counter_ns()
            outcomes = [Outcome("failed" if has_failed else state, now_ns, cost) for state, _, cost in outcomes]
            columns = {} if has_failed else columns
        fits = {runner.name: fit for runner in self._runners if (fit := runner.new_fit())}
        lazy = [key for runner in self._runners for key in runner.lazy]
        answers: list[Letter] = []
        for index, header in enumerate(headers):
            arrays = {key: columns[key][index] for key in taken[index] if key in columns}
            answers.append((messages.Processed(header.seq, outcomes, fits, lazy), arrays))
        return answers

    def _run(
        self, runner: Runner, headers: list[Header], columns: Columns, gaps: list[Gap], taken: list[Sequence[str]]
    ) -> Outcome:
        start_ns = time.perf_counter_ns()
        self._tell(runner, gaps)
        if not runner.can_use(columns):
            self._tell(runner, [Gap(1, "an earlier stage failed", header.seq) for header in headers])
            return Outcome("skipped")
        has_worked = self._call(runner, runner.run, headers, columns, taken)
        now_ns = time.perf_counter_ns()
        return Outcome("processed" if has_worked else "failed", now_ns, (now_ns - start_ns) // len(headers))

    def _forget(self) -> None:
        """After a trial: stages with memory are made anew. What they have compiled stays."""

        def renew(index: int) -> None:
            self._runners[index] = runner_for(self._runners[index].wired)
            self._runners[index].prepare(*self._described)

        for index, runner in enumerate(self._runners):
            if runner.plugin.memory != "none":
                self._guarded(runner.name, renew, index)

    def _inform(self, order: messages.Inform) -> messages.Informed:
        answer, sink = messages.Informed(), self._runners[0]
        self._call(sink, sink.inform, order.status, answer)
        return answer

    def _end(self, order: messages.End) -> messages.Ended:
        for runner in self._runners:
            self._tell(runner, order.gaps)
            if runner.is_sink:
                self._guarded(runner.name, runner.close, order.complete and runner.name not in self._broken)
        self._ended = True
        return messages.Ended()

    def _tell(self, runner: Runner, gaps: Iterable[Gap]) -> None:
        for gap in gaps:
            self._call(runner, runner.tell_of, gap)

    def _call(self, runner: Runner, action: Callable[..., object], *arguments: Any) -> bool:
        """A stage that raises gets the next frame. A sink gets no more, unless it raised `FrameError`."""
        if runner.name in self._broken:
            return False
        error = self._guarded(runner.name, action, *arguments)
        if error and runner.is_sink and not issubclass(error, FrameError):
            self._broken.add(runner.name)
        return not error

    def _guarded(self, step: str, action: Callable[..., object], *arguments: Any) -> type[BaseException] | None:
        """What it raised, which has been reported."""
        try:
            action(*arguments)
        except BaseException as error:
            self._hub.send([(fault_of(step, error), {})])
            return type(error)
        return None


def _are_alike(arrays: dict[str, Any], others: dict[str, Any]) -> bool:
    return arrays.keys() == others.keys() and all(array.shape == others[key].shape for key, array in arrays.items())
