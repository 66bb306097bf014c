"""Which frame goes to which copy of a worker, and which is skipped.

It knows no sockets and no clock. A frame enters every link when it is acquired, so each queue is in the order of
acquisition. That restores the order after copies, joins branches by sequence number, and makes a change of
configuration fall between two frames.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from liveoct.engine.counters import Counters
from liveoct.engine.display import HeldFrame
from liveoct.engine.link import Entry, Link, Route
from liveoct.engine.withheld import is_withheld
from liveoct.ipc.messages import FrameState, Outcome
from liveoct.ipc.wire import Arrays
from liveoct.model.description import Description
from liveoct.model.frame import Gap, Header
from liveoct.model.staleness import STALE_FRAME_PERIODS, STALE_MS

FRESH_NS = 50_000_000
MAX_LINK_BYTES = 512_000_000
_BOOKKEEPING_BYTES = 2000

LATE_SHARE = 0.6
"""A worker is late after this share of the time in which a picture goes stale."""
LATE_NS = LATE_SHARE * STALE_MS * 1e6
LATE_FRAME_PERIODS = LATE_SHARE * STALE_FRAME_PERIODS
LAGGING_NS = 60_000_000
LAGGING_FRAMES = 6
"""So many more slow frames than quick ones make a worker lag, and the reverse ends it: no result hops about."""


class Schedule:
    """All links of a run. With `lossless`, the caller holds the source back, and no stage skips a frame."""

    def __init__(self, lossless: bool) -> None:
        self.lossless, self._max_link_bytes = lossless, float("inf") if lossless else MAX_LINK_BYTES
        self.routes: list[Route] = []
        self.links: list[Link] = []
        """Those of `routes`, after those of earlier configurations that still have frames."""
        self.counters: dict[str, Counters] = defaultdict(Counters)
        self._late_ns, self._lagging_ns = LATE_NS, float(LAGGING_NS)

    @property
    def backlog(self) -> int:
        """Frames that the slowest worker has yet to finish."""
        return max((link.backlog for link in self.links if link.kind == "every"), default=0)

    def switch(self, routes: list[Route]) -> None:
        """Frames take these routes from the next one on."""
        self.routes, current = routes, [route.link for route in routes]
        for link in self.links:
            link.retired = link not in current
        self.links = [link for link in self.links if link.retired] + current
        for route in routes:
            route.link.route = route
            route.link.also_return(route.worker.returns)

    def acquire(
        self, header: Header, arrays: Arrays, description: Description, now_ns: int, only: list[Route] | None = None
    ) -> None:
        periods_ns = LATE_FRAME_PERIODS * 1e9 * (description.frame_period_s or 0)
        self._late_ns, self._lagging_ns = max(LATE_NS, periods_ns), max(LAGGING_NS, periods_ns)
        routes = self.routes if only is None else only
        for route in routes:
            link = route.link
            link.queue[header.seq] = Entry(header, description, route, *route.wanted(), nbytes=_BOOKKEEPING_BYTES)
            link.nbytes += _BOOKKEEPING_BYTES
            for name in link.names:
                self.counters[name].offered += 1
        for route in routes:
            self._deliver(route.link, header.seq, arrays, None, now_ns)

    def lose(self, gap: Gap) -> None:
        """Frames that the source never gave."""
        for route in self.routes:
            route.link.note(gap)

    def finish(self, link: Link, copy: int, seq: int, outcomes: Sequence[Outcome], arrays: Arrays, now_ns: int) -> None:
        entry = link.in_hand[copy].pop(seq)
        link.latest = arrays or link.latest
        if not entry.is_lightened:
            self._note_lag(link, entry, now_ns)
        self._count(entry, outcomes, arrays, now_ns)

    def _note_lag(self, link: Link, entry: Entry, now_ns: int) -> None:
        link.lag_ns, link.work_ns = now_ns - entry.ready_ns, now_ns - entry.sent_ns
        if link.lag_ns > self._lagging_ns:
            link.lag_score = min(link.lag_score + 1, LAGGING_FRAMES)
        else:
            link.lag_score = max(link.lag_score - 1, 0)
        if link.lag_score in (0, LAGGING_FRAMES):
            link.lagging = link.lag_score == LAGGING_FRAMES

    def admit(self, link: Link, copy: int) -> None:
        """This copy can take frames."""
        link.in_hand[copy], link.closed_as, link.lag_ns, link.work_ns = {}, None, 0, 0

    def expel(self, link: Link, copy: int, outcome: FrameState, now_ns: int, *, returns: bool = False) -> None:
        """This copy is gone, and its frames count as `outcome`. Only a lossless run waits for one that `returns`."""
        link.last_group[copy] = None
        for entry in link.in_hand.pop(copy, {}).values():
            self._count(entry, [Outcome(outcome)] * len(link.names), {}, now_ns)
        if not link.in_hand and not (returns and self.lossless):
            link.closed_as, link.lag_ns, link.work_ns = outcome, 0, 0

    def dispatch(self, now_ns: int) -> Iterator[tuple[int, Entry, Arrays]]:
        """The frames to send now, each with its copy. An entry's header then has the gaps before it."""
        any_late = not self.lossless and self._mark_late(now_ns)
        progress = True
        while progress:
            progress = False
            for link in self.links:
                if not link.queue:
                    continue
                if link.closed_as:
                    for entry in [entry for entry in link.queue.values() if not entry.awaited]:
                        link.remove(entry)
                        self._count(entry, [Outcome(link.closed_as)] * len(link.names), {}, now_ns)
                        progress = True
                    continue
                if link.is_display:
                    if any_late:
                        self._stop_waiting(link, now_ns)
                    for entry in [entry for entry in link.queue.values() if entry.passes_by and not entry.awaited]:
                        self._skip(link, entry.header.seq, f"{link.worker.name} was busy", now_ns)
                self._thin(link, now_ns)
                for copy, entry in self._takeable(link):
                    if link.gaps:
                        entry.header = entry.header._replace(gaps=link.gaps_before(entry.header.seq))
                    self._choose_returns(entry)
                    arrays, entry.arrays, entry.sent_ns = entry.arrays, {}, now_ns
                    yield copy, entry, arrays
                    progress |= bool(entry.route.partners)

    def _choose_returns(self, entry: Entry) -> None:
        """A lazy result is not made for a display that is too busy to take the frame, which then passes it by.

        That needs a live source, since a replay may pause at any frame, which must then be shown.
        """
        route, link = entry.route, entry.route.link
        if not (link.lazy and entry.description.live):
            entry.returns = route.all_returns()
            return
        returns = set(link.returns)
        for display_route in route.displays:
            display, (wanted, _) = display_route.link, display_route.wanted()
            avoidable = wanted.intersection(link.lazy) - link.returns - display_route.map_keys()
            comes_late_anyway = display.worker.subscribes and (link.late or link.lagging)
            waiting = display.queue.get(entry.header.seq)
            if avoidable and not comes_late_anyway and (not waiting or display.is_busy_before(waiting)):
                wanted, entry.is_lightened = wanted - avoidable, True
                if waiting:
                    waiting.passes_by = True
            returns |= wanted
        entry.returns = list(returns)

    def _mark_late(self, now_ns: int) -> bool:
        since_ns, any_late = now_ns - self._late_ns, False
        for link in self.links:
            link.late, link.slow = link.lag_ns > self._late_ns, link.work_ns > self._late_ns
            for held in link.in_hand.values():
                if held and (oldest := next(iter(held.values()))).ready_ns < since_ns:
                    link.late, link.slow = True, link.slow or oldest.sent_ns < since_ns
            any_late |= link.late or link.lagging
        return any_late

    def _count(self, entry: Entry, outcomes: Sequence[Outcome], arrays: Arrays, now_ns: int) -> None:
        link, acquired_ns = entry.route.link, entry.header.monotonic_ns
        for name, (outcome, at_ns, cost_ns) in zip(link.names, outcomes, strict=True):
            self.counters[name].count(outcome, (at_ns - acquired_ns) / 1e6, cost_ns / 1e6)
        if outcomes[0].state != "processed":
            link.missed += 1
        for child in entry.route.children:
            self._deliver(child, entry.header.seq, arrays, link, now_ns)

    def _takeable(self, link: Link) -> list[tuple[int, Entry]]:
        """Take out the frames at the head of the queue that a copy has credit for."""
        taken: list[tuple[int, Entry]] = []
        at_once = link.worker.copies * link.worker.batch
        credits = len(link.in_hand) * link.credits - sum(map(len, link.in_hand.values()))
        for seq, entry in link.queue.items():
            if entry.awaited or len(taken) == credits:
                break
            partners = [other for other in entry.route.partners if not other.slow] if not entry.pinned else []
            if partners and any(other.pinned >= at_once for other in partners):
                break
            if (copy := link.copy_for(entry.header)) is None:
                continue
            link.in_hand[copy][seq] = entry
            link.last_group[copy] = entry.header.place[:2]
            taken.append((copy, entry))
            for partner in partners:
                if (twin := partner.queue.get(seq)) and not twin.pinned:
                    twin.pinned = True
                    partner.pinned += 1
        for _, entry in taken:
            link.remove(entry)
        return taken

    def _stop_waiting(self, display: Link, now_ns: int) -> None:
        """A current picture without a result is better than a stale one with it."""

        def holding_up(link: Link, seq: int, is_patient: bool) -> set[Link]:
            if awaited := entry.awaited if (entry := link.queue.get(seq)) else ():
                return {late for up in awaited for late in holding_up(up, seq, is_patient)}
            return {link} if link.late or (link.lagging and not is_patient) else set()

        for seq, entry in display.queue.items():
            image, spare = entry.route.image_key, entry.route.spare_image_key
            if not entry.awaited or not (entry.arrays.keys() & {image, spare} if image else entry.arrays):
                continue
            # Only what comes as a late result is no loss. A filter of the image is waited for as long as can be.
            is_loss = not display.display or bool(image and image not in entry.arrays)
            causes = [holding_up(parent, seq, is_loss) for parent in entry.awaited]
            if all(causes):
                if display.display:
                    frame = HeldFrame(entry.header, entry.description, dict(entry.arrays))
                    display.display.go_without(frame, entry.needs, set(entry.awaited))
                entry.awaited.clear()
                for link in set().union(*causes) if is_loss else ():
                    link.bypassed_ns = now_ns

    def _thin(self, link: Link, now_ns: int) -> None:
        """Skip what is out of date, and what lies before it. The last frame that is ready always stays."""
        if link.kind == "every" or len(link.queue) < 2:
            return
        ready = [(seq, entry.ready_ns) for seq, entry in link.queue.items() if not entry.awaited]
        stale = [seq for seq, since_ns in ready if link.kind == "newest" or now_ns - since_ns > FRESH_NS]
        if stale:
            keep_from = min(stale[-1] + 1, ready[-1][0])
            spared = link.latest_with_occasional_result()
            for entry in [e for seq, e in link.queue.items() if seq < keep_from and not e.pinned and e is not spared]:
                self._skip(link, entry.header.seq, f"{link.worker.name} was busy", now_ns)

    def _deliver(self, link: Link, seq: int, arrays: Arrays, giver: Link | None, now_ns: int) -> None:
        withheld = {key for key, array in arrays.items() if is_withheld(array)} if link.is_display else None
        if withheld:
            link.occasional |= withheld
            arrays = {key: array for key, array in arrays.items() if key not in withheld}
        if link.display:
            link.display.settle(seq, giver, arrays)
        if not (entry := link.queue.get(seq)):
            return
        for key in entry.needs & arrays.keys():
            entry.arrays[key] = array = arrays[key]
            entry.nbytes += array.nbytes
            link.nbytes += array.nbytes
        if withheld and entry.route.image_key in withheld:
            self._skip(link, seq, "its image comes with another frame", now_ns)
            return
        entry.awaited.discard(giver)
        entry.ready_ns = now_ns
        if link.nbytes > self._max_link_bytes and len(link.queue) > 1:
            self._skip(link, seq, f"{link.worker.name} could not keep up", now_ns)

    def _skip(self, link: Link, seq: int, cause: str, now_ns: int) -> None:
        if not (entry := link.queue.get(seq)):
            return
        link.remove(entry)
        link.note(Gap(1, cause, seq))
        link.missed += 1
        for name in link.names:
            self.counters[name].count("skipped")
        for child in entry.route.children:
            goes_without = child.display and (seq not in child.queue or link not in child.queue[seq].awaited)
            if child.worker.keeps_raw or goes_without:
                self._deliver(child, seq, {}, link, now_ns)
            else:
                self._skip(child, seq, cause, now_ns)
        if not link.slow:
            for partner in entry.route.partners:
                self._skip(partner, seq, cause, now_ns)
