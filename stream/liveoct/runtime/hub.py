"""The sender of every link: one thread that passes frames from the source to workers, and between them."""

import threading
import time
from dataclasses import dataclass, field
from typing import Any

from liveoct import wire
from liveoct.errors import one_line
from liveoct.frame import Gap
from liveoct.runtime.acquisition import Acquisition
from liveoct.runtime.channel import Letter
from liveoct.runtime.crew import Crew
from liveoct.runtime.monitor import Monitor
from liveoct.runtime.plan import WorkerPlan
from liveoct.runtime.schedule import Link, Schedule
from liveoct.wiring import SOURCE, key_of

TICK_NS = 100_000_000
STOP_GRACE_NS = 700_000_000
WINDOW_SAMPLES_PER_COPY = 8_000_000


@dataclass(eq=False)
class _Peer:
    """One copy of a worker."""

    link: Link
    copy: int
    identity: bytes
    connected: bool = False
    version_sent: int | None = None
    prepared: bool = False
    owes_status: bool = False
    told_to_end: bool = False
    gone: bool = False
    heard_ns: int = 0


@dataclass
class _Version:
    """One description, and the specs of the arrays that follow from it, by key."""

    description: dict[str, Any]
    specs: dict[str, Any] = field(default_factory=dict)


class Hub:
    """With `strict`, the first fault ends the run, and sinks are told that it is incomplete."""

    def __init__(
        self, acquisition: Acquisition, workers: list[WorkerPlan], record: dict[str, Any], strict: bool
    ) -> None:
        self._acquisition, self._record, self._strict = acquisition, record, strict
        self._schedule = Schedule(workers, acquisition.lossless)
        self.monitor = Monitor([wired.step for w in workers for wired in w.steps], self._schedule.tallies)
        self.started, self.drained = threading.Event(), threading.Event()
        """Frames flow, or never will; and only displays are still open."""
        self.addresses: dict[str, str] = {}
        self._versions: dict[int, _Version] = {}
        description = acquisition.paced(acquisition.feed.description)
        self._add_version(description.model_dump())
        # Enough frames on their way to keep each copy busy with a whole group of repeats, or the next batch.
        at_once = max((worker.copies * worker.batch for worker in workers), default=1)
        affordable = at_once * WINDOW_SAMPLES_PER_COPY // (description.lines * description.samples)
        self._window = max(min(at_once * (description.system.scan.repeats + 1) + 2, affordable), 2)
        self._permits = self._stopped_ns = 0
        self._source_ready = False
        self._outbox: dict[_Peer, list[Letter]] = {}

    def serve(self) -> None:
        self._crew = Crew()
        try:
            peers = [
                _Peer(link, copy, self._crew.start_worker(worker))
                for worker, link in self._schedule.links.items()
                for copy in range(worker.copies)
            ]
            self._peers = {peer.identity: peer for peer in peers}
            self._copies = {(peer.link, peer.copy): peer for peer in peers}
            self._source = self._crew.start_thread(SOURCE, self._acquisition.serve)
            self._loop(peers)
        except Exception as error:
            self.monitor.fault(SOURCE, f"the runtime failed: {error!r}", "", announce=False)
            raise
        finally:
            self.stop()
            self._crew.close()
            self.started.set()
            self.drained.set()

    def stop(self) -> None:
        self._stopped_ns = self._stopped_ns or time.monotonic_ns()
        self._acquisition.stop.set()
        self._acquisition.go.set()

    def _loop(self, peers: list[_Peer]) -> None:
        next_tick_ns = 0
        while not (self.monitor.source_ended and all(peer.gone for peer in peers)):
            self._receive(TICK_NS // 1_000_000)
            now_ns = time.monotonic_ns()
            if now_ns >= next_tick_ns:
                next_tick_ns = now_ns + TICK_NS
                self._look_after(peers, now_ns)
            if not self.monitor.started_ns and not self._stopped_ns:
                self._start_up(peers, now_ns)
            self._dispatch(now_ns)
            if self.monitor.source_ended:
                self._wind_down(peers, now_ns)
            self._flush()

    def _start_up(self, peers: list[_Peer], now_ns: int) -> None:
        """Prepare one worker after another, so that no sink makes its file for a run that can't start."""
        if waiting := next((peer for peer in peers if not peer.prepared), None):
            if waiting.connected:
                self._describe(waiting, 0)
        elif self._source_ready:
            self.monitor.started_ns = now_ns
            self._acquisition.go.set()
            self.started.set()

    def _dispatch(self, now_ns: int) -> None:
        for link, copy, header, arrays in self._schedule.dispatch(now_ns):
            peer = self._copies[link, copy]
            self._describe(peer, header.description_version)
            self._send(peer, {"type": "frame", "header": header}, arrays)
        if self._acquisition.lossless and (room := self._window - self._schedule.backlog - self._permits) > 0:
            self._permits += room
            self._acquisition.room.release(room)

    def _wind_down(self, peers: list[_Peer], now_ns: int) -> None:
        lingering = [peer for peer in peers if peer.link.worker.steps[0].step.plugin.lingers]
        busy = any(link.backlog for link in self._schedule.links.values())
        complete = bool(self.monitor.started_ns) and not (self._strict and self._stopped_ns)
        for peer in peers:
            stays = (peer in lingering and not self._stopped_ns) or (self._strict and busy)
            if peer.connected and not (stays or peer.told_to_end or peer.gone or peer.link.backlog):
                peer.told_to_end = True
                gaps = peer.link.gaps_before(float("inf"))
                self._send(peer, {"type": "end", "gaps": gaps, "complete": complete})
        if not busy and all(peer.gone or peer in lingering for peer in peers):
            self.monitor.ended_ns = self.monitor.ended_ns or now_ns
            self.drained.set()

    def _look_after(self, peers: list[_Peer], now_ns: int) -> None:
        """Notice deaths, give up on what holds up a stop, and keep displays informed."""
        departed = list(self._crew.departed())
        self._receive(0)  # their last words come first
        for identity, how in departed:
            if (peer := self._peers.get(identity)) and not peer.gone:
                self._fault(peer.link.worker.name, how)
                self._give_up(peer.link, "failed", now_ns)
        overdue = self._stopped_ns and now_ns - self._stopped_ns > STOP_GRACE_NS
        self.monitor.source_ended |= bool(overdue)
        status = self.monitor.status(now_ns)
        for peer in peers:
            plugin = peer.link.worker.steps[0].step.plugin
            # Our own file sinks get all the time that the disk needs, and anyone's while it makes progress.
            at_work = plugin.built_in or now_ns - peer.heard_ns < STOP_GRACE_NS
            if overdue and not peer.gone and not (plugin.kind == "sink" and peer.link.kind == "every" and at_work):
                self._give_up(peer.link, "skipped", now_ns)
            can_listen = peer.prepared and not (peer.owes_status or peer.told_to_end or peer.gone)
            if can_listen and hasattr(plugin.target, "on_status"):
                peer.owes_status = True
                self._send(peer, {"type": "status", "status": status})

    def _give_up(self, link: Link, outcome: str, now_ns: int) -> None:
        self._schedule.close(link, outcome, now_ns)
        for copy in range(link.worker.copies):
            self._copies[link, copy].gone = True

    def _receive(self, timeout_ms: int) -> None:
        for sender, message, arrays in self._crew.receive(timeout_ms):
            peer = self._peers.get(sender)
            if peer and peer.gone:
                continue
            if message["type"] == "fault":
                self._fault(message["step"], message["text"], message["traceback"])
            elif peer:
                self._from_worker(peer, message, arrays)
            elif not self.monitor.source_ended:
                self._from_source(message, arrays)

    def _from_source(self, message: wire.Message, arrays: wire.Arrays) -> None:
        monitor = self.monitor
        match message["type"]:
            case "hello":
                self._source_ready = True
            case "describe":
                self._add_version(message["description"])
            case "gap":
                gap = Gap(*message["gap"])
                monitor.lost_at_source += gap.frames
                self._schedule.lose(gap)
            case "frame":
                monitor.acquired += 1
                monitor.lines += message["lines"]
                monitor.stuck = message["stuck"]
                self._permits -= 1
                self._schedule.acquire(message["header"], arrays, time.monotonic_ns())
            case "end":
                monitor.source_ended = True

    def _from_worker(self, peer: _Peer, message: wire.Message, arrays: wire.Arrays) -> None:
        peer.heard_ns = time.monotonic_ns()
        match message["type"]:
            case "hello":
                peer.connected = True
            case "describe":
                peer.prepared = True
                self._versions[message["version"]].specs |= message["specs"]
                if message["address"]:
                    self.addresses[peer.link.worker.name] = message["address"]
            case "frame":
                self._schedule.finish(peer.link, peer.copy, message["seq"], message["outcomes"], arrays, peer.heard_ns)
            case "status":
                peer.owes_status = False
            case "end":
                peer.gone = True

    def _fault(self, step: str, text: str, traceback: str = "") -> None:
        fatal = self._strict or not self.monitor.started_ns
        self.monitor.fault(step, text, traceback, announce=not fatal)
        if fatal:
            self.stop()

    def _add_version(self, description: dict[str, Any]) -> None:
        links = self._schedule.links.values()
        in_use = {entry.header.description_version for link in links for entry in link.queue.values()}
        in_use |= {header.description_version for link in links for held in link.in_hand for header in held.values()}
        self._versions = {number: version for number, version in self._versions.items() if number in in_use}
        specs = {key_of(SOURCE, name): spec for name, spec in description["arrays"].items()}
        self._versions[description["version"]] = _Version(description | {"pipeline": self._record}, specs)

    def _describe(self, peer: _Peer, number: int) -> None:
        if peer.version_sent != number:
            peer.version_sent, version = number, self._versions[number]
            specs = {key: spec for key, spec in version.specs.items() if key in peer.link.needs}
            self._send(peer, {"type": "describe", "description": version.description, "specs": specs})

    def _send(self, peer: _Peer, message: wire.Message, arrays: wire.Arrays | None = None) -> None:
        self._outbox.setdefault(peer, []).append((message, arrays or {}))

    def _flush(self) -> None:
        """Each peer's messages go together, so that its frames make a batch."""
        while self._outbox:
            peer, letters = self._outbox.popitem()
            try:
                self._crew.send(peer.identity, letters)
            except RuntimeError as error:  # an array could not be brought back from the GPU
                self._fault(peer.link.worker.name, one_line(error))
                self._give_up(peer.link, "failed", time.monotonic_ns())
