"""What a display has subscribed to, and the frames that it gets beside its newest."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import NamedTuple

from liveoct.ipc.wire import Arrays
from liveoct.model.description import Description
from liveoct.model.frame import Header
from liveoct.pipeline.wiring import Wired
from liveoct.sdk.subscription import Wishes

MAX_OVERDUE = 64
MAX_SHELF_BYTES = 256_000_000
SHELF_REST_NS = 250_000_000
"""Between two copies of one B-scan. Each that is kept costs the stages a buffer that was warm in the cache."""


class HeldFrame(NamedTuple):
    header: Header
    description: Description
    arrays: Arrays

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())


@dataclass
class _Overdue:
    frame: HeldFrame
    needs: set[str]
    awaited: set[object]


class Display:
    """Of each kind of late result, only the latest waits, so a slow display has no backlog of them either."""

    def __init__(self) -> None:
        self.subscription: Wishes | None = None
        """Until it has one, it gets all that it takes."""
        self._overdue: dict[int, _Overdue] = {}
        self._due: dict[object, HeldFrame] = {}
        self._shelf: OrderedDict[int, HeldFrame] = OrderedDict()
        self._shelf_bytes = 0
        self._last: HeldFrame | None = None

    def subscribe(self, subscription: Wishes) -> None:
        self.subscription = subscription
        if not subscription.keeps_volume:
            self._clear_shelf()
        self._due |= {bscan: self._shelf[bscan] for bscan in subscription.bscans if bscan in self._shelf}

    def needs(self, wired: Wired) -> set[str]:
        names = wired.reads if not self.subscription or self.subscription.arrays is None else self.subscription.arrays
        return {keys[name] for keys in (wired.reads, wired.spares) for name in names if name in keys}

    def go_without(self, frame: HeldFrame, needs: set[str], givers: set[object]) -> None:
        """The frame goes on without these workers' results. A copy waits for them."""
        if len(self._overdue) < MAX_OVERDUE:
            self._overdue[frame.header.seq] = _Overdue(frame, needs, givers)

    def settle(self, seq: int, giver: object, arrays: Arrays) -> None:
        """A worker has finished or skipped a frame."""
        if (overdue := self._overdue.get(seq)) and giver in overdue.awaited:
            overdue.awaited.remove(giver)
            if results := {key: arrays[key] for key in overdue.needs & arrays.keys()}:
                overdue.frame = overdue.frame._replace(arrays=overdue.frame.arrays | results)
                self.show_late(overdue.frame, set(results))
            if not overdue.awaited:
                del self._overdue[seq]

    def show_late(self, frame: HeldFrame, results: set[str]) -> None:
        self._due[frozenset(results)] = frame

    def passed(self, frame: HeldFrame, wired: Wired) -> None:
        """Each frame that was ready for it, whether it was sent or not."""
        if not (subscription := self.subscription):
            return
        last, self._last = self._last, frame
        if last and last.description is not frame.description:
            self._clear_shelf()
        elif last and last.header.place.volume != frame.header.place.volume:
            keys = {wired.reads.get(name) for name in subscription.maps}
            if maps := {key: array for key, array in last.arrays.items() if key in keys}:
                self._due["maps"] = last._replace(arrays=maps)
        if subscription.keeps_volume:
            self._shelve(frame, subscription)

    def take_due(self) -> list[HeldFrame]:
        due, self._due = list(self._due.values()), {}
        return due

    def _shelve(self, frame: HeldFrame, subscription: Wishes) -> None:
        bscan, shelf = frame.header.place.bscan, self._shelf
        if old := shelf.get(bscan):
            is_repeat = frame.header.place.repeats(old.header.place)
            if frame.header.monotonic_ns - old.header.monotonic_ns < SHELF_REST_NS and not is_repeat:
                return
            self._shelf_bytes -= shelf.pop(bscan).nbytes
        shelf[bscan] = frame
        self._shelf_bytes += frame.nbytes
        if bscan in subscription.bscans:
            self._due[bscan] = frame
        while self._shelf_bytes > MAX_SHELF_BYTES:
            self._shelf_bytes -= shelf.popitem(last=False)[1].nbytes

    def _clear_shelf(self) -> None:
        self._shelf.clear()
        self._shelf_bytes = 0
