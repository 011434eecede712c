"""The ordered prior's coupling. In u = ln r, its best relevances solve a strictly convex problem:

minimise Σ cᵢ·exp(−uᵢ) + 2γ Σ (cosh(uᵢ − uₖ) − 1)   subject to Σ uᵢ = 0
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from novikov_opt.numerics.arrays import EPS, Array
from novikov_opt.numerics.machine import require_memory


class Coupling:
    """The edges of a graph on `size` features."""

    def __init__(self, size: int, pairs: Array, weights: Array) -> None:
        distinct = pairs[:, 0] != pairs[:, 1]
        self.size, (self.tails, self.heads), self.weights = size, pairs[distinct].T, weights[distinct]

    def adjacency(self) -> sparse.csr_array:
        return sparse.csr_array((self.weights, (self.tails, self.heads)), shape=(self.size, self.size))

    def roughness(self, u: Array) -> float:
        """Σ (rᵢ − rₖ)²/(rᵢrₖ), in a form in which nothing cancels."""
        return float(4 * self.weights @ np.sinh((u[self.heads] - u[self.tails]) / 2) ** 2)

    def gradient(self, u: Array) -> Array:
        """Of the roughness: Σₖ (rᵢ/rₖ − rₖ/rᵢ) for each i."""
        flow = 2 * self.weights * np.sinh(u[self.heads] - u[self.tails])
        return self.gathered(flow, -flow)

    def gathered(self, at_heads: Array, at_tails: Array) -> Array:
        """For each feature, the sum over its edges."""
        return np.bincount(self.heads, at_heads, self.size) + np.bincount(self.tails, at_tails, self.size)

    @cached_property
    def _band(self) -> tuple[Array, Array, int]:
        """An order of the features that keeps neighbours close, and each edge's place in the banded Hessian."""
        order = np.arange(self.size)
        if np.abs(self.heads - self.tails).max() > 1:
            from scipy.sparse.csgraph import reverse_cuthill_mckee

            order = reverse_cuthill_mckee(self.adjacency())
        heads, tails = np.argsort(order)[[self.heads, self.tails]]
        width = int(np.abs(heads - tails).max()) + 1
        require_memory(2 * width * self.size, "the ordered prior's Hessian on this graph")
        return order, np.abs(heads - tails) * self.size + np.minimum(heads, tails), width

    def newton(self, c: Array, gamma: float, u: Array) -> Iterator[Array]:
        """Newton's iterates. On a chain the Hessian is tridiagonal, and a step costs O(n)."""
        order, places, width = self._band
        c, gamma = c / c.max(), gamma / c.max()

        def value(u: Array) -> float:
            with np.errstate(over="ignore"):
                return float(c @ np.exp(-u)) + gamma * self.roughness(u)

        logs = np.log(c)
        u = min(u - u.mean(), logs - logs.mean(), 0 * u, key=value)
        for _ in range(1000):
            pull, bend = c * np.exp(-u), 2 * gamma * self.weights * np.cosh(u[self.heads] - u[self.tails])
            H = -np.bincount(places, bend, width * self.size).reshape(width, -1)
            H[0] = (pull + (1 + 8 * EPS) * self.gathered(bend, bend))[order]
            descent = pull - pull.mean() - gamma * self.gradient(u)
            sides = np.column_stack([descent[order], np.ones(self.size)])
            free, shift = linalg.solveh_banded(H, sides, lower=True, check_finite=False).T
            step = np.empty(self.size)
            step[order] = free - shift * (free.sum() / shift.sum())
            longest, length = np.abs(step).max(), 1.0
            if longest > 0.1:  # nearer than that, the quadratic model is safe and differences are rounding
                length, before = min(1.0, 10 / longest), value(u)
                while length * longest > 0.1 and value(u + length * step) > before - 1e-4 * length * (
                    descent @ step
                ):
                    length /= 2
            u = u + length * (step - step.mean())
            yield u
            if longest < 1e-7:
                return
