"""The state of a run as others see it: the report, the status for displays, and the faults."""

import logging
import time
from collections import deque
from collections.abc import Mapping
from typing import Any

from liveoct.pipeline import Step
from liveoct.runtime.tally import Tally
from liveoct.wiring import SOURCE

log = logging.getLogger("liveoct")

_RATE_WINDOW_NS = 1_000_000_000


class Monitor:
    """Written by the hub's thread, and read by any."""

    def __init__(self, steps: list[Step], tallies: Mapping[str, Tally]) -> None:
        self._steps, self._tallies = steps, tallies
        self._recorder = next((tallies[step.name] for step in steps if step.use == "mcap"), None)
        self.acquired = self.lost_at_source = self.lines = 0
        self.started_ns = self.ended_ns = 0
        self.source_ended = self.stuck = False
        self.faults: dict[str, str] = {}
        """The first fault of each step."""
        self._history: deque[tuple[int, int]] = deque(maxlen=64)

    def fault(self, step: str, text: str, traceback: str, announce: bool) -> None:
        if step in self.faults:
            return
        self.faults[step] = text if step == SOURCE else f"{step}: {text}"
        if announce or traceback:
            log.error("%s", f"{self.faults[step]}\n{traceback}".rstrip())

    def losses(self) -> list[str]:
        """Why the run must not end as a success. A failed stage costs only its own results, so it is not here."""
        losses = [self.faults[SOURCE]] if SOURCE in self.faults else []
        for step in self._steps:
            if step.plugin.kind != "sink":
                continue
            if step.name in self.faults:
                losses.append(self.faults[step.name])
            elif step.use == "mcap" and (missed := self._tallies[step.name].skipped):
                losses.append(f"{step.name}: {missed} frames are missing from the recording; use a faster disk")
        return losses

    def report(self) -> dict[str, Any]:
        recorder = self._recorder or Tally()
        seconds = ((self.ended_ns or time.monotonic_ns()) - self.started_ns) / 1e9 if self.started_ns else 0.0
        return {
            "acquired": self.acquired,
            "recorded": recorder.processed,
            "lost": self.lost_at_source + recorder.skipped + recorder.failed,
            "seconds": round(seconds, 6),
            "lines_per_s": round(self.lines / seconds) if seconds else 0,
            **{
                f"{kind}s": {s.name: self._tallies[s.name].report() for s in self._steps if s.plugin.kind == kind}
                for kind in ("stage", "sink")
            },
            "faults": list(self.faults.values()),
        }

    def status(self, now_ns: int) -> dict[str, Any]:
        history = self._history
        history.append((now_ns, self.lines))
        while len(history) > 2 and now_ns - history[1][0] >= _RATE_WINDOW_NS:
            history.popleft()
        then_ns, then_lines = history[0]
        stages = [self._tallies[step.name] for step in self._steps if step.plugin.kind == "stage"]
        alarms = list(dict.fromkeys([*self.faults.values(), *self.losses()]))
        recorder = self._recorder
        return {
            "lines_per_s": (self.lines - then_lines) * 1e9 / max(now_ns - then_ns, 1),
            "skipped": max((tally.skipped for tally in stages), default=0),
            "lost": self.lost_at_source + (recorder.skipped + recorder.failed if recorder else 0),
            "recording": recorder and ("failed" if recorder.skipped + recorder.failed else "on"),
            "ended": self.source_ended,
            "stuck": self.stuck,
            "alarms": alarms,
        }
