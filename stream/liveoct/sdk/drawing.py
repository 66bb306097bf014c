"""Frames that know what their arrays hold."""

from dataclasses import dataclass

from liveoct.model.description import Description
from liveoct.model.frame import Frame


@dataclass(frozen=True, eq=False, repr=False)
class DescribedFrame(Frame):
    """A frame with the description that held for it."""

    description: Description
