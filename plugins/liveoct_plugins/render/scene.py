"""All that a picture is made from. A scene never changes, so a page freezes by keeping one."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from liveoct import Frame
from liveoct_plugins.render.stream import Stream


class Result(NamedTuple):
    frame: Frame
    delay_ms: float
    """From acquisition until it came."""


@dataclass(frozen=True, eq=False)
class Scene:
    stream: Stream
    frame: Frame
    late: Mapping[str, Result] = field(default_factory=dict)
    """By array, for those that `frame` lacks: the newest frame that has it."""
    maps: Mapping[str, tuple[Result, ...]] = field(default_factory=dict)
    """By array: its last state in each of the last two volumes."""

    def followed_by(self, stream: Stream, frame: Frame) -> "Scene":
        if stream is not self.stream and not stream.goes_on:
            return Scene.first(stream, frame)
        late = {name: result for name, result in self.late.items() if name not in frame}
        return Scene(stream, frame, late, self.maps)._with_maps_of(frame)

    @staticmethod
    def first(stream: Stream, frame: Frame) -> "Scene":
        return Scene(stream, frame)._with_maps_of(frame)

    def with_late_result(self, arrival: Frame) -> "Scene":
        seq = arrival.header.seq
        if seq == self.frame.header.seq:  # as in a paused replay: the result has caught up with its picture
            return self.followed_by(self.stream, Frame(arrival.header, {**arrival.arrays, **self.frame.arrays}))
        newer = [name for name in arrival.arrays if name not in self.late or self.late[name].frame.header.seq < seq]
        late = {name: _result(arrival) for name in newer if name not in self.frame and "intensity" in arrival}
        return replace(self, late={**self.late, **late})._with_maps_of(arrival)

    def showing(self, frame: Frame) -> "Scene":
        """Another B-scan, beside the same map."""
        return replace(self, frame=frame, late={})

    def _with_maps_of(self, frame: Frame) -> "Scene":
        maps = dict(self.maps)
        for name in {plane.array for plane in self.stream.maps.values()} & frame.arrays.keys():
            states = (*maps.get(name, ()), _result(Frame(frame.header, {name: frame[name]})))
            by_volume = {state.frame.header.place.volume: state for state in sorted(states, key=_seq)}
            maps[name] = tuple(sorted(by_volume.values(), key=_seq)[-2:])
        return replace(self, maps=maps)


def _result(frame: Frame) -> Result:
    return Result(frame, (time.perf_counter_ns() - frame.header.monotonic_ns) / 1e6)


def _seq(result: Result) -> int:
    return result.frame.header.seq
