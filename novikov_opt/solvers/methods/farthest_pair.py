"""The approximate bisection of Krasheninnikov, Gdansky and Rysin."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np
import scipy  # which loads `spatial` on first use

from novikov_opt.models.base import Model
from novikov_opt.models.bisection import Bisection
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.solution import Solution
from novikov_opt.numerics.arrays import Array, positive, squared_norms, whole
from novikov_opt.solvers.protocol import Context, Solver

_VALUES_AT_ONCE = 2**21
_ENUMERATION_WORK = 1e9  # splits × points × features
_TIE = 1 - 1e-12  # squared distances that differ by less are equal
_ROUNDS, _LEAST_GAIN = 30, 1e-5  # where a local search ends


class _Best:
    """The best split so far. Whatever takes long yields it now and then, so that the driver can stop."""

    def __init__(self, model: Bisection, part: Array) -> None:
        self.model, self.part, self.value, self.tried = model, part, -np.inf, 0

    def consider(self, splits: Iterator[Array]) -> Generator[Candidate, None, tuple[float, Array]]:
        """Try the rows of some boolean matrices, and return the best of them."""
        top, winner = -np.inf, self.part
        for block in splits:
            values = self.model.separability(block)
            if values.max() > top:
                top, winner = values.max(), block[values.argmax()]
            if top > self.value:
                self.value, self.part = top, winner
            self.tried += len(block)
            yield self.interim()
        return top, winner

    def interim(self) -> Candidate:
        return Candidate(partition=self.part, iterations=self.tried, progress=0.0)


@dataclass(frozen=True)
class FarthestPair(Solver):
    """Grow two clusters from each farthest pair of points, then try the splits of the points left over.

    It proves nothing, so its status is never optimal. The solution's `details` hold the number of `pairs`
    tried, the largest `leftover`, and whether `local search` stood in for enumeration.

    Attributes:
        ratio: A point joins a cluster if it is at most this many times as far from it as from the other.
        leftover: The most points left over whose splits are all tried. Past that, or past 10⁹ for
            splits × points × features, a local search takes over, and may move any point.
        pairs: The most farthest pairs to try, where several tie.

    Examples:
        >>> model = no.Bisection(no.generate.blobs(200, distance=10).X, min_size=20)
        >>> int(no.solve(model, no.solvers.FarthestPair()).partition.sum())
        100
    """

    ratio: float = 0.6
    leftover: int = 16
    pairs: int = 16
    name = "farthest-pair"

    def __post_init__(self) -> None:
        if positive(self.ratio, "ratio", zero=True) > 1:
            raise ValueError(f"ratio must be from 0 to 1, not {self.ratio}")
        whole(self.leftover, "leftover", least=0)
        whole(self.pairs, "pairs")

    def refusal(self, model: Model) -> str | None:
        return None if isinstance(model, Bisection) else "it solves bisections only"

    def content(self, solution: Solution) -> bool:
        return "pairs" in solution.details

    def candidates(self, model: Bisection, context: Context) -> Iterator[Candidate]:
        points = model.scaled
        # An answer for an early stop: the two halves along the widest column.
        ranks = points[:, np.ptp(points, axis=0).argmax()].argsort().argsort()
        best = _Best(model, ranks < len(points) // 2)
        pairs = yield from self._farthest(model, best)
        largest, searched = 0, False
        for pair in pairs:
            clusters = yield from self._clusters(model, np.arange(len(points)) == pair[:, None], best)
            free = np.flatnonzero(~clusters.any(0))
            largest = max(largest, len(free))
            few = len(free) <= min(self.leftover, np.log2(max(1, _ENUMERATION_WORK / points.size)))
            if model.min_size == 1 and (not few or clusters.sum(1).min() == 1):  # one point will stand alone
                yield from (best.interim() for _ in model.find_least_radius())
            if few:
                yield from best.consider(_every_split(clusters[0], free, points.size))
            else:
                searched = True
                yield from _local_search(model, clusters, best)
        if searched:  # the optimum often splits off an outlier, which is far from any split of two clusters
            outermost = np.arange(len(points)) == squared_norms(points - points.mean(0)).argmax()
            yield from _local_search(model, np.array([outermost, ~outermost]), best)
        how = "a local search" if searched else "every split of them"
        details = {"pairs": len(pairs), "leftover": largest, "local search": searched}
        reason = f"the heuristic left {largest:,} over and tried {how}; it proves no bound"
        yield Candidate(partition=best.part, iterations=best.tried, details=details | {"reason": reason})

    def _farthest(self, model: Bisection, best: _Best) -> Generator[Candidate, None, list[Array]]:
        """The farthest pairs, by blocks. Two points are no farther apart than the sum of their norms."""
        points = model.scaled[model.distinct] - model.scaled.mean(0)
        order = np.argsort(-squared_norms(points), kind="stable")
        points, rows = points[order], model.distinct[order]
        squares = squared_norms(points)
        norms = np.sqrt(squares)
        start = 0
        longest = scipy.spatial.distance.cdist(points[:1], points, "sqeuclidean").max()
        found: list[tuple[float, Array]] = []
        while (reach := np.count_nonzero(norms + norms[start] >= _TIE * np.sqrt(longest))) > start + 1:
            stop = int(min(start + 1 + _VALUES_AT_ONCE // (reach - start), reach - 1))
            block = -2 * points[start:stop] @ points[start:reach].T
            block += squares[start:reach]
            peaks = block.max(1) + squares[start:stop]
            longest = max(longest, peaks.max())
            found = [entry for entry in found if entry[0] >= _TIE * longest]
            for i in np.flatnonzero(peaks >= _TIE * longest):
                if len(found) >= self.pairs:
                    break
                lengths = block[i] + squares[start + i]
                partners = np.flatnonzero(lengths >= _TIE * longest)
                found += [(lengths[k], rows[[start + i, start + k]]) for k in partners[partners > i]]
            start = stop
            yield best.interim()
        return [pair for _, pair in found[: self.pairs]]

    def _clusters(self, model: Bisection, clusters: Array, best: _Best) -> Generator[Candidate, None, Array]:
        """Grow two masks, in passes, by the points that are much nearer to one centre than to the other."""
        while True:
            distances = scipy.spatial.distance.cdist(model.centres(clusters), model.scaled)
            joining = (distances <= self.ratio * distances[::-1]) & ~clusters.any(0)
            joining[1] &= ~joining[0]
            if not joining.any():
                break
            clusters |= joining
            yield best.interim()
        # A cluster so large that the other could not reach its least size gives back its nearest points.
        for k, cluster in enumerate(clusters):
            members = np.flatnonzero(cluster)
            members = members[np.argsort((distances[k] - distances[1 - k])[members], kind="stable")]
            cluster[members[len(cluster) - model.min_size :]] = False
        return clusters


def _blocks(choices: Array, size: int) -> list[Array]:
    """Choices of a split, in groups that are quick to score on points of `size` values."""
    step = 1 + _VALUES_AT_ONCE // size
    return [choices[start : start + step] for start in range(0, len(choices), step)]


def _every_split(part: Array, free: Array, size: int) -> Iterator[Array]:
    for codes in _blocks(np.arange(2 ** len(free)), size):
        splits = np.tile(part, (len(codes), 1))
        splits[:, free] = (codes[:, None] >> np.arange(len(free))) & 1
        yield splits


def _local_search(model: Bisection, parts: Array, best: _Best) -> Iterator[Candidate]:
    """From two clusters, move to the best neighbouring split for as long as that gains."""
    value = -np.inf
    for _ in range(_ROUNDS):
        top, part = yield from best.consider(_neighbours(model, parts))
        if top <= value * (1 + _LEAST_GAIN):
            return
        parts, value = np.array([part, ~part]), top


def _neighbours(model: Bisection, parts: Array) -> Iterator[Array]:
    """Cuts across the line of centres; then, once every point is placed, moves of one that may matter."""
    count, size = len(model.points), model.points.size
    squares = scipy.spatial.distance.cdist(model.centres(parts), model.scaled, "sqeuclidean")
    ranks = np.empty(count, int)
    ranks[np.argsort(squares[0] - squares[1])] = np.arange(count)
    fewest, most = model.min_size, count - model.min_size
    steps = 4 ** np.arange(3)  # the best cut is often near an end
    cuts = np.concatenate([np.linspace(fewest, most, 17).round(), fewest + steps, most - steps])
    for block in _blocks(np.unique(np.append(cuts, parts[0].sum()).clip(fewest, most)), size):
        yield ranks < block[:, None]
    if parts.any(0).all():
        own, other = np.where(parts[0], squares, squares[::-1])
        outermost, border = np.argsort(-own)[:12], np.argsort(other - own)[:12]
        for block in _blocks(np.union1d(outermost, border), size):
            yield parts[0] ^ (np.arange(count) == block[:, None])
