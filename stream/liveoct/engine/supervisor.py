"""The life of each copy of a worker: starting it, briefing it, noticing its end, and starting it again."""

import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import zmq

from liveoct.engine.link import Link, Route
from liveoct.engine.monitor import Monitor
from liveoct.engine.relay import relay
from liveoct.engine.schedule import Schedule
from liveoct.engine.steps import as_order
from liveoct.engine.worker import Adopt, Worker
from liveoct.engine.worker_pool import WorkerPool
from liveoct.ipc import messages, wire
from liveoct.ipc.channel import Channel
from liveoct.ipc.child import Child
from liveoct.ipc.host import Host
from liveoct.ipc.messages import Letter, Message
from liveoct.model.description import Description
from liveoct.model.errors import InputError, one_line
from liveoct.pipeline.wiring import SOURCE, key_of

RESTART_WAITS_S = (0.25, 0.5, 1.0, 2.0, 4.0)
"""After these restarts it is given up on, unless it has worked for `HEALTHY_S` in between."""
RECONNECT_WAIT_S = 0.5
HEALTHY_S = 30.0
FAILING_S, FAILING_FRAMES = 1.0, 3
"""A worker that has failed on every frame for this long is restarted."""
LIVE_TIMEOUT_S, LOSSLESS_TIMEOUT_S = 5.0, 60.0
FIRST_TIMEOUT_S = 60.0
"""For loading, preparing and the first frame, which may compile."""
_KEPT_VERSIONS = 64

State = Literal["on trial", "running", "restarting", "resting", "ending", "gone"]


@dataclass(eq=False)
class Peer:
    """One copy of a worker, through all its restarts."""

    link: Link
    copy: int
    state: State = "on trial"
    member: bytes = b""
    dying: bool = False
    """Its process is being ended, and only its last words still count."""
    owed: int = 0
    """Answers that it has yet to give. `heard_s` is its last sign of progress."""
    heard_s: float = 0.0
    preparing: bool = True
    warm: bool = False
    checked: object = None
    revision: int = 0
    briefed: object = None
    fault: str = ""
    answer: Future[Letter] | None = None
    strikes: int = 0
    since_s: float = 0.0
    """When it began to run or, while it rests, when it will be started."""
    failed_frames: int = 0
    worked_s: float = 0.0
    address: str | None = None


class Supervisor:
    """For the hub's thread. `on_fault` gets the step, the text, the traceback and whether it is current."""

    def __init__(
        self,
        pool: WorkerPool,
        schedule: Schedule,
        monitor: Monitor,
        on_fault: Callable[[str, str, str, bool], None],
        keys: Path | None,
        restarts: bool,
    ) -> None:
        self._pool, self._schedule, self._monitor, self._on_fault, self._keys = pool, schedule, monitor, on_fault, keys
        self.peers: dict[Link, list[Peer]] = {}
        self._members: dict[bytes, Peer] = {}
        self._outbox: dict[bytes, list[Letter]] = {}
        self._revision = 0
        self._restarts = restarts
        self.description: Description

    def enlist(self, link: Link) -> list[Future[Letter]]:
        """Start a worker on trial. Until it is admitted, its faults go to whoever waits for its answers."""
        self.peers[link] = [Peer(link, copy) for copy in range(link.worker.copies)]
        return self.ask(link, self._start)

    def ask(self, link: Link, send: Callable[[Peer], object]) -> list[Future[Letter]]:
        """The answers of all copies on trial to what `send` sends them."""
        if self._monitor.source_ended:
            raise self._monitor.end_error("the source has ended, so nothing can be changed")
        answers = [Future[Letter]() for _ in self.peers[link]]
        for peer, answer in zip(self.peers[link], answers, strict=True):
            if peer.state != "on trial":
                raise InputError(peer.fault)
            peer.answer = answer
            send(peer)
        return answers

    def admit(self, peer: Peer) -> None:
        peer.state, peer.failed_frames = "running", 0
        peer.since_s = peer.worked_s = time.perf_counter()
        self._schedule.admit(peer.link, peer.copy)

    def send(self, peer: Peer, message: Message, arrays: wire.Arrays | None = None) -> None:
        if not peer.owed:
            peer.heard_s = time.perf_counter()
        peer.owed += 1
        self._outbox.setdefault(peer.member, []).append((message, arrays or {}))

    def flush(self) -> None:
        """Each peer's messages go together, so that its frames make a batch."""
        while self._outbox:
            self._pool.send(*self._outbox.popitem())

    def brief(self, peer: Peer, route: Route, description: Description) -> None:
        """Send the description, with the specs of the worker's inputs, unless it has them."""
        version, worker = description.version, route.worker
        if peer.checked is description and peer.revision == self._revision:
            return
        specs = {key_of(SOURCE, name): spec for name, spec in description.arrays.items()}
        for parent in route.parents:
            specs |= parent.specs.get(version, {})
        specs = {key: spec for key, spec in specs.items() if key in route.needs}
        # A stage that a change has left alone keeps its state. Sinks hear of each change.
        peer.checked, peer.revision = description, self._revision
        briefed = (version, worker.is_sink and (description.config_version, description.pipeline), specs.keys())
        if peer.briefed != briefed:
            peer.briefed, peer.preparing, first = briefed, True, worker.steps[0]
            self.send(peer, messages.Describe(description, specs, dict(first.reads), dict(first.spares)))

    def dismiss(self, link: Link, complete: bool) -> None:
        """Tell the copies to end."""
        for peer in self.peers[link]:
            if peer.dying or peer.state in ("ending", "gone"):
                continue
            if peer.state == "running" or (peer.state == "on trial" and peer.member and not peer.owed):
                peer.state = "ending"
                self.send(peer, messages.End(link.gaps_before(float("inf")), complete))
            else:
                self.abandon(peer)

    def forget(self, link: Link) -> None:
        """Undoes its cycle with its route: the collector comes too seldom for its frames to wait for that."""
        del self.peers[link]
        link.route = None

    def close(self) -> None:
        """Undoes all cycles, so that a run's memory is free as soon as the user drops it."""
        del self._on_fault
        for link in self.peers:
            link.route = None

    def abandon(self, peer: Peer) -> None:
        self._cut_off(peer, "it was no longer needed")
        self._part_with(peer, "skipped")

    def _part_with(self, peer: Peer, outcome: messages.FrameState, for_now: bool = False) -> None:
        self._members.pop(peer.member, None)
        self._schedule.expel(peer.link, peer.copy, outcome, time.perf_counter_ns(), returns=for_now)
        peer.state, peer.dying, peer.owed = "resting" if for_now else "gone", False, 0
        if answer := peer.answer:
            peer.answer = None
            ended = self._monitor.end_error("the source has ended")
            answer.set_exception(InputError(peer.fault) if peer.fault else ended)

    def receive(self, member: bytes, message: Message, arrays: wire.Arrays, now_ns: int) -> Peer | None:
        """The peer that has answered, if the answer counts."""
        if isinstance(message, messages.Dropped):
            self._monitor.dropped_messages += message.count
            return None
        peer = self._members.get(member)
        if peer is None:
            return None
        match message:
            case messages.Processed() if peer.state == "running" and not peer.dying:
                self._heard_from(peer, now_ns)
                self._frame_done(peer, message, arrays, now_ns)
                return peer
            case messages.Died():
                self._lost(peer, message.text, message.traceback, message.cut)
            case messages.Gone():
                self._lost(peer, "its thread ended")
            case messages.Fault():
                self._fault(peer, message.step or peer.link.worker.name, message.text, message.traceback)
            case _ if not peer.dying:
                self._heard_from(peer, now_ns)
                self._answered(peer, message, arrays)
                return peer
        return None

    def _heard_from(self, peer: Peer, now_ns: int) -> None:
        peer.owed -= 1
        peer.heard_s = now_ns / 1e9

    def look_after(self, source_ended: bool) -> None:
        now_s = time.perf_counter()
        for peer in [peer for peers in self.peers.values() for peer in peers]:
            worker = peer.link.worker
            if peer.state == "resting" and now_s >= peer.since_s:
                peer.state = "restarting"
                self._monitor.restarted(peer.link.names)
                self._start(peer)
            elif peer.owed and worker.is_watched and not peer.dying:
                timeout_s = self._timeout_s(peer, source_ended)
                if now_s - peer.heard_s > timeout_s:
                    self._abort(peer, f"it hangs: no answer within its timeout_s of {timeout_s:g}")

    def _timeout_s(self, peer: Peer, source_ended: bool) -> float:
        link = peer.link
        patient = self._schedule.lossless or (link.worker.is_sink and not link.is_display)
        timeout_s = link.worker.timeout_s or (LOSSLESS_TIMEOUT_S if patient else LIVE_TIMEOUT_S)
        first_frame = not (peer.warm or link.worker.timeout_s or source_ended)
        return max(timeout_s, FIRST_TIMEOUT_S) if peer.preparing or first_frame else timeout_s

    def _start(self, peer: Peer) -> None:
        worker = peer.link.worker
        in_thread, fits = worker.run_in == "thread", dict(peer.link.fits)
        serve: Callable[[Channel], None]
        load: Message
        if in_thread:
            serve, load = _serve, Adopt(worker.steps, worker.batch, fits, peer.address)
        else:
            reach = partial(Host, worker.host, self._keys) if worker.host else partial(Child, messages.ANSWERS)
            serve = partial(relay, reach=partial(reach, worker.max_memory_mb))
            load = messages.Load([as_order(wired) for wired in worker.steps], worker.batch, fits, peer.address)
        try:
            peer.member = self._pool.start(worker.name, serve, can_hang=in_thread)
        except (zmq.ZMQError, RuntimeError) as error:  # no descriptor or thread is left
            self._lost(peer, f"it can't be started ({one_line(error)}); use fewer copies")
            return
        self._members[peer.member] = peer
        peer.owed, peer.preparing, peer.warm = 0, True, False
        peer.checked, peer.briefed, peer.fault = None, None, ""
        self.send(peer, load)

    def _frame_done(self, peer: Peer, message: messages.Processed, arrays: wire.Arrays, now_ns: int) -> None:
        link, outcomes = peer.link, message.outcomes
        if message.seq not in link.in_hand[peer.copy] or len(outcomes) != len(link.names):
            self._monitor.dropped_messages += 1
            peer.owed += 1
            return
        link.lazy = message.lazy
        self._schedule.finish(link, peer.copy, message.seq, outcomes, arrays, now_ns)
        peer.warm = peer.warm or outcomes[0].state != "skipped"
        if outcomes[0].state != "failed":
            peer.failed_frames, peer.worked_s = 0, peer.heard_s
            return
        peer.failed_frames += 1
        hopeless = peer.failed_frames >= FAILING_FRAMES and peer.heard_s - peer.worked_s >= FAILING_S
        if hopeless and link.worker.is_watched and self._can_restart(link):
            self._abort(peer, f"it fails on every frame ({peer.fault.partition(': ')[2]})", traced=False)

    def _answered(self, peer: Peer, message: Message, arrays: wire.Arrays) -> None:
        link = peer.link
        match message:
            case messages.Described(version=version):
                self._revision += 1
                peer.address, peer.preparing = message.address, False
                link.specs[version] = link.specs.get(version, {}) | message.specs
                link.specs = dict(list(link.specs.items())[-_KEPT_VERSIONS:])
            case messages.Ended():
                self._part_with(peer, "skipped")
            case messages.Processed() | messages.Informed():
                peer.warm = True
        if (answer := peer.answer) and not peer.owed:
            peer.answer = None
            if peer.fault:
                answer.set_exception(InputError(peer.fault))
            else:
                answer.set_result((message, arrays))
        elif peer.state == "restarting":
            if peer.fault:
                self._abort(peer, f"it can't start again ({peer.fault.partition(': ')[2]})", traced=False)
            elif isinstance(message, messages.Loaded):
                assert link.route
                waiting = next(iter(link.queue.values()), None)  # it may be from before a new calibration
                if waiting:
                    self.brief(peer, waiting.route, waiting.description)
                else:
                    self.brief(peer, link.route, self.description)
            else:
                self.admit(peer)

    def _fault(self, peer: Peer, step: str, text: str, trace: str) -> None:
        text = text if text.startswith(peer.link.worker.steps[0].step.where) else f"{step}: {text}"
        if peer.state == "on trial":
            peer.fault = peer.fault or f"{text}\n{trace}".rstrip()
        else:
            peer.fault = text
            self._on_fault(step, text, trace, not peer.link.retired)

    def _abort(self, peer: Peer, reason: str, traced: bool = True) -> None:
        """A process first tells where it was. A thread can't be ended, so it is left behind."""
        stack = sys._current_frames().get(self._pool.threads[peer.member].ident or 0)
        self._cut_off(peer, reason)
        if peer.link.worker.run_in == "thread" or not traced:
            calls = traceback.format_stack(stack) if traced and stack else []
            self._lost(peer, reason, "".join(["Traceback (most recent call last):\n", *calls]) if calls else "")
        else:
            peer.dying = True
            if self._restarts:  # else its frames wait for the cause, which must be the fault that ends the run
                self._schedule.expel(peer.link, peer.copy, "failed", time.perf_counter_ns(), returns=True)

    def _cut_off(self, peer: Peer, reason: str) -> None:
        last = messages.End((), complete=False) if peer.link.worker.run_in == "thread" else messages.Abort(reason)
        self._outbox.setdefault(peer.member, []).append((last, {}))

    def _lost(self, peer: Peer, text: str, trace: str = "", cut: bool = False) -> None:
        link, now_s = peer.link, time.perf_counter()
        if peer.state == "on trial":
            self._fault(peer, link.worker.name, text, trace)
            self._part_with(peer, "failed")
            return
        if peer.state == "running" and peer.worked_s - peer.since_s >= HEALTHY_S:
            peer.strikes = 0
        may_heal = cut and not self._schedule.lossless  # a cut link is tried for ever, and costs no strike
        has_restarts_left = peer.strikes < len(RESTART_WAITS_S)
        again = peer.state != "ending" and self._can_restart(link) and (may_heal or has_restarts_left)
        if again and may_heal:
            peer.since_s = now_s + RECONNECT_WAIT_S
        elif again:
            peer.since_s = now_s + RESTART_WAITS_S[peer.strikes]
            peer.strikes += 1
        elif not has_restarts_left:
            text += f"; given up on after {peer.strikes} restarts"
        self._part_with(peer, "failed", for_now=again)
        if not link.retired:
            self._monitor.forget_alarm(link.worker.name, unless=f"{link.worker.name}: {text}")
        self._fault(peer, link.worker.name, text, trace)

    def _can_restart(self, link: Link) -> bool:
        """A new copy of a sink that writes a file would find that file, or overwrite it."""
        return self._restarts and not link.retired and (link.is_display or not link.worker.is_sink)


def _serve(channel: Channel) -> None:
    Worker(channel).serve()
