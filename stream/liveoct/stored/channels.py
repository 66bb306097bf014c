"""The channels of a stored scan. The first is its raw array, and the others are side arrays, such as `channel_1`."""

from collections.abc import Sequence

import numpy as np

from liveoct.model.description import ArraySpec
from liveoct.model.frame import Frame, Header
from liveoct.stored.axes import MAX_CHANNELS, check_channel


def channel_name(channel: int) -> str:
    return f"channel_{channel}"


def chosen_channels(asked: int | None, channels: int, where: str) -> range:
    """The one that was asked for, or else all. Of very many, one must be asked for."""
    if asked is None and 0 < channels <= MAX_CHANNELS:
        return range(channels)
    check_channel(asked, channels, where)
    assert asked is not None
    return range(asked, asked + 1)


def channel_specs(channels: int, dtype: str) -> dict[str, ArraySpec]:
    """For `Description.arrays`: of each but the first."""
    spec = ArraySpec(axes=("line", "sample"), dtype=dtype, unit="counts")
    return {channel_name(channel): spec for channel in range(1, channels)}


def with_channels(raw_name: str, planes: Sequence[np.ndarray]) -> np.ndarray | Frame:
    """What a reader yields for one frame, from the (line, sample) of each channel."""
    raw, *others = planes
    if not others:
        return raw
    side = {channel_name(channel): plane for channel, plane in enumerate(others, 1)}
    return Frame(Header(), {raw_name: raw, **side})
