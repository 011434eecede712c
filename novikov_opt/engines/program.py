"""The quadratic program that the engines for piecewise terms solve.

    minimise   quadratic penalty + Σⱼ max over lowⱼ ≤ α ≤ highⱼ of α·(targetⱼ − scoreⱼ) − ½·curvatureⱼ·α²

A row of data has its label as target, and its loss gives the box and the curvature. An absolute value in the
penalty is one more row, with target 0 and a box from minus its weight to its weight. So is a linear constraint.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from novikov_opt.engines.systems import Features, Gram
from novikov_opt.numerics.arrays import Array, Index

SLACK = 1e-9  # a row may be this far on the wrong side of its margin


class Iterate(NamedTuple):
    """A primal point z and the multipliers α."""

    z: Array
    alpha: Array


class Progress(NamedTuple):
    """What a search has to show after some `steps`. They took the `work` of about that many checks."""

    z: Array | None
    alpha: Array | None
    steps: int = 1
    work: float = 1.0


type Search = Generator[Progress, None, Iterate]  # yields its progress, and returns its answer
type Attempt = Generator[Progress, None, Iterate | None]  # a search that may give up


def mapped[T, Y](
    search: Generator[Progress, None, T], change: Callable[[Progress], Y]
) -> Generator[Y, None, T]:
    """The same search, with its progress reported in other terms."""
    while True:
        try:
            progress = next(search)
        except StopIteration as end:
            return end.value
        yield change(progress)


def primal_only[T](search: Generator[Progress, None, T]) -> Generator[Progress, None, T]:
    """A search on part of the rows, whose multipliers mean nothing to the whole."""
    return mapped(search, lambda progress: Progress(progress.z, None))


@dataclass(eq=False)
class Program[System: (Features, Gram, None)]:
    system: System
    target: Array
    low: Array
    high: Array
    curvature: Array

    def __len__(self) -> int:
        return len(self.target)

    def gradient(self, point: Iterate) -> Array:
        """Of the dual objective. At the optimum it is 0 where α is free, and elsewhere points out of the box."""
        assert self.system is not None
        return self.target - self.system.scores(*point) - self.curvature * point.alpha

    def violating(self, alpha: Array, gradient: Array) -> Array:
        """The rows whose α could move uphill."""
        return ((gradient > SLACK) & (alpha < self.high)) | ((gradient < -SLACK) & (alpha > self.low))

    def free(self, alpha: Array) -> Array:
        return (self.low < alpha) & (alpha < self.high)

    def on[Other: (Features, Gram, None)](self, system: Other, rows: Index = slice(None)) -> Program[Other]:
        """Some of its rows, with another system."""
        return Program(system, self.target[rows], self.low[rows], self.high[rows], self.curvature[rows])


def restricted(program: Program[Features], rows: Array, alpha: Array) -> Program[Features] | None:
    """The program of some rows with the others held at their α, or None if they cannot balance those."""
    held, system = alpha.copy(), program.system
    held[rows] = 0
    if (
        system.intercept
        and not program.low[rows].sum() < system.total - held.sum() < program.high[rows].sum()
    ):
        return None
    return program.on(system.restricted(rows, held), rows)


def is_near(distance: Array, count: int) -> Array:
    """The mask of about `count` rows with the least distance."""
    return distance <= np.partition(distance, count := min(count, len(distance) - 1))[count]
