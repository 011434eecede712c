"""The split of one set into the two parts of greatest separability."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

import numpy as np
import scipy  # which loads `spatial` on first use

from novikov_opt.composite.statement import Statement
from novikov_opt.data.dataset import Dataset
from novikov_opt.models.base import Bounds, Model
from novikov_opt.models.candidate import Candidate, Searched, vector
from novikov_opt.models.solution import Outcome, Solution
from novikov_opt.models.splits import best_splits
from novikov_opt.numerics.arrays import (
    Array,
    Matrix,
    as_matrix,
    column_range,
    dense,
    equal_rows,
    squared_norms,
    whole,
)
from novikov_opt.numerics.machine import require_memory
from novikov_opt.optimality.certificate import NO_LOWER, Witness

ENUMERABLE = 28  # the most points whose splits are all tried
_TILE = 256
_UNPROVED: Witness[Candidate] = Witness(np.inf, basis="exhaustive")
_ROUNDING = 1e-9  # how far the search's own values, which come from sums of squares, may be off


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BisectionSolution(Solution):
    """A split into two parts. Its `objective` is their separability.

    Examples:
        >>> solution = no.solve(no.Bisection([[0.0], [1.0], [9.0], [10.0]], min_size=2))
        >>> round(solution.objective, 6), int(solution.partition.sum())  # 9 over ½ + ½
        (9.0, 2)
    """

    @property
    def partition(self) -> Array:
        """The mask of the smaller part; of two equal parts, the one without the first point."""
        return cast(Array, self.point.partition)

    def summary(self) -> dict[str, str]:
        part = self.partition
        return super().summary() | (
            {} if part is None else {"parts": f"{part.sum()} and {(~part).sum()} points"}
        )


@dataclass(frozen=True, eq=False, repr=False)
class Bisection(Model[BisectionSolution]):
    """maximise ‖c₁ − c₂‖ / (R₁ + R₂) over the splits of the points into two parts.

    A part's centre c is its centroid. Its radius R is the distance from there to its farthest point, but no
    less than half the least distance between two distinct points of the whole set.

    Args:
        points: One row a point. Of a `Dataset`, the rows are taken, and labels and weights play no part.
        min_size: The fewest points in a part.

    Examples:
        >>> no.solve(no.Bisection([[0.0], [1.0], [2.0], [10.0], [11.0]], min_size=2)).partition.tolist()
        [False, False, False, True, True]
    """

    points: Matrix
    min_size: int = 1
    scaled: Array = field(init=False)  # moved and scaled to about 1, which changes no separability
    maximises = True

    def __post_init__(self) -> None:
        points = as_matrix(self.points.X if isinstance(self.points, Dataset) else self.points, "points")
        require_memory(4 * points.shape[0] * points.shape[1], "a bisection, which takes the points as dense,")
        points = dense(points)
        low, high = column_range(points, "points")
        if (low == high).all():
            raise ValueError("a bisection needs at least two distinct points")
        if 2 * whole(self.min_size, "min_size") > len(points):
            raise ValueError(f"{len(points)} points cannot make two parts of min_size={self.min_size}")
        scaled = np.ldexp(points - np.clip(0, low, high), -np.frexp((high - low).max())[1])
        for name, value in {
            "points": points.copy(),
            "scaled": scaled,
            "searches": len(points) <= ENUMERABLE,
        }.items():
            object.__setattr__(self, name, value)

    @cached_property
    def distinct(self) -> Array:
        """The first row of each distinct point."""
        return np.sort(np.unique(equal_rows(self.scaled), return_index=True)[1])

    @cached_property
    def least_radius(self) -> float:
        """Half the least distance between two distinct `scaled` points."""
        for _ in self.find_least_radius():
            pass
        return self.least_radius

    def find_least_radius(self) -> Iterator[None]:
        """Work out `least_radius` in short steps, as it may have to look at every pair."""
        if "least_radius" in vars(self):
            return
        points = self.scaled[self.distinct]
        line = points[:, np.ptp(points, axis=0).argmax()]
        points, line, least = points[line.argsort()], np.sort(line), np.inf
        for start in range(0, len(points), _TILE):
            block = points[start : start + _TILE]
            least = scipy.spatial.distance.pdist(block).min(initial=least)
            # A closer pair is closer along the line too.
            end = np.searchsorted(line, line[start + len(block) - 1] + least, "right")
            for later in range(start + _TILE, end, 4 * _TILE):
                others = points[later : min(later + 4 * _TILE, end)]
                offsets = others - block[0]
                nearest = ((block - block[0]) @ offsets.T - squared_norms(offsets) / 2).argmax(1)
                least = min(least, np.sqrt(squared_norms(block - others[nearest]).min()))
            yield
        vars(self)["least_radius"] = max(float(least) / 2, 1e-150)  # the square of less would underflow

    def centres(self, partitions: Array) -> Array:
        """The centre, among the `scaled` points, of the part that each row of a boolean matrix marks."""
        return partitions @ self.scaled / np.maximum(partitions.sum(1, keepdims=True), 1)

    def separability(self, partitions: Array) -> Array:
        """The criterion for each row of a boolean matrix, or −∞ where a part is too small."""
        sizes = partitions.sum(1)
        allowed = np.minimum(sizes, len(self.points) - sizes) >= self.min_size
        parts = np.concatenate([partitions[allowed], ~partitions[allowed]])
        centres = self.centres(parts)
        radii = np.sqrt((scipy.spatial.distance.cdist(centres, self.scaled, "sqeuclidean") * parts).max(1))
        # The closest pair is dear to find, and no radius over half of any pair's distance needs it.
        if (radii <= self._some_distance / 2).any():
            radii = np.maximum(radii, self.least_radius)
        values, count = np.full(len(partitions), -np.inf), allowed.sum()
        values[allowed] = np.sqrt(squared_norms(centres[:count] - centres[count:]))
        values[allowed] /= radii[:count] + radii[count:]
        return values

    @cached_property
    def _some_distance(self) -> float:
        distances = scipy.spatial.distance.cdist(self.scaled[:1], self.scaled)
        return float(distances[distances > 0].min())

    def assess(self, candidate: Candidate) -> Bounds:
        marks = vector(candidate.partition, len(self.points), "partition")
        if marks is None:
            return NO_LOWER, _UNPROVED
        if not np.isin(marks, (0, 1)).all():
            raise ValueError("the candidate's partition must be a mask: True or False for each point")
        part = marks != marks[0]
        part ^= 2 * part.sum() > len(part)
        value, bound = float(self.separability(part[None])[0]), candidate.searched(self)
        lower = Witness(value, Candidate(partition=part), basis="exhaustive") if value > -np.inf else NO_LOWER
        if bound is None:
            return lower, _UNPROVED
        return lower, Witness((1 + _ROUNDING) * bound, Candidate(bound=bound), basis="exhaustive")

    def search(self) -> Iterator[Candidate]:
        """Try every split. This is the model's own proof, and the last candidate carries its bound."""
        count = len(self.points)
        end = 2 ** (count - 1)
        for tried, value, code in best_splits(self.scaled, int(self.min_size), self.least_radius):
            done = tried == end - 1
            yield Candidate(
                partition=(code >> np.arange(count)) & 1,
                bound=Searched(self, value) if done else None,
                progress=None if done else tried / end,
                iterations=tried,
            )

    def solution(self, outcome: Outcome, lower: Witness, upper: Witness) -> BisectionSolution:
        return BisectionSolution(**outcome)

    def check_seconds(self, candidate: Candidate | None = None) -> float:
        return 1e-4 + 1e-8 * self.points.size

    def no_cvxpy_form(self) -> str:
        return "a bisection is a search over splits, and not a convex problem"

    def statement(self) -> Statement:
        lines = [
            ("maximise", "‖c₁ − c₂‖ / (R₁ + R₂)"),
            ("subject to", f"|A₁| ≥ {self.min_size},  |A₂| ≥ {self.min_size}"),
            ("with", "cₖ = mean of Aₖ"),
            ("", "Rₖ = max(r, ‖x − cₖ‖ for x ∈ Aₖ)"),
        ]
        notes = [
            "every point is in exactly one of the two parts",
            "r is half the least distance between two distinct points",
        ]
        return Statement("Bisection: {} points, {} features".format(*self.points.shape), lines, notes)
