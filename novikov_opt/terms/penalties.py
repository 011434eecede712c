"""Penalties on the coefficients a.

A built-in penalty is ½‖Da‖², or a sum of norms of pieces of Da. Its matrix D gives its value, its CVXPY
form and its conjugate, so a new term states only D and a formula.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from novikov_opt.data.dataset import Dataset, column_groups
from novikov_opt.numerics.arrays import EPS, Array, Matrix, as_matrix, column_range, dense, positive
from novikov_opt.numerics.factor import require_semidefinite, root
from novikov_opt.numerics.machine import require_memory
from novikov_opt.terms.graphs import Chain, Neighbours
from novikov_opt.terms.own import Function


class Penalty:
    """A penalty. Penalties add, and take positive multiples: `Ridge() + 100 * Smoothness()`."""

    formula = ""
    note = ""  # what the formula's symbols mean

    @property
    def terms(self) -> tuple[tuple[float, Penalty], ...]:
        """Each term with its weight."""
        return ((1.0, self),)

    def __add__(self, other: Penalty) -> Penalty:
        return PenaltySum(self.terms + other.terms) if isinstance(other, Penalty) else NotImplemented

    def __radd__(self, other: int) -> Penalty:
        return self if other == 0 else NotImplemented  # so that `sum` works

    def __mul__(self, multiple: float) -> Penalty:
        multiple = positive(multiple, "a penalty's multiple", zero=True)
        return PenaltySum(tuple((multiple * weight, term) for weight, term in self.terms if multiple))

    __rmul__ = __mul__
    __array_ufunc__ = None  # so that a NumPy number times a penalty comes here


@dataclass(frozen=True, repr=False)
class PenaltySum(Penalty):
    parts: tuple[tuple[float, Penalty], ...]

    @property
    def terms(self) -> tuple[tuple[float, Penalty], ...]:
        return self.parts

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):  # see `L1`
            return any(term == other for _, term in self.parts)
        return isinstance(other, PenaltySum) and self.parts == other.parts

    def __repr__(self) -> str:
        parts = (f"{term!r}" if weight == 1 else f"{weight:g} * {term!r}" for weight, term in self.parts)
        return " + ".join(parts) or "None"


class SquaredPenalty(Penalty):
    """½‖Da‖²."""

    def operator(self, data: Dataset) -> Matrix:
        """D, or a vector for a diagonal D."""
        raise NotImplementedError


class NormPenalty(Penalty):
    """The sum of the Euclidean norms of pieces of Da."""

    share = "Dᵀs"  # its part of the dual's equality
    dual_norm = "‖s‖∞"
    weighted_dual_rule = "|sᵢ| ≤ {}cᵢ"

    def operator(self, data: Dataset) -> Matrix:
        """D."""
        raise NotImplementedError

    def pieces(self, rows: int) -> Array:
        """The piece, counted from 0, of each row of D. By default each row is its own."""
        return np.arange(rows)

    def piece_weights(self, count: int) -> Array:
        """The weight of each piece."""
        return np.ones(count)


class _Weighted:
    """A penalty with an optional weight for each of its parts. A weight of zero leaves a part free."""

    weights: ArrayLike | None
    weighted = ""  # its formula when it has weights

    def __post_init__(self) -> None:
        if self.weights is not None:
            weights = np.asarray(self.weights)
            if (
                weights.ndim != 1
                or weights.dtype.kind not in "biuf"
                or not np.all((weights >= 0) & (weights < np.inf))
            ):
                raise ValueError(
                    f"the weights of {type(self).__name__} are a list of finite numbers, none negative"
                )
            object.__setattr__(self, "weights", tuple(weights.astype(float).tolist()))
            object.__setattr__(self, "formula", self.weighted)
            object.__setattr__(
                self,
                "note",
                "; ".join(filter(None, [getattr(self, "note", ""), "each c holds its own term's weights"])),
            )

    def piece_weights(self, count: int) -> Array:
        if self.weights is None:
            return np.ones(count)
        if len(weights := np.array(self.weights)) != count:
            raise ValueError(f"{type(self).__name__} has {len(weights)} weights, and needs {count}")
        return weights

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'' if self.weights is None else f'{np.size(self.weights)} weights'})"


@dataclass(frozen=True, repr=False)
class Ridge(_Weighted, SquaredPenalty):
    """½‖a‖², or with `weights` c, one for each feature, ½ Σ cᵢaᵢ².

    Args:
        weights: One for each feature. A weight of zero leaves its coefficient unpenalised.

    Examples:
        >>> model = no.SVM(no.generate.blobs(), penalty=no.Ridge([1, 1e9]))
        >>> bool(abs(no.solve(model).coef[1]) < 1e-6)
        True
    """

    weights: ArrayLike | None = None
    formula, weighted = "½‖a‖²", "½ Σᵢ cᵢaᵢ²"

    def operator(self, data: Dataset) -> Matrix:
        return np.sqrt(self.piece_weights(data.X.shape[1]))


@dataclass(frozen=True)
class Smoothness(SquaredPenalty):
    """½ aᵀBa, half the sum of the squared first or second differences between neighbours.

    Args:
        graph: Which features are neighbours.
        order: 1 for first differences, and 2 for second ones.

    Examples:
        >>> no.Smoothness().matrix(no.generate.blobs(10, 3)).toarray().tolist()
        [[1.0, -1.0, 0.0], [-1.0, 2.0, -1.0], [0.0, -1.0, 1.0]]
    """

    graph: Neighbours = Chain()
    order: int = 1
    formula = "½ aᵀBa"

    def __post_init__(self) -> None:
        if self.order not in (1, 2):
            raise ValueError(f"the order of the differences is 1 or 2, not {self.order!r}")
        kind = "first" if self.order == 1 else "second"
        object.__setattr__(
            self, "note", f"aᵀBa sums the squared {kind} differences on {neighbours(self.graph)}"
        )

    def operator(self, data: Dataset) -> Matrix:
        if self.order == 1:
            return self.graph.differences(data.X.shape[1], data.positions, 0.5)
        return self.graph.second_differences(data.X.shape[1], data.positions)

    def matrix(self, data: Dataset) -> Matrix:
        """B."""
        D = self.operator(data)
        return D.T @ D


@dataclass(frozen=True, eq=False, repr=False)
class Quadratic(SquaredPenalty):
    """½ aᵀMa, for any positive semidefinite `matrix` M. A vector stands for a diagonal.

    Args:
        matrix: M, or its diagonal.

    Examples:
        >>> pair = no.Dataset([[0.0], [1.0]], [0, 1])
        >>> round(no.solve(no.SVM(pair, C=100, penalty=no.Quadratic([[3.0]]))).objective, 4)  # ½·3·2²
        6.0
    """

    matrix: Matrix
    formula = "½ aᵀMa"
    note = "M is the given matrix"

    def operator(self, data: Dataset) -> Matrix:
        return np.sqrt(M) if (M := self.checked(data)).ndim == 1 else root(M)

    def checked(self, data: Dataset) -> Array:
        """M, dense and symmetric, or its diagonal if that is what was given."""
        size, shape = data.X.shape[1], np.shape(self.matrix)
        if shape not in ((size,), (size, size)):
            raise ValueError(f"the quadratic penalty's matrix has shape {shape}, for {size} features")
        if len(shape) == 1:
            diagonal = np.asarray(self.matrix, float)
            if not np.all((diagonal >= 0) & (diagonal < np.inf)):
                raise ValueError("the quadratic penalty's diagonal must be finite and not negative")
            return diagonal
        require_memory(5 * size**2, "factoring the quadratic penalty's matrix")
        M = dense(as_matrix(self.matrix))
        column_range(M, "the quadratic penalty's matrix")
        # A matrix that was built in float32 is no more exact than that.
        precision = np.finfo(np.float32).eps if getattr(self.matrix, "dtype", None) == np.float32 else EPS
        require_semidefinite(M, "the quadratic penalty's matrix", 64 * float(precision))
        return (M + M.T) / 2

    def __repr__(self) -> str:
        return f"Quadratic(shape {np.shape(self.matrix)})"


@dataclass(frozen=True, repr=False)
class L1(_Weighted, NormPenalty):
    """‖a‖₁, or with `weights` c, one for each feature, Σ cᵢ|aᵢ|.

    Args:
        weights: One for each feature. A weight of zero leaves its coefficient unpenalised.

    Examples:
        >>> model = no.SVM(no.generate.blobs(100, 20), C=0.05, penalty=no.L1())
        >>> bool((no.solve(model).coef == 0).any())
        True
    """

    weights: ArrayLike | None = None
    formula, weighted = "‖a‖₁", "Σᵢ cᵢ|aᵢ|"
    share = "s"

    def operator(self, data: Dataset) -> Matrix:
        return sparse.eye_array(data.X.shape[1], format="csr")

    def __eq__(self, other: object) -> bool:
        # `SelectFromModel` keeps every nonzero feature only of an estimator whose penalty equals "l1".
        if isinstance(other, str):
            return other == "l1"
        return isinstance(other, L1) and type(other) is type(self) and self.weights == other.weights


@dataclass(frozen=True)
class TotalVariation(NormPenalty):
    """Σ |aᵢ − aₖ| over neighbours.

    Args:
        graph: Which features are neighbours.

    Examples:
        >>> model = no.SVM(no.generate.blobs(100, 5), penalty=no.Ridge() + 1000 * no.TotalVariation())
        >>> bool(np.ptp(no.solve(model).coef) < 1e-6)  # so large a weight makes them all equal
        True
    """

    graph: Neighbours = Chain()
    formula = "‖Da‖₁"

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "note", f"Da lists the differences between neighbours on {neighbours(self.graph)}"
        )

    def operator(self, data: Dataset) -> Matrix:
        return self.graph.differences(data.X.shape[1], data.positions)


@dataclass(frozen=True, eq=False)
class GroupLasso(_Weighted, NormPenalty):
    """Σ cₖ‖aₖ‖ over `groups`, each a list of column numbers or names, with `weights` c. Groups may overlap.

    Args:
        groups: Lists of column numbers or names.
        weights: One for each group.

    Examples:
        >>> penalty = no.GroupLasso([[0, 1], [2, 3]], weights=[1, 1000])
        >>> no.solve(no.SVM(no.generate.blobs(100, 4), penalty=penalty)).coef[2:].any().item()
        False
    """

    groups: Sequence[Sequence[int | str]]
    weights: ArrayLike | None = None
    formula, weighted = "Σₖ ‖Gₖa‖", "Σₖ cₖ‖Gₖa‖"
    note = "Gₖ picks the coefficients of group k"
    share = "Σₖ Gₖᵀsₖ"
    dual_norm = "maxₖ ‖sₖ‖"
    weighted_dual_rule = "‖sₖ‖ ≤ {}cₖ"

    def operator(self, data: Dataset) -> Matrix:
        columns = np.concatenate(column_groups(self.groups, data))
        return sparse.eye_array(data.X.shape[1], format="csr")[columns]

    def pieces(self, rows: int) -> Array:
        return np.repeat(np.arange(len(self.groups)), [len(group) for group in self.groups])


@dataclass(frozen=True)
class CustomPenalty(Penalty):
    """Your own penalty: `function` maps the CVXPY vector a to a convex scalar.

    Args:
        function: From the CVXPY vector a to a convex scalar.
        name: What the printed model calls it.

    Examples:
        >>> import cvxpy as cp
        >>> print(no.solve(no.SVM(no.generate.blobs(), penalty=no.CustomPenalty(cp.norm_inf))).status)
        optimal
    """

    function: Function
    name: str = ""
    formula = "h(a)"

    def __post_init__(self) -> None:
        name = self.name or getattr(self.function, "__name__", "function")
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "note", f"h is the penalty {name!r}")


def neighbours(graph: object) -> Neighbours:
    if not isinstance(graph, Neighbours):
        raise TypeError(f"the graph must be a Chain(), a Grid(...) or a Graph(pairs), not {graph!r}")
    return graph
