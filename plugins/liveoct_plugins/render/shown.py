"""Pictures into a recording, and back. A slow result's pane goes with the picture beside which it stood."""

import numpy as np

from liveoct import ArraySpec, Axis, Description, Event, Frame, Layer, shown_event

Drawn = dict[str, tuple[ArraySpec, Layer | np.ndarray]]
LATE = "late/"
_LAG = f"{LATE}lag"
_LAG_SPEC = ArraySpec(axes=(Axis(name="lag", size=2),), label="frames, and nanoseconds, before the picture")


def as_event(frame: Frame, description: Description, drawn: Drawn, late: Frame | None, alarms: list[str]) -> Event:
    if late:
        lag = [frame.header.seq - late.header.seq, frame.header.monotonic_ns - late.header.monotonic_ns]
        drawn = drawn | {_LAG: (_LAG_SPEC, np.array(lag))}
    described = description.changed(arrays={name: spec for name, (spec, _) in drawn.items()})
    return shown_event(frame.header, described, {name: item for name, (_, item) in drawn.items()}, alarms)


def as_described_live(description: Description) -> Description:
    arrays = {name.removeprefix(LATE): spec for name, spec in description.arrays.items() if name != _LAG}
    return description.changed(arrays=arrays)


def late_frame_of(frame: Frame) -> Frame | None:
    if _LAG not in frame:
        return None
    frames, lag_ns = frame[_LAG].tolist()
    header = frame.header
    numbers = {"seq": header.seq - frames, "position": (header.position or 0) - frames}
    header = header._replace(**numbers, monotonic_ns=header.monotonic_ns - lag_ns)
    arrays = {name.removeprefix(LATE): array for name, array in frame.arrays.items() if name.startswith(LATE)}
    return Frame(header, arrays)
