"""A linear decision."""

from dataclasses import dataclass
from typing import Any

from novikov_opt.data.arrays import Array, checked_matrix
from novikov_opt.decisions.base import Decision


@dataclass(frozen=True, eq=False)
class Plane(Decision):
    """f(x) = coef·x + intercept."""

    coef: Array
    intercept: float
    classes: Array

    def decision_function(self, X: Any) -> Array:
        return checked_matrix(X, len(self.coef)) @ self.coef + self.intercept
