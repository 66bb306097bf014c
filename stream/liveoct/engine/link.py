"""One worker's queue, and its place among the others."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations

from liveoct.engine.display import Display, HeldFrame
from liveoct.engine.plan import WorkerPlan
from liveoct.ipc.messages import FrameState, Specs
from liveoct.ipc.wire import Arrays
from liveoct.model.description import Description
from liveoct.model.frame import Gap, Header
from liveoct.pipeline.wiring import giver_of
from liveoct.sdk.subscription import Wishes


@dataclass(eq=False)
class Route:
    """A link's place in one configuration. A frame keeps the routes that held when it was acquired."""

    link: "Link"
    worker: WorkerPlan
    needs: set[str]
    parents: list["Link"]
    children: list["Link"] = field(default_factory=list)
    displays: list["Route"] = field(default_factory=list)
    """Of those children that are displays."""
    partners: set["Link"] = field(default_factory=set)
    """On branches that rejoin this one. Left alone, they would pick different frames."""
    _subscribed: tuple[Wishes, set[str], set["Link"]] | None = None

    def wanted(self) -> tuple[set[str], set["Link"]]:
        """The arrays that a frame needs here, and their givers."""
        display = self.link.display
        if not display or not display.subscription:
            return self.needs, set(self.parents)
        if not self._subscribed or self._subscribed[0] is not display.subscription:
            needs = display.needs(self.worker.steps[0])
            givers = {giver_of(key) for key in needs}
            parents = {link for link in self.parents if givers.intersection(link.names)}
            self._subscribed = (display.subscription, needs, parents)
        _, needs, parents = self._subscribed
        return needs, set(parents)

    def all_returns(self) -> list[str]:
        """What the worker is to give back. An array that nobody wants stays warm in the cache for the next frame."""
        returns = self.link.returns
        for display in self.displays:
            returns = returns | (display.wanted()[0] & self._writes)
        return list(returns)

    def map_keys(self) -> set[str | None]:
        """Of a display's maps. Any frame may turn out to be the last of its volume, so all must have them."""
        subscription = self.link.display and self.link.display.subscription
        return {self.worker.steps[0].reads.get(name) for name in subscription.maps} if subscription else set()

    @cached_property
    def image_key(self) -> str | None:
        """Of the array that a display draws everything else on, if it takes one."""
        wired = self.worker.steps[0]
        return wired.reads.get(wired.step.plugin.image)

    @cached_property
    def spare_image_key(self) -> str | None:
        wired = self.worker.steps[0]
        return wired.spares.get(wired.step.plugin.image)

    @cached_property
    def _writes(self) -> set[str]:
        return {key for wired in self.worker.steps for key in wired.writes.values()}


@dataclass(eq=False, slots=True)
class Entry:
    """A frame in one link, with the arrays that have come for it so far."""

    header: Header
    description: Description
    route: Route
    needs: set[str]
    awaited: set["Link"]
    arrays: Arrays = field(default_factory=dict)
    returns: Sequence[str] = ()
    """Once it is sent: the keys of the results that someone takes."""
    nbytes: int = 0
    ready_ns: int = 0
    sent_ns: int = 0
    pinned: bool = False
    """A rejoining branch has taken it, so this one must too."""
    is_lightened: bool = False
    """A lazy result is left out, so its time says nothing of the worker's pace."""
    passes_by: bool = False
    """Of a display's: it will lack such a result, so it is not shown."""


class Link:
    """The frames that wait for one worker, and those that its copies have in hand."""

    route: Route | None = None
    """The latest, for as long as the link is in use."""

    def __init__(self, worker: WorkerPlan, lossless: bool) -> None:
        self.worker, self.names = worker, [wired.step.name for wired in worker.steps]
        self.is_display = worker.steps[0].step.is_display
        self.display = Display() if worker.subscribes else None
        self.kind = "every" if lossless and not self.is_display else worker.link
        # A second credit hides the round trip, but lets a frame age where it can't be dropped.
        self.credits = worker.batch * (2 if self.kind == "every" else 1)
        self.keeps_repeats = any(wired.step.plugin.memory == "repeat" for wired in worker.steps)
        self.queue: OrderedDict[int, Entry] = OrderedDict()
        self.in_hand: dict[int, dict[int, Entry]] = {}
        """By copy, for those that can take frames."""
        self.last_group: list[object] = [None] * worker.copies
        self.gaps: list[Gap] = []
        self.nbytes = self.pinned = self._filling = 0
        self.closed_as: FrameState | None = None
        """While it is set, frames count as this, and don't wait."""
        self.retired = False
        """It gets no new frames: it was replaced, or it failed its trial."""
        self.missed = 0
        self.late = self.slow = False
        """A frame takes too long for a live picture: with its wait in the queue, and even without."""
        self.lagging, self.lag_score = False, 0
        """Its results usually come so long after the image that a display should take them as late results."""
        self.lag_ns = self.work_ns = self.bypassed_ns = 0
        """Those two times for its last frame, and when a display last went without its result."""
        self.returns = set(worker.returns)
        """The keys that it gives back for every frame. Only the hub's thread changes them."""
        self.lazy: Sequence[str] = ()
        """Those that it computes only when they are asked for."""
        self.occasional: set[str] = set()
        """Of a display: the keys of the results that have come with only some frames."""
        self.specs: dict[int, Specs] = {}
        """Of the arrays that it gives, by version of the description."""
        self.latest: Arrays = {}
        self.fits = {wired.step.name: wired.step.fit for wired in worker.steps if wired.step.fit}
        """What its stages have fitted, which outlives their process."""

    @property
    def backlog(self) -> int:
        return len(self.queue) + sum(map(len, self.in_hand.values()))

    @property
    def is_behind(self) -> bool:
        """Whether it, or a worker before it, is too slow to be waited for."""
        return (
            self.late or self.lagging or any(parent.is_behind for parent in (self.route.parents if self.route else ()))
        )

    def also_return(self, keys: set[str]) -> None:
        self.returns = self.returns | keys

    def remove(self, entry: Entry) -> None:
        del self.queue[entry.header.seq]
        self.nbytes -= entry.nbytes
        if entry.pinned:
            self.pinned -= 1
        if self.display and not entry.awaited:
            frame = HeldFrame(entry.header, entry.description, entry.arrays)
            self.display.passed(frame, entry.route.worker.steps[0])
            # In a pane of its own with its frame, since on the live picture it would flicker.
            results = self.occasional.intersection(entry.arrays)
            if results and entry.route.image_key not in self.occasional:
                self.display.show_late(frame, results)
                entry.arrays = {key: array for key, array in entry.arrays.items() if key not in results}

    def is_busy_before(self, entry: Entry) -> bool:
        """Whether a display has an earlier frame in hand, or waits for one."""
        shown_next = next(other for other in self.queue.values() if other is entry or not other.passes_by)
        return any(self.in_hand.values()) or shown_next is not entry

    def latest_with_occasional_result(self) -> Entry | None:
        """A display that can't show late results must not skip this frame, or it might never see one."""
        if self.display or not self.occasional:
            return None
        ready = (entry for entry in reversed(self.queue.values()) if not entry.awaited)
        return next((entry for entry in ready if not self.occasional.isdisjoint(entry.arrays)), None)

    def note(self, gap: Gap) -> None:
        last = self.gaps[-1] if self.gaps else None
        if last and last.cause == gap.cause and last.first_seq + last.frames == gap.first_seq:
            self.gaps[-1] = last._replace(frames=last.frames + gap.frames)
        elif not self.closed_as:
            self.gaps.append(gap)

    def gaps_before(self, seq: float) -> tuple[Gap, ...]:
        due = sorted((gap for gap in self.gaps if _is_before(gap, seq)), key=lambda gap: gap.first_seq)
        self.gaps = [gap for gap in self.gaps if not _is_before(gap, seq)]
        return tuple(due)

    def copy_for(self, header: Header) -> int | None:
        """The copy that can take this frame now. All repeats of a B-scan go to the same one."""
        group, in_hand = header.place[:2], self.in_hand
        if self.keeps_repeats and group in self.last_group:
            copy = self.last_group.index(group)
        elif len(in_hand.get(self._filling, ())) % self.worker.batch:
            copy = self._filling  # consecutive frames make one batch, so that none waits for two
        else:
            copy = self._filling = min(in_hand, key=lambda copy: len(in_hand[copy]))
        return copy if len(in_hand[copy]) < self.credits else None


def _is_before(gap: Gap, seq: float) -> bool:
    return gap.first_seq < seq or (gap.first_seq == seq and not gap.frames)


def routes_of(links: Mapping[WorkerPlan, Link], lossless: bool) -> list[Route]:
    routes = {
        worker: Route(link, worker, worker.needs, [links[parent] for parent in worker.upstream])
        for worker, link in links.items()
    }
    for worker, link in links.items():
        for parent in worker.upstream:
            routes[parent].children.append(link)
            if link.is_display:
                routes[parent].displays.append(routes[worker])
        if not lossless and not worker.is_sink:
            for one, other in permutations(_rejoining(worker), 2):
                routes[one].partners.add(links[other])
    return list(routes.values())


def _rejoining(join: WorkerPlan) -> list[WorkerPlan]:
    """The workers on branches that run side by side into `join`."""
    above = {worker: worker.ancestors for worker in join.ancestors}
    return [a for a in above if any(a is not b and a not in above[b] and b not in above[a] for b in above)]
