"""An unknown function, for use in a CVXPY problem."""

from functools import cached_property
from uuid import uuid4

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom

from novikov_opt.composite.spaces import KernelSpace
from novikov_opt.data.dataset import Dataset
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.kernels.standard import Linear, as_kernel
from novikov_opt.numerics.arrays import Array, Matrix


class Function:
    """An unknown function f(x) + b: linear, or in a kernel's space.

    Its parts are CVXPY expressions. The tuned solvers never form the whole kernel matrix for it past their cache,
    and CVXPY's own solvers get a factor of that matrix.

    Args:
        X: The rows at which it is scored, or a `Dataset`.
        kernel: A kernel, or a function of two matrices. Without one, f(x) = a·x.
        intercept: Whether there is a b.
        name: What the printed model calls it.

    Attributes:
        scores: f(xⱼ) + b for each row.
        squared_norm: ‖f‖², which is ‖a‖² for a linear function.
        intercept: The variable b, or the constant 0.
        coef: The variable a of a linear function, and otherwise None.

    Examples:
        >>> import cvxpy as cp
        >>> data = no.generate.rings(60)
        >>> f = no.Function(data.X, kernel=no.RBF())
        >>> loss = cp.sum(cp.pos(1 - cp.multiply(data.signs, f.scores)))
        >>> solution = no.solve(cp.Problem(cp.Minimize(f.squared_norm / 2 + loss)))
        >>> solution.decision(f).decision_function(data.X[:3]).shape
        (3,)
    """

    def __init__(
        self, X: Matrix | Dataset, kernel: Kernel | None = None, *, intercept: bool = True, name: str = "f"
    ) -> None:
        self.data, self.name, self.key = X if isinstance(X, Dataset) else Dataset(X), name, uuid4().hex
        self.kernel = None if kernel in (None, Linear()) else as_kernel(kernel).fitted(self.data)
        self.intercept = (
            cp.Variable(name="b" if name == "f" else f"b{name}") if intercept else cp.Constant(0.0)
        )
        self.found: tuple[Array, Array] | None = None  # β and Kβ, once a tuned solver has found them
        if self.kernel is None:
            self.coef = cp.Variable(self.data.X.shape[1], name="a" if name == "f" else name)
            self.bare, self.squared_norm = self.data.X @ self.coef, cp.sum_squares(self.coef)
        else:
            self.coef, self.coordinates = None, cp.Variable(len(self.data), name=name)
            self.bare = Scores(self.coordinates, self)
            self.squared_norm = SquaredNorm(cp.sum_squares(self.coordinates), self)
        (self.coordinates if self.kernel else self.coef).function = self  # so that a reader finds it
        self.scores = self.bare + self.intercept if intercept else self.bare

    @cached_property
    def space(self) -> KernelSpace:
        assert self.kernel is not None
        return KernelSpace(self.data, self.kernel)

    @property
    def factor(self) -> Array:
        """A square L with LLᵀ = K. The scores are L times the coordinates."""
        return np.pad(self.space.rows, ((0, 0), (0, len(self.data) - self.space.rows.shape[1])))

    def expansion(self, coordinates: Array | None = None) -> Array:
        """The β of f = Σⱼ βⱼK(·, xⱼ) for these coordinates, or as the last solve left it."""
        coordinates = self.coordinates.value if coordinates is None else coordinates
        if coordinates is None and self.found:
            return self.found[0]
        return self.space.expansion_of(np.asarray(coordinates)[: self.space.rows.shape[1]])

    def __repr__(self) -> str:
        return f"Function({self.name!r}, {len(self.data)} rows, {self.kernel or 'linear'})"


class _OfFunction(AffAtom):
    """An atom whose value comes from the function's expansion, unless CVXPY has given it coordinates.

    CVXPY copies each atom on the way to a solver, and the copy is written in its own atoms.
    """

    def __init__(self, argument: cp.Expression, function: Function) -> None:
        self.function = function
        super().__init__(argument)

    def is_decr(self, index: int) -> bool:
        return False

    def shape_from_args(self) -> tuple[int, ...]:
        return tuple(self.args[0].shape)

    def _value_impl(self) -> Array | None:
        if self.variables()[0].value is not None or self.function.found is None:
            return super()._value_impl()
        beta, scores = self.function.found
        return scores if self.shape else beta @ scores


class Scores(_OfFunction):
    """f at the rows."""

    def name(self) -> str:
        return f"{self.function.name}(X)"

    def numeric(self, values: list[Array]) -> Array:
        return self.function.factor @ values[0]

    def is_incr(self, index: int) -> bool:
        return False

    def copy(self, args: list[cp.Expression] | None = None, id_objects: object = None) -> cp.Expression:
        return self.function.factor @ (args or self.args)[0]


class SquaredNorm(_OfFunction):
    """‖f‖², which is the sum of the squares of its coordinates."""

    def name(self) -> str:
        return f"‖{self.function.name}‖²"

    def numeric(self, values: list[Array]) -> Array:
        return values[0]

    def is_incr(self, index: int) -> bool:
        return True

    def copy(self, args: list[cp.Expression] | None = None, id_objects: object = None) -> cp.Expression:
        return (args or self.args)[0]
