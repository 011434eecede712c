"""The nearest facet of a hull that holds the origin: 1/γ* = max ‖z‖ over vⱼ·z ≥ −1.

Each search yields a direction or None, and a proved lower bound on γ*. The work is done on whitened points
W = VT, so that z = Ty, with T = axes / spread.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.rounding import roundoff

if TYPE_CHECKING:
    from highspy import Highs

Finding = tuple[Array | None, float]

_MOST_FACETS = 1_500_000


@dataclass
class Polytope:
    V: Array
    remaining: Callable[[], float]  # seconds
    residual: float = 0.0

    def null_direction(self) -> Array | None:
        """A direction along which every point is zero, if the hull is flat. Otherwise whiten the points."""
        count, size = self.V.shape
        scale = np.abs(self.V).max(0)
        if not scale.all():
            return np.eye(1, size, int(scale.argmin()))[0]
        if count < size:  # what a random vector has outside the points' span
            basis = np.linalg.qr((self.V / scale).T)[0]
            trial = np.random.default_rng(0).normal(size=size)
            return (trial - basis @ (trial @ basis)) / scale
        R = np.linalg.qr(self.V / scale, mode="r")
        _, spread, axes = np.linalg.svd(R)
        if spread[-1] <= 1e-13 * spread[0]:
            return axes[-1] / scale
        # Whitening after scaling keeps the digits of small columns. Turning it makes T's columns orthogonal.
        T = axes.T / spread / scale[:, None] * np.sqrt(count)
        self.T = T @ np.linalg.svd(T)[2].T
        self.W = self.V @ self.T
        self._lp = _highs(self.W)
        # The rounding of W amounts to moving each point this far at most, and γ* moves no further than they do.
        moved = (np.abs(self.V) @ np.abs(self.T)) @ np.abs(np.linalg.inv(self.T))
        self.blur = 2 * roundoff(size) * float(np.linalg.norm(moved, axis=1).max())
        return None

    def gamma(self, y: Array) -> float:
        return float(-(self.W @ y).min() / np.linalg.norm(self.T @ y))

    def farthest(self, c: Array) -> tuple[Array | None, float]:
        """The y that maximises c·y over Wy ≥ −1 and that maximum, or a ray and ∞; None if time ran out.

        It is solved as its dual, min Σp over Wᵀp = −c, whose basis is small and serves again for the next c.
        Any p ≥ 0 has c·y ≤ Σp + ‖Wᵀp + c‖₁·‖y‖∞, and `residual` keeps the largest such norm for a unit c.
        """
        from highspy import HighsModelStatus

        length, lp = np.linalg.norm(c), self._lp
        lp.changeRowsBounds(len(c), np.arange(len(c)), -c / length, -c / length)
        # The LP solver's clock never resets.
        lp.setOptionValue("time_limit", lp.getRunTime() + max(self.remaining(), 1e-3))
        lp.run()
        if lp.getModelStatus() == HighsModelStatus.kOptimal:
            p = np.maximum(lp.getSolution().col_value, 0)
            rounding = roundoff(len(p)) * (p @ np.abs(self.W)).sum()
            self.residual = max(self.residual, np.abs(p @ self.W + c / length).sum() + rounding)
            return -np.array(lp.getSolution().row_dual), length * p.sum()
        if lp.getModelStatus() == HighsModelStatus.kInfeasible:
            ray = np.array(lp.getDualRay()[2])
            return ray * np.sign(ray @ c), np.inf
        return None, np.inf

    def climb(self, c: Array) -> Array | None:
        """From the vertex farthest along c, step to the one farthest along itself until that is the same."""
        best, least = None, np.inf
        while self.remaining() > 0:
            y, reach = self.farthest(c)
            if y is None or not y.any() or not (gamma := self.gamma(y)) < (1 - 1e-9) * least:
                break
            best, least, c = y, gamma, self.T.T @ (self.T @ y)
            if reach == np.inf:
                break
        return best

    def first_look(self) -> Iterator[Finding]:
        """A ray, if there is one, has the mean point on its positive side. The shortest axis is likeliest else."""
        longest = np.eye(len(self.T))[0]
        for c in (self.W.mean(0), longest, -longest):
            if c.any() and (y := self.climb(c)) is not None:
                yield self.T @ y, 0.0

    def box(self) -> Iterator[Finding]:
        """The polytope's extent along each axis bounds ‖z‖. The most promising vertices are then climbed from."""
        extents, vertices = np.zeros(len(self.T)), []
        for i, axis in enumerate(np.eye(len(self.T))):
            for c in (axis, -axis):
                y, reach = self.farthest(c)
                if y is None:
                    return
                extents[i] = max(extents[i], reach)
                vertices.append(y)
                yield self.T @ y, 0.0
        bound = 0.0
        if self.residual < 0.5 and np.isfinite(extents).all():
            extents += self.residual * extents.max() / (1 - self.residual)
            # T's columns are orthogonal but for rounding, which the norm of its normalised columns allows for.
            lengths = np.linalg.norm(self.T, axis=0)
            reach = float(np.linalg.norm(self.T / lengths, 2) * np.linalg.norm(extents * lengths))
            bound = max(0.0, float((1 - 1e-10) / reach) - self.blur)
        yield None, bound
        for y in sorted(vertices, key=self.gamma)[:30]:
            if (top := self.climb(self.T.T @ (self.T @ y))) is not None:
                yield self.T @ top, bound

    def expand(self, tol: float) -> Iterator[Finding]:
        """Grow an inner hull past its nearest facets until the nearest is a facet of the whole."""
        from scipy.spatial import ConvexHull, QhullError

        W, size = self.W, len(self.T)
        probes = np.vstack(
            [np.eye(size), -np.eye(size), np.random.default_rng(0).normal(size=(4 * size, size))]
        )
        chosen, least = np.unique((W @ probes.T).argmax(0)), np.inf
        chosen = np.union1d(chosen, np.arange(min(len(W), size + 2)))
        while self.remaining() > 0:
            try:  # joggling only picks the facets: their distances are taken from the points as they are
                hull = ConvexHull(W[chosen], qhull_options="QJ")
            except QhullError:
                return
            normals, corners = hull.equations[:, :-1], W[chosen]
            heights = np.min([np.einsum("ij,ij->i", corners[k], normals) for k in hull.simplices.T], axis=0)
            lengths = np.linalg.norm(normals @ self.T.T, axis=1)
            distances = heights / lengths
            nearest = np.argsort(distances)[: max(50, min(2000, int(2e7 / len(W))))]
            reaches = normals[nearest] @ W.T
            gammas = reaches.max(1) / lengths[nearest]
            y = None
            if gammas.min() < least:
                y = -normals[nearest[gammas.argmin()]]
                top = self.climb(self.T.T @ (self.T @ y))
                y = y if top is None else min(y, top, key=self.gamma)
                least = self.gamma(y)
            yield None if y is None else self.T @ y, (1 - 1e-10) * float(distances.min()) - self.blur
            beyond = reaches.argmax(1)[distances[nearest] < (1 - tol / 2) * least]
            fresh = [j for j in dict.fromkeys(beyond.tolist()) if j not in chosen][
                : max(20, len(chosen) // 2)
            ]
            if not fresh or len(normals) > _MOST_FACETS / 3:
                return
            chosen = np.union1d(chosen, fresh)


def _highs(W: Array) -> Highs:
    from highspy import Highs

    lp, (count, size), A = Highs(), W.shape, sparse.csr_array(W)
    options = {"output_flag": False, "presolve": "off", "solver": "simplex", "small_matrix_value": 1e-12}
    for name, value in (
        options | dict.fromkeys(["primal_feasibility_tolerance", "dual_feasibility_tolerance"], 1e-10)
    ).items():
        lp.setOptionValue(name, value)
    lp.addRows(size, np.zeros(size), np.zeros(size), 0, np.zeros(size, int), np.empty(0, int), np.empty(0))
    lp.addCols(
        count,
        np.ones(count),
        np.zeros(count),
        np.full(count, np.inf),
        A.nnz,
        A.indptr[:-1],
        A.indices,
        A.data,
    )
    return lp
