"""The queue of each link: which frame goes to which copy of a worker, and which is skipped.

It knows no sockets and no clock. A frame enters every link when it is acquired, so each queue is in the
order of acquisition. That restores the order after copies, and joins branches by sequence number.
"""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import permutations

from liveoct.frame import Gap, Header
from liveoct.runtime.plan import WorkerPlan
from liveoct.runtime.tally import Tally
from liveoct.wire import Arrays

FRESH_NS = 50_000_000
MAX_LINK_BYTES = 512_000_000
_BOOKKEEPING_BYTES = 2000

Outcomes = Mapping[str, tuple[str, int]]
"""By step: processed, skipped or failed, and the monotonic time of that in ns."""


@dataclass(eq=False)
class Entry:
    """A frame in one link, with the arrays that have come for it so far."""

    header: Header
    awaited: int
    arrays: Arrays = field(default_factory=dict)
    nbytes: int = 0
    ready_ns: int = 0
    pinned: bool = False
    """A rejoining branch has taken it, so this one must too."""


class Link:
    """The frames that wait for one worker, and those that its copies have in hand."""

    def __init__(self, worker: WorkerPlan, lossless: bool) -> None:
        self.worker, self.needs = worker, worker.needs
        displays = worker.is_sink and worker.link == "newest"
        self.kind = "every" if lossless and not displays else worker.link
        # A second credit hides the round trip, but lets a frame age where it can't be dropped.
        self.credits = worker.batch * (2 if self.kind == "every" else 1)
        self.keeps_repeats = any(wired.step.plugin.memory == "repeat" for wired in worker.steps)
        self.queue: OrderedDict[int, Entry] = OrderedDict()
        self.in_hand: list[dict[int, Header]] = [{} for _ in range(worker.copies)]
        self.last_group: list[object] = [None] * worker.copies
        self.children: list[Link] = []
        self.partners: set[Link] = set()
        self.gaps: list[Gap] = []
        self.nbytes = self.pinned = self._filling = 0
        self.closed_as: str | None = None

    @property
    def backlog(self) -> int:
        return len(self.queue) + sum(map(len, self.in_hand))

    def remove(self, entry: Entry) -> None:
        del self.queue[entry.header.seq]
        self.nbytes -= entry.nbytes
        self.pinned -= entry.pinned

    def note(self, gap: Gap) -> None:
        last = self.gaps[-1] if self.gaps else None
        if last and last.cause == gap.cause and last.first_seq + last.frames == gap.first_seq:
            self.gaps[-1] = last._replace(frames=last.frames + gap.frames)
        else:
            self.gaps.append(gap)

    def gaps_before(self, seq: float) -> tuple[Gap, ...]:
        due = sorted((gap for gap in self.gaps if gap.first_seq < seq), key=lambda gap: gap.first_seq)
        self.gaps = [gap for gap in self.gaps if gap.first_seq >= seq]
        return tuple(due)

    def copy_for(self, header: Header) -> int | None:
        """The copy that can take this frame now. All repeats of a B-scan go to the same one."""
        group = header.place[:2]
        if self.keeps_repeats and group in self.last_group:
            copy = self.last_group.index(group)
        elif len(self.in_hand[self._filling]) % self.worker.batch:
            copy = self._filling  # consecutive frames make one batch, so that none waits for two
        else:
            loads = list(map(len, self.in_hand))
            copy = self._filling = loads.index(min(loads))
        return copy if len(self.in_hand[copy]) < self.credits else None


class Schedule:
    """All links of a run. With `lossless`, the caller holds the source back, and no stage skips a frame."""

    def __init__(self, workers: list[WorkerPlan], lossless: bool, max_link_bytes: int = MAX_LINK_BYTES) -> None:
        self.links = {worker: Link(worker, lossless) for worker in workers}
        self.tallies = {wired.step.name: Tally() for worker in workers for wired in worker.steps}
        self._max_link_bytes = float("inf") if lossless else max_link_bytes
        for worker, link in self.links.items():
            for parent in worker.upstream:
                self.links[parent].children.append(link)
            if not lossless and not worker.is_sink:
                for one, other in permutations(_rejoining(worker), 2):
                    self.links[one].partners.add(self.links[other])

    @property
    def backlog(self) -> int:
        """Frames that the slowest worker has yet to finish."""
        return max((link.backlog for link in self.links.values() if link.kind == "every"), default=0)

    def acquire(self, header: Header, arrays: Arrays, now_ns: int) -> None:
        for link in self.links.values():
            link.queue[header.seq] = Entry(header, awaited=len(link.worker.upstream) + 1, nbytes=_BOOKKEEPING_BYTES)
            link.nbytes += _BOOKKEEPING_BYTES
        for link in self.links.values():
            self._deliver(link, header.seq, arrays, now_ns)

    def lose(self, gap: Gap) -> None:
        """Frames that the source never gave."""
        for link in self.links.values():
            link.note(gap)

    def finish(self, link: Link, copy: int, seq: int, outcomes: Outcomes, arrays: Arrays, now_ns: int) -> None:
        header = link.in_hand[copy].pop(seq)
        for name, (outcome, at_ns) in outcomes.items():
            self.tallies[name].count(outcome, (at_ns - header.monotonic_ns) / 1e6)
        for child in link.children:
            self._deliver(child, seq, arrays, now_ns)

    def close(self, link: Link, outcome: str, now_ns: int) -> None:
        """The worker is gone: its frames, now and to come, count as `outcome`."""
        link.closed_as = outcome
        for partner in link.partners:
            partner.partners.discard(link)
        link.partners.clear()
        for copy, in_hand in enumerate(link.in_hand):
            for seq in list(in_hand):
                self.finish(link, copy, seq, self._all(link, outcome), {}, now_ns)

    def dispatch(self, now_ns: int) -> Iterator[tuple[Link, int, Header, Arrays]]:
        """The frames to send now, each with its link and copy."""
        progress = True
        while progress:
            progress = False
            for link in self.links.values():
                self._thin(link, now_ns)
                for copy, entry in self._takeable(link):
                    header = entry.header
                    if link.closed_as:
                        self.finish(link, copy, header.seq, self._all(link, link.closed_as), {}, now_ns)
                    else:
                        yield (
                            link,
                            copy,
                            header._replace(gaps=link.gaps_before(header.seq)) if link.gaps else header,
                            entry.arrays,
                        )
                    progress |= bool(link.partners or link.closed_as)

    def _takeable(self, link: Link) -> list[tuple[int, Entry]]:
        """Take out the frames at the head of the queue that a copy has credit for."""
        taken: list[tuple[int, Entry]] = []
        at_once = link.worker.copies * link.worker.batch
        credits = link.worker.copies * link.credits - sum(map(len, link.in_hand))
        for seq, entry in link.queue.items():
            ahead = link.partners and not entry.pinned and any(other.pinned >= at_once for other in link.partners)
            if entry.awaited or ahead or len(taken) == credits:
                break
            if (copy := link.copy_for(entry.header)) is None:
                continue
            link.in_hand[copy][seq] = entry.header
            link.last_group[copy] = entry.header.place[:2]
            taken.append((copy, entry))
            for partner in link.partners:
                if not entry.pinned and (twin := partner.queue.get(seq)):
                    twin.pinned = True
                    partner.pinned += 1
        for _, entry in taken:
            link.remove(entry)
        return taken

    def _thin(self, link: Link, now_ns: int) -> None:
        """Skip what is out of date, and what lies before it. The last frame that is ready always stays."""
        if link.kind == "every":
            return
        ready = [(seq, entry.ready_ns) for seq, entry in link.queue.items() if not entry.awaited]
        stale = [seq for seq, since_ns in ready if link.kind == "newest" or now_ns - since_ns > FRESH_NS]
        if stale:
            keep_from = min(stale[-1] + 1, ready[-1][0])
            for entry in [e for seq, e in link.queue.items() if seq < keep_from and not e.pinned]:
                self._skip(link, entry.header.seq, f"{link.worker.name} was busy")

    def _deliver(self, link: Link, seq: int, arrays: Arrays, now_ns: int) -> None:
        if not (entry := link.queue.get(seq)):
            return
        wanted = {key: array for key, array in arrays.items() if key in link.needs}
        nbytes = sum(array.nbytes for array in wanted.values())
        entry.arrays |= wanted
        entry.nbytes += nbytes
        link.nbytes += nbytes
        entry.awaited -= 1
        entry.ready_ns = now_ns
        if link.nbytes > self._max_link_bytes and len(link.queue) > 1:
            self._skip(link, seq, f"{link.worker.name} could not keep up")

    def _skip(self, link: Link, seq: int, cause: str) -> None:
        if not (entry := link.queue.get(seq)):
            return
        link.remove(entry)
        link.note(Gap(1, cause, seq))
        for wired in link.worker.steps:
            self.tallies[wired.step.name].count("skipped")
        for other in (*link.children, *link.partners):
            self._skip(other, seq, cause)

    @staticmethod
    def _all(link: Link, outcome: str) -> Outcomes:
        return {wired.step.name: (outcome, 0) for wired in link.worker.steps}


def _rejoining(join: WorkerPlan) -> list[WorkerPlan]:
    """The workers on branches that run side by side into `join`. Left alone, they would pick different frames."""
    above = {worker: worker.ancestors for worker in join.ancestors}
    return [a for a in above if any(a is not b and a not in above[b] and b not in above[a] for b in above)]
