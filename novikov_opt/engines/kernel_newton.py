"""Newton's step in a kernel's space. It needs only products with the kernel matrix, and a small part of it.

The terms see u = (Kβ, free). With M as their rows on u, each times the root of its curvature, and T = diag(K, c),
a step along the descent r is r − Mᵀy, where (I + MTMᵀ)y = MTr. The free variables move as if c were a kernel's value.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from novikov_opt.composite.spaces import KernelSpace
from novikov_opt.engines.curvature import Effort, Piece
from novikov_opt.engines.operators import BLOCKED, DENSE_PRODUCT
from novikov_opt.engines.search import conjugate_gradients
from novikov_opt.kernels.blocks import matrix_of, product_with, symmetric_product
from novikov_opt.numerics.arrays import Array, Matrix, dense, stacked
from novikov_opt.numerics.factor import LARGEST, factor

_ACCURACY = 0.1  # of a step
_FEW_PRODUCTS, _MOST_PRODUCTS = 20, 1000
_FREEDOM = 30.0  # c, as a multiple of what the kernel and the rows' curvature amount to
_CALL = 1e5  # the work that Python adds to a product
_MOST_GATHERED = 0.7  # of the rows: for more, K is used whole


class KernelSteps:
    """K is held if it fits in half of `cache` bytes. The rest is for its part among a step's rows."""

    def __init__(self, space: KernelSpace, cache: float) -> None:
        self.space, self.size, self.cache, self.effort = space, space.size, cache, Effort()
        self.K = matrix_of(space.double, np.arange(self.size)) if 16 * self.size**2 <= cache else None

    def _times(self, v: Array) -> Array:
        if self.K is not None:
            return self.K @ v
        used = np.flatnonzero(v)
        if len(used) > _MOST_GATHERED * self.size:
            return symmetric_product(self.space.double, np.arange(self.size), v)
        return product_with(self.space.double, np.arange(self.size), used, v[used])

    def values(self, z: Array) -> Array:
        return np.append(
            self._times(z[: self.size]) if z[: self.size].any() else z[: self.size], z[self.size :]
        )

    def _among(self, used: Array) -> Array | None:
        if self.K is not None:
            return self.K if len(used) == self.size else self.K.take(used, 0).take(used, 1)
        return matrix_of(self.space.double, used) if 24 * len(used) ** 2 <= self.cache else None

    def direction(
        self, diagonal: Array, pieces: Sequence[Piece], descent: Array, is_rough: bool
    ) -> tuple[Array, Array]:
        """The step in z = (β, free), and what it adds to u."""
        size, rows = self.size, [np.flatnonzero(piece.weights) for piece in pieces]
        M = stacked(
            [
                sparse.csr_array(A.block(own, np.sqrt(weights[own])))
                for (A, weights, _), own in zip(pieces, rows, strict=True)
            ]
        )
        E = dense(M[:, size:])
        bend = np.square(E).sum(0) + diagonal[size:]
        reach = np.minimum(_FREEDOM * (float(self.space.diagonal.mean()) + 1 / bend), 1 / diagonal[size:])
        along = np.append(self._times(descent[:size]), reach * descent[size:])
        if not M.shape[0]:
            return np.append(descent[:size], along[size:]), along
        used = np.unique(M.indices[M.indices < size])
        used = used if len(used) <= _MOST_GATHERED * size else np.arange(size)
        pull = self._solve(M[:, used], E * np.sqrt(reach), used, M @ along, float(descent @ along)) @ M
        along -= np.append(self._times(pull[:size]), reach * pull[size:])
        return np.append((descent - pull)[:size], along[size:]), along

    def _solve(self, A: Matrix, E: Array, used: Array, rhs: Array, total: float) -> Array:
        """y, by conjugate gradients for as long as they cost less than a factor."""
        K, count, transposed = self._among(used), len(rhs), A.T
        among: Callable[[Array], Array] = (
            (lambda v: symmetric_product(self.space.double, used, v)) if K is None else K.dot
        )
        work = BLOCKED * count**3 / 6 + 4 * count**2 + 2 * A.nnz * (count + len(used))
        budget = np.inf if K is None or count > LARGEST else work / (DENSE_PRODUCT * len(used) ** 2 + _CALL)
        if budget > max(_FEW_PRODUCTS, self.effort.products):
            limit = int(min(budget, _MOST_PRODUCTS))
            y, products = conjugate_gradients(
                lambda y: y + A @ among(transposed @ y) + E @ (y @ E), rhs, np.copy, _ACCURACY, limit, total
            )
            self.effort.products = products if products < limit else 4 * limit
            if products < limit or budget == np.inf:
                return y
        self.effort.products *= 0.9
        S = A @ (A @ K).T + E @ E.T
        S.flat[:: count + 1] += 1
        return factor(S)(rhs)
