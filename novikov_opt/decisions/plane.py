"""A linear decision."""

from dataclasses import dataclass

from novikov_opt.decisions.base import Decision
from novikov_opt.numerics.arrays import Array, Matrix, checked_matrix


@dataclass(frozen=True, eq=False)
class Plane(Decision):
    """f(x) = coef·x + intercept. Several planes at once have a column of `coef` and an intercept each."""

    coef: Array
    intercept: float | Array
    classes: Array

    def decision_function(self, X: Matrix) -> Array:
        return checked_matrix(X, len(self.coef)) @ self.coef + self.intercept
