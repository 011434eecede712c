"""Kernels. Each states how to compute a block of its matrix, and everything else follows from that."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from math import comb

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from novikov_opt.data.dataset import Dataset
from novikov_opt.data.spelling import spelt
from novikov_opt.kernels.algebra import WHOLE_SPECTRUM, Basis, Bounded, Kernel
from novikov_opt.kernels.blocks import Blocks, tiles
from novikov_opt.kernels.products import Radial, inner_products, power_of_two, radial
from novikov_opt.numerics.arrays import (
    Array,
    Index,
    Matrix,
    dense,
    longest_row,
    positive,
    shifted,
    squared_norms,
    stored,
    with_short_indices,
)
from novikov_opt.numerics.factor import require_symmetric, rounding_of
from novikov_opt.numerics.machine import require_memory
from novikov_opt.numerics.rounding import roundoff

type Width = float | str


def _width(value: Width, data: Dataset, name: str, power: float = 1.0) -> float:
    """A number as it is; 1/n for "auto"; for "scale", 1/(n·var Xᵖᵒʷᵉʳ) with the rows weighted."""
    X, size, share = data.X, data.X.shape[1], data.weights / data.weights.sum()
    if not isinstance(value, str):
        return positive(value, name)
    if value == "auto":
        return 1 / size
    if value != "scale":
        raise ValueError(f"{name} must be a positive number, 'scale' or 'auto', not {value!r}")
    # Without BLAS, whose threads would linger.
    sums = X.sum(1) if sparse.issparse(X) else np.einsum("ij->i", X)
    mean, square = (share * sums).sum() / size, (share * squared_norms(X)).sum() / size
    variance = square - mean**2
    if variance < 1e-3 * square:  # the difference has lost digits
        variance = share @ squared_norms(dense(X) - mean) / size
    return float(1 / (size * variance**power)) if variance > 1e-28 * square else 1.0


def _shown(value: Width) -> str:
    return "γ" if isinstance(value, str) else f"{value:.4g}"


@dataclass(frozen=True)
class Linear(Kernel):
    """x·y.

    Examples:
        >>> no.Linear()([[1.0, 2.0]], [[3.0, 4.0]]).tolist()
        [[11.0]]
    """

    is_semidefinite = is_symmetric = True

    def blocks(self, A: Matrix, B: Matrix, dtype: DTypeLike = float) -> Blocks:
        return inner_products(A, B, dtype)

    def bounded(self, X: Matrix, precise: bool = False) -> Bounded:
        return Bounded(self.blocks(X, X), roundoff(longest_row(X)) * self.diagonal(X))

    def diagonal(self, X: Matrix) -> Array:
        return squared_norms(X)

    def basis(self, X: Matrix) -> Basis:
        return Basis(X, np.ones(X.shape[1]), np.zeros(X.shape[1]))

    def __str__(self) -> str:
        return "x·y"


@dataclass(frozen=True)
class Polynomial(Kernel):
    """(gamma·x·y + coef0)^degree.

    Args:
        degree: A whole number.
        gamma: A number, "scale" or "auto", as for `RBF`.
        coef0: A number, at least 0.

    Examples:
        >>> no.Polynomial(2, gamma=1, coef0=1)([[1.0]], [[2.0]]).tolist()
        [[9.0]]
    """

    degree: int = 3
    gamma: Width = "scale"
    coef0: float = 1.0
    is_semidefinite = is_symmetric = True

    def fitted(self, data: Dataset) -> Kernel:
        if positive(self.degree, "the polynomial kernel's degree", zero=True) % 1:
            raise ValueError(f"the polynomial kernel's degree must be a whole number, not {self.degree}")
        coef0 = positive(self.coef0, "for the polynomial kernel to be semidefinite, coef0", zero=True)
        gamma = _width(self.gamma, data, "gamma")
        if self.degree * np.log10(gamma * data.reach @ data.reach + coef0 + 1) > 150:
            raise ValueError(f"the kernel {self} overflows on this data; scale the data or lower gamma")
        return Kernel.fitted(replace(self, degree=int(self.degree), gamma=gamma, coef0=coef0), data)

    def suited(self, data: Dataset, intercept: bool) -> Kernel:
        centre = data.far_centre()
        far = np.linalg.norm(centre) > 4 * np.linalg.norm(data.high - data.low)
        return CentredPolynomial(self, centre) if intercept and far else self

    def blocks(self, A: Matrix, B: Matrix, dtype: DTypeLike = float) -> Blocks:
        products = inner_products(A, B, dtype)

        def block(i: Index, j: Index) -> Array:
            base = float(self.gamma) * products(i, j) + self.coef0
            power = np.ones_like(base)
            for _ in range(self.degree):  # far faster than pow
                power *= base
            return power

        return block

    def bounded(self, X: Matrix, precise: bool = False) -> Bounded:
        return Bounded(self.blocks(X, X), roundoff(self.degree * (longest_row(X) + 3)) * self.diagonal(X))

    def diagonal(self, X: Matrix) -> Array:
        return (float(self.gamma) * squared_norms(X) + self.coef0) ** self.degree

    def basis(self, X: Matrix) -> Basis:
        from scipy.special import gammaln
        from sklearn.preprocessing import PolynomialFeatures

        count = comb(X.shape[1] + self.degree, self.degree)
        require_memory(float(count) * (X.shape[0] + X.shape[1]), f"listing {count} monomials")
        monomials, X = PolynomialFeatures(self.degree), dense(X)
        values, degrees = monomials.fit_transform(X), monomials.powers_.sum(1)
        rest = self.degree - degrees
        ways = gammaln(self.degree + 1) - gammaln(rest + 1) - gammaln(monomials.powers_ + 1).sum(1)
        scale = np.sqrt(np.exp(ways).round() * self.coef0**rest * float(self.gamma) ** degrees)
        # A product is exact if its factors' significant bits fit in one float.
        exact = (degrees < 2) | (monomials.powers_ @ _significant_bits(X) <= 53)
        return Basis(values, scale, np.where(exact, 0.0, roundoff(self.degree)))

    def __str__(self) -> str:
        return spelt(f"({_shown(self.gamma)} x·y + {self.coef0:g})^{self.degree}")


def _significant_bits(X: Array) -> Array:
    """For each column, the most bits between the first and the last 1 of a value."""
    whole = np.ldexp(np.abs(np.frexp(X)[0]), 53).astype(np.int64)
    return np.where(whole, 54 - np.frexp(whole & -whole)[1], 0).max(0)


@dataclass(frozen=True, eq=False)
class CentredPolynomial(Kernel):
    """K(x, y) − K(x, m) − K(m, y) + K(m, m): a polynomial kernel with its space's origin at the `centre` m.

    Far from zero the values of K agree in most of their digits, so these differences are formed directly.
    """

    kernel: Polynomial
    centre: Array
    is_semidefinite = is_symmetric = True

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, CentredPolynomial):
            return False
        return self.kernel == other.kernel and np.array_equal(self.centre, other.centre)

    def __hash__(self) -> int:
        return hash(self.kernel)

    def suited(self, data: Dataset, intercept: bool) -> Kernel:
        return self if intercept else self.kernel

    def blocks(self, A: Matrix, B: Matrix, dtype: DTypeLike = float) -> Blocks:
        return self._of_offsets(shifted(A, self.centre), shifted(B, self.centre), self.centre)

    def bounded(self, X: Matrix, precise: bool = False) -> Bounded:
        # The same sums on magnitudes bound every term that was rounded on the way.
        sizes = abs(shifted(X, self.centre))
        block, pieces = self._of_offsets(sizes, sizes, np.abs(self.centre)), tiles(X.shape[0], 64)
        terms = np.concatenate([block(piece, piece).diagonal() for piece in pieces])
        return Bounded(self.blocks(X, X), roundoff(self.kernel.degree * (X.shape[1] + 10)) * terms)

    def _of_offsets(self, A: Matrix, B: Matrix, m: Array) -> Blocks:
        gamma = float(self.kernel.gamma)
        products, left, right = inner_products(A, B, float), gamma * (A @ m), gamma * (B @ m)
        s = gamma * (m @ m) + self.kernel.coef0

        def block(i: Index, j: Index) -> Array:
            # The base is s + p + q + r. Of its power, P lacks y, Q lacks x, and R has both.
            p, q, r = left[i, None], right[j], gamma * products(i, j)
            P, Q, R = 0 * p, 0 * q, 0 * r
            for S in s ** np.arange(self.kernel.degree):
                R = R * (s + p + q + r) + S * r + P * (q + r) + Q * (p + r)
                P, Q = P * (s + p) + S * p, Q * (s + q) + S * q
            return R

        return block

    def features(self, X: Matrix) -> Matrix:
        return self.kernel.features(X) - self.kernel.features(self.centre[None])

    def basis(self, X: Matrix) -> Basis:
        """That of the plain kernel, which gives the same function wherever the coefficients sum to zero."""
        return self.kernel.basis(X)

    def __str__(self) -> str:
        return f"{self.kernel}, centred at the middle of the rows"


class _Radial(Kernel):
    """A function of the distance between two rows, which is 1 at distance 0."""

    is_semidefinite = is_symmetric = True

    @abstractmethod
    def _radial(self, A: Matrix, B: Matrix, dtype: DTypeLike, precise: bool = False) -> Radial: ...

    def blocks(self, A: Matrix, B: Matrix, dtype: DTypeLike = float) -> Blocks:
        return self._radial(A, B, dtype).blocks

    def bounded(self, X: Matrix, precise: bool = False) -> Bounded:
        blocks, error = self._radial(X, X, float, precise)
        return Bounded(blocks, np.full(X.shape[0], error))

    def diagonal(self, X: Matrix) -> Array:
        return np.ones(X.shape[0])


@dataclass(frozen=True)
class RBF(_Radial):
    """exp(−gamma·‖x − y‖²). The default width is scikit-learn's, 1/(n·var X), with the rows weighted.

    Args:
        gamma: A number; "scale" for 1/(n·var X); or "auto" for 1/n, where n counts the features.

    Examples:
        >>> no.RBF(gamma=0.5)([[0.0]], [[2.0]]).round(4).tolist()  # e⁻²
        [[0.1353]]
    """

    gamma: Width = "scale"

    def fitted(self, data: Dataset) -> Kernel:
        return Kernel.fitted(replace(self, gamma=_width(self.gamma, data, "gamma")), data)

    def _radial(self, A: Matrix, B: Matrix, dtype: DTypeLike, precise: bool = False) -> Radial:
        return radial(A, B, -float(self.gamma) / np.log(2), dtype, power_of_two, precise)

    def is_cheap(self, X: Matrix) -> bool:
        return stored(X) < 400 * X.shape[0]

    def __str__(self) -> str:
        return spelt(f"exp(−{_shown(self.gamma)} ‖x − y‖²)")


@dataclass(frozen=True)
class Potential(_Radial):
    """1/(1 + alpha·‖x − y‖²).

    Args:
        alpha: A number, "scale" or "auto", as for `RBF`.

    Examples:
        >>> no.Potential(alpha=1)([[0.0]], [[2.0]]).round(4).tolist()
        [[0.2]]
    """

    alpha: Width = "scale"

    def fitted(self, data: Dataset) -> Kernel:
        return Kernel.fitted(replace(self, alpha=_width(self.alpha, data, "alpha")), data)

    def _radial(self, A: Matrix, B: Matrix, dtype: DTypeLike, precise: bool = False) -> Radial:
        def profile(G: Array, c: np.floating, p: Array, q: Array) -> None:
            np.reciprocal(c * G + (1 + p[:, None]) + q, out=G)

        return radial(A, B, float(self.alpha), dtype, profile, precise)

    def __str__(self) -> str:
        return spelt(f"1/(1 + {_shown(self.alpha)} ‖x − y‖²)")


@dataclass(frozen=True)
class Laplacian(_Radial):
    """exp(−gamma·‖x − y‖₁). The default width is 1/(n·std X).

    Args:
        gamma: A number; "scale" for 1/(n·std X); or "auto" for 1/n.

    Examples:
        >>> no.Laplacian(gamma=1)([[0.0, 0.0]], [[1.0, 1.0]]).round(4).tolist()  # e⁻²
        [[0.1353]]
    """

    gamma: Width = "scale"

    def fitted(self, data: Dataset) -> Kernel:
        return Kernel.fitted(replace(self, gamma=_width(self.gamma, data, "gamma", power=0.5)), data)

    def _radial(self, A: Matrix, B: Matrix, dtype: DTypeLike, precise: bool = False) -> Radial:
        from scipy.spatial.distance import cdist

        if sparse.issparse(A) and sparse.issparse(B):
            from sklearn.metrics.pairwise import manhattan_distances

        def block(i: Index, j: Index) -> Array:
            if sparse.issparse(A) and sparse.issparse(B):
                distances = manhattan_distances(with_short_indices(A[i]), with_short_indices(B[j]))
            else:
                distances = cdist(dense(A[i]), dense(B[j]), "cityblock")
            return np.exp(-float(self.gamma) * distances)

        return Radial(block, roundoff(longest_row(B) + 4))

    def __str__(self) -> str:
        return spelt(f"exp(−{_shown(self.gamma)} ‖x − y‖₁)")


@dataclass(frozen=True)
class Precomputed(Kernel):
    """The data's X is the Gram matrix. To predict, give the kernel between new rows and training rows.

    Examples:
        >>> data = no.generate.blobs()
        >>> solution = no.solve(no.SVM(no.Dataset(data.X @ data.X.T, data.y), kernel=no.Precomputed()))
        >>> solution.predict(data.X[:3] @ data.X.T).shape
        (3,)
    """

    precomputed = True

    def fitted(self, data: Dataset) -> Kernel:
        if data.X.shape[0] != data.X.shape[1]:
            raise ValueError(f"a precomputed kernel must be square, not {data.X.shape}")
        if len(data) > WHOLE_SPECTRUM and not sparse.issparse(data.X):
            require_symmetric(data.X, "the precomputed kernel", rounding_of(data.X))
        return super().fitted(data)

    def blocks(self, A: Matrix, B: Matrix, dtype: DTypeLike = float) -> Blocks:
        rows, columns = np.arange(A.shape[0]), B[:, 0].astype(int)
        return lambda i, j: dense(A[np.ix_(rows[i], columns[j])])

    def __str__(self) -> str:
        return "the given matrix"


# Equal kernels of just these types have equal values. A user's function or subclass may change between calls.
STATELESS = (Linear, Polynomial, CentredPolynomial, RBF, Potential, Laplacian, Precomputed)


@dataclass(frozen=True)
class CustomKernel(Kernel):
    """Your own kernel: `function(A, B)` returns the matrix between the rows of A and those of B.

    It may be called from several threads at once.

    Args:
        function: From two matrices of rows to the matrix of the kernel's values.

    Examples:
        >>> no.CustomKernel(lambda A, B: np.minimum(A, B.T))([[1.0], [3.0]]).tolist()
        [[1.0, 1.0], [1.0, 3.0]]
    """

    function: Callable[[Matrix, Matrix], Matrix]

    def blocks(self, A: Matrix, B: Matrix, dtype: DTypeLike = float) -> Blocks:
        def block(i: Index, j: Index) -> Array:
            left, right = A[i], B[j]
            values = np.array(dense(self.function(left, right)), float)
            if values.shape != (shape := (left.shape[0], right.shape[0])):
                raise ValueError(f"the kernel {self} gave shape {values.shape}, where {shape} was due")
            if not np.isfinite(values).all():
                raise ValueError(f"the kernel {self} gave a value that is not finite")
            return values

        return block

    def __str__(self) -> str:
        return f"{getattr(self.function, '__name__', 'function')}(x, y)"


NAMED: dict[str, type] = {
    "linear": Linear,
    "rbf": RBF,
    "poly": Polynomial,
    "laplacian": Laplacian,
    "potential": Potential,
    "precomputed": Precomputed,
}


def parameters_of(name: str) -> dict[str, str]:
    """The named kernel's own word for each of gamma, degree and coef0 that it has."""
    if name not in NAMED:
        why = (
            "is not positive semidefinite, so no fit could be certified"
            if name == "sigmoid"
            else "is unknown"
        )
        raise ValueError(f"the kernel {name!r} {why}; use {', '.join(NAMED)} or a term")
    return {part.name.replace("alpha", "gamma"): part.name for part in fields(NAMED[name])}


def named_kernel(name: str, **values: object) -> Kernel:
    """With those of the values that it has. For any that are not given, it keeps the term's own defaults."""
    own = parameters_of(name)
    return NAMED[name](**{own[parameter]: value for parameter, value in values.items() if parameter in own})


def as_kernel(kernel: object) -> Kernel:
    """A kernel as it is, and a plain function as a `CustomKernel`."""
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel) and not isinstance(kernel, type):
        return CustomKernel(kernel)
    raise TypeError(f"a kernel is a term such as RBF(gamma=0.1), or a function, not {kernel!r}")
