"""The time at which long work gives up. Such work is done in pieces, which also lets Ctrl-C through."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from math import inf
from time import perf_counter

_cutoff = ContextVar("cutoff", default=inf)


class OutOfTime(Exception):
    """The work was dropped between two of its pieces."""


def by_cutoff[T](cutoff: float, work: Callable[[], T]) -> T:
    """Do the work, unless `perf_counter` passes the cutoff first."""
    token = _cutoff.set(cutoff)
    try:
        return work()
    finally:
        _cutoff.reset(token)


def in_time[T](pieces: Iterable[T]) -> Iterator[T]:
    """The pieces, for as long as there is time to begin another."""
    cutoff = _cutoff.get()
    for piece in pieces:
        if perf_counter() > cutoff:
            raise OutOfTime
        yield piece
