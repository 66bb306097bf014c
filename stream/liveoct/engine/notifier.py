"""What sinks hear beside their frames: events, the status, and results that came too late for their picture."""

import time
from typing import Any

from liveoct.engine.intake import Intake
from liveoct.engine.monitor import Monitor
from liveoct.engine.schedule import Schedule
from liveoct.engine.status import Status
from liveoct.engine.supervisor import Peer, Supervisor
from liveoct.ipc import messages
from liveoct.model.frame import Event
from liveoct.pipeline.wiring import SOURCE
from liveoct.sdk import hooks

MAX_UNWRITTEN_PICTURES = 100


class Notifier:
    """For the hub's thread."""

    def __init__(self, schedule: Schedule, supervisor: Supervisor, monitor: Monitor, intake: Intake) -> None:
        self._schedule, self._supervisor, self._monitor, self._intake = schedule, supervisor, monitor, intake
        self._source_alarm = ""
        self._display_restarts = 0

    def announce(self, kind: str, seq: int | None = None, **data: Any) -> Event:
        """Tell the sinks, and so the recording, of something that has happened, by default after the latest frame."""
        event = Event(kind, data, self._intake.latest_seq if seq is None else seq, time.time_ns())
        self.pass_on(event)
        return event

    def pass_on(self, event: Event) -> None:
        for peer in self._listening(hooks.HearsEvents):
            if event.kind != "shown" or peer.owed < MAX_UNWRITTEN_PICTURES:
                self._supervisor.send(peer, messages.Notify(event))

    def announce_source_alarm(self) -> None:
        """If it has changed. It costs no exit status: the source may come back, and its gaps are counted."""
        alarm = self._monitor.source_alarm
        if alarm == self._source_alarm:
            return
        self._source_alarm = alarm
        if alarm:
            self.announce("fault", step=SOURCE, text=alarm)
        else:
            self.announce("recovery", step=SOURCE)

    def send_status(self, status: Status) -> None:
        for peer in self._listening(hooks.HearsStatus):
            if peer.owed <= peer.link.credits:
                self.send_late_results(peer)
                self._supervisor.send(peer, messages.Inform(status))

    def send_late_results(self, peer: Peer) -> None:
        if not peer.link.display:
            return
        for late in peer.link.display.take_due():
            if late.description is peer.checked:
                self._supervisor.send(peer, messages.ShowLate(late.header), late.arrays)

    def has_new_display(self) -> bool:
        """Whether one has been restarted since the last call, and so has lost its picture."""
        names = [peer.link.worker.name for peer in self._listening(hooks.ShowsLateResults)]
        restarts = sum(self._schedule.counters[name].restarts for name in names)
        is_new = restarts > self._display_restarts
        self._display_restarts = max(restarts, self._display_restarts)
        return is_new

    def _listening(self, hook: type) -> list[Peer]:
        links = [route.link for route in self._schedule.routes if route.worker.steps[0].step.plugin.can(hook)]
        return [peer for link in links for peer in self._supervisor.peers[link] if peer.state == "running"]
