"""What a page asks to see."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Pixel = Annotated[float, Field(ge=0, le=1e8)]
Limit = Annotated[float, Field(gt=-1e30, lt=1e30)]


class View(BaseModel):
    """Places are (line, depth) in the image's pixels, of which the first spans 0 to 1."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    overlay: str | None = None
    """A plane's key, or empty for none. By default, the richest that there is."""
    overlay_on: bool = True
    map: str | None = None
    ranges: dict[str, tuple[Limit, Limit]] = {}
    frozen: bool = False
    bscan: int | None = Field(default=None, ge=0, le=1_000_000)
    """The one to open, of the volume."""
    line: Pixel | None = None
    """The cursor. By default, in the middle."""
    details: bool = False
    """Whether it shows traces, and every array's values."""
    point: tuple[Pixel, Pixel] | None = None
    caliper: tuple[Pixel, Pixel, Pixel, Pixel] | None = None
    region: tuple[Pixel, Pixel, Pixel, Pixel] | None = None


class Request(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    view: View = View()
    at_ms: float = 0.0
    """The page's clock, on which it is told when a picture was acquired."""
    ready: bool = True
    """Whether it can take a picture. If not, it only tells of a new view."""
