"""What each part of the morning check gives."""

from typing import Literal, NamedTuple

Verdict = Literal["ok", "FAILED", "not checked"]


class Finding(NamedTuple):
    name: str
    verdict: Verdict
    text: str
    """If it has failed, this says what to do."""
