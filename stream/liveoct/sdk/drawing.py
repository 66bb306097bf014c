"""Frames that know what their arrays hold, and so can draw themselves in a notebook."""

from collections.abc import Callable
from dataclasses import dataclass

from liveoct.model.description import Description
from liveoct.model.frame import Frame
from liveoct.sdk.packages import object_for


@dataclass(frozen=True, eq=False, repr=False)
class DescribedFrame(Frame):
    """A frame with the description that held for it. As the last line of a notebook's cell, it is drawn."""

    description: Description

    def _repr_png_(self) -> bytes | None:
        """Jupyter calls this. With None, it shows the text."""
        draw: Callable[[DescribedFrame], bytes | None] = object_for("drawing")
        return draw(self)
