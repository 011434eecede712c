"""What an engine is asked, and what it reports."""

from math import inf
from typing import NamedTuple

from novikov_opt.composite.form import Point


class Request(NamedTuple):
    """The gap that is wanted, a point to start from, and whether someone is watching each small step."""

    tol: float
    start: Point | None
    stepping: bool
    allowed: float = inf  # the most iterations


class Step(NamedTuple):
    """A point, after this many more `iterations`, which took the `work` of about that many checks.

    An interim point has its `progress`, from 0 to 1. One without is an answer. It is `provisional` if the next
    costs less than a precise check of this one would.
    """

    point: Point
    iterations: int
    progress: float | None = None
    work: float = 1.0
    provisional: bool = False
