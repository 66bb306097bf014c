"""How a display says what it shows."""

from typing import NamedTuple


class Wishes(NamedTuple):
    """A display's subscription: what it wants for now, of all that it takes. Its `wishes` method gives it."""

    arrays: tuple[str, ...] | None
    """None for all, which includes those of a stage that has just been added."""
    maps: tuple[str, ...] = ()
    """Of those, the ones whose last state in each volume must come, if only as a late result."""
    keeps_volume: bool = False
    """Whether the run keeps each B-scan's latest frame for it."""
    bscans: tuple[int, ...] = ()
    """Of those, the ones to send."""
