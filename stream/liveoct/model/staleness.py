"""When a picture is too old to pass for a current one, for every display and for the schedule."""

STALE_MS = 250
STALE_FRAME_PERIODS = 3
"""A slow scanner gets this long, if that is longer."""


def stale_after_ms(frame_period_s: float | None) -> float:
    """The age, counted from acquisition, beyond which a display must not show a picture as current."""
    return max(STALE_MS, STALE_FRAME_PERIODS * 1000 * (frame_period_s or 0))
