"""The readers' warnings. A folder gives each kind once, and not for each of its files."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("liveoct_drivers.files")

_given: ContextVar[set[object] | None] = ContextVar("given", default=None)


@contextmanager
def each_kind_once(given: set[object]) -> Iterator[None]:
    """`given` collects the kinds, from one use to the next."""
    token = _given.set(given)
    try:
        yield
    finally:
        _given.reset(token)


def _is_new(record: logging.LogRecord) -> bool:
    given = _given.get()
    if given is None:
        return True
    is_new = record.msg not in given
    given.add(record.msg)
    return is_new


log.addFilter(_is_new)
