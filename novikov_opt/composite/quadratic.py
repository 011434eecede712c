"""The quadratic part of an objective, ½ aᵀQa with Q = diag(diagonal) + RᵀR."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from novikov_opt.numerics.arrays import Array, Matrix, dense
from novikov_opt.numerics.factor import Solve, factor, null_space

_DENSE = 400  # coefficients that are few enough for dense algebra to be the quicker


@dataclass(eq=False)
class QuadraticForm:
    diagonal: Array
    R: Matrix = None

    def __getstate__(self) -> dict[str, object]:
        return {"diagonal": self.diagonal, "R": self.R}  # a factor does not pickle

    @cached_property
    def matrix(self) -> Matrix:
        """Q: dense, sparse, or a vector if it is diagonal."""
        if self.R is None:
            return self.diagonal
        Q = self._transposed @ self.R
        if len(self.diagonal) > _DENSE and sparse.issparse(Q):
            return Q + sparse.diags_array(self.diagonal)
        Q = dense(Q)
        Q.flat[:: len(Q) + 1] += self.diagonal
        return Q

    @cached_property
    def entries(self) -> tuple[Array, Array]:
        """The flat places and the values of a matrix Q's entries that are not zero."""
        Q = dense(self.matrix).ravel()
        return (places := (Q != 0).nonzero()[0]), Q[places]

    @cached_property
    def _transposed(self) -> Matrix:
        return self.R.T

    @cached_property
    def has_ridge(self) -> bool:
        """Whether the diagonal alone holds every coefficient."""
        return bool(self.diagonal.all())

    @cached_property
    def definite(self) -> bool:
        return self.has_ridge or (self.R is not None and not null_space(self.matrix).size)

    @cached_property
    def solve(self) -> Solve:
        """r ↦ Q⁻¹r, for a definite Q."""
        return factor(self.matrix)

    def value(self, a: Array) -> float:
        """½ aᵀQa, from R so that no digits cancel."""
        rough = 0.0 if self.R is None else np.square(self.R @ a).sum()
        return float((self.diagonal * a) @ a + rough) / 2

    def times(self, a: Array) -> Array:
        """Qa."""
        return self.diagonal * a if self.R is None else self.diagonal * a + self._transposed @ (self.R @ a)
