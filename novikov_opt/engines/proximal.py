"""The proximal method of multipliers, for any terms on the features.

Each round minimises the augmented Lagrangian by semismooth Newton steps. A term enters only by its proximal map:
at the argument v, its next multipliers are μ = proximal(λ − σv), and the gradient is Qa + q − Σₖ Aₖᵀμₖ. Then σ grows.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from novikov_opt.composite.form import Composite, Point, Square
from novikov_opt.engines.hessian import weighted_gram
from novikov_opt.engines.protocol import Request, Step
from novikov_opt.engines.search import conjugate_gradients, line_search
from novikov_opt.numerics.arrays import Array, Matrix, stored
from novikov_opt.numerics.caching import cached_property
from novikov_opt.numerics.deadline import in_time
from novikov_opt.numerics.factor import factor
from novikov_opt.terms.losses import SmoothLoss
from novikov_opt.terms.piecewise import Piecewise
from novikov_opt.terms.term import Derivative, Term

_ROUNDS, _STEPS = 60, 40
_FIRST_STEP, _GROWTH, _LAST_STEP = 0.3, 4.0, 1e9  # of σ, in units that make the scores about 1
_SURE = 1e5  # the σ past which only rounding should be left
_ALREADY_SMOOTH = 1e8  # the factor on σ for a loss with no corners
_ANCHOR = 1e-5  # the pull towards the last round's point, which keeps the Hessian definite
_SETTLED = 1e-2  # a round ends when Newton's decrement is this share of the multipliers' move,
_REDUCED = 1e-12  # or of its own first value
_FIRST_COLUMNS = 100  # of a working set
_MOST_DENSE, _MOST_SPARSE = 2000, 400  # columns of such data, up to which a factor beats conjugate gradients


@dataclass
class Part:
    """A term with its multipliers, the scale of its steps, and for a block, its matrix on z."""

    term: Term
    weights: Array
    target: Array | float
    multipliers: Array
    scale: Array
    A: Matrix = None

    def on(self, entries: Array) -> "Part":
        term, weights = self.term.on(entries, self.weights)
        return Part(term, weights, 0.0, self.multipliers[entries], self.scale[entries], self.A[entries])

    def respond(self, v: Array, sigma: float) -> tuple[Array, Derivative]:
        """The next multipliers at the argument v, and their derivative by −v."""
        if isinstance(self.term, SmoothLoss):  # it needs no smoothing
            slopes, curvatures = self.term.derivatives(v)
            return self.weights * slopes, Derivative(self.weights * curvatures)
        step = sigma * self.scale
        multipliers, (diagonal, u, group, sign) = self.term.proximal(
            self.multipliers - step * v, step, self.weights
        )
        return multipliers, Derivative(step * diagonal, None if u is None else np.sqrt(step) * u, group, sign)


class Lagrangian:
    """The augmented Lagrangian in z = (a, free), on some of the columns. The other coefficients are zero."""

    def __init__(self, composite: Composite, X: Matrix, used: Array | slice, parts: list[Part]) -> None:
        self.X, self.transposed, self.size, self.parts = X, X.T, X.shape[1], parts
        self.fit, self.E = composite.fit, np.array(composite.fit.E)
        tilt = 0 * composite.diagonal if composite.tilt is None else composite.tilt
        self.diagonal = np.append(composite.diagonal, 0 * composite.cost)[used]
        self.cost = np.append(tilt, composite.cost)[used]
        self.B = sparse.vstack([part.A for part in parts[1:]], "csr")[:, used] if parts[1:] else None
        self._blocks_transposed: Matrix = None if self.B is None else self.B.T
        self.ends = np.cumsum([len(part.multipliers) for part in parts])[:-1]

    @cached_property
    def squares(self) -> tuple[Matrix, Matrix]:
        """The squares of the entries of Xᵀ and of Bᵀ."""
        return self.transposed * self.transposed, None if self.B is None else (self.B * self.B).T

    def image(self, z: Array) -> Array:
        """Aₖz for all the terms, end to end."""
        scores = self.fit.signed(self.X @ z[: self.size] + self.E @ z[self.size :])
        return scores if self.B is None else np.append(scores, self.B @ z)

    def adjoint(self, multipliers: Array) -> Array:
        """Σₖ Aₖᵀλₖ."""
        alpha = self.fit.signed(multipliers[: len(self.E)])
        total = np.append(self.transposed @ alpha, alpha @ self.E)
        return total if self.B is None else total + self._blocks_transposed @ multipliers[len(self.E) :]

    def respond(self, image: Array, sigma: float) -> tuple[Array, list[Derivative]]:
        answers = [
            part.respond(own - part.target, sigma)
            for part, own in zip(self.parts, np.split(image, self.ends), strict=True)
        ]
        return np.concatenate([own for own, _ in answers]), [derivative for _, derivative in answers]

    def direction(self, descent: Array, derivatives: list[Derivative], diagonal: Array) -> Array:
        """Newton's step: by a Cholesky factor, or by conjugate gradients if that costs less."""
        d, size = derivatives[0].diagonal, len(descent)
        if size <= (_MOST_SPARSE if stored(self.X) < 0.1 * len(d) * size else _MOST_DENSE):
            return factor(self._hessian(derivatives) + np.diag(diagonal))(descent)

        def times(z: Array) -> Array:
            pieces = zip(derivatives, np.split(self.image(z), self.ends), strict=True)
            return diagonal * z + self.adjoint(np.concatenate([J.times(own) for J, own in pieces]))

        rough = diagonal + np.append(self.squares[0] @ d, d @ self.E**2)
        if self.B is not None:
            rough += self.squares[1] @ np.concatenate([J.diagonal for J in derivatives[1:]])
        return conjugate_gradients(times, descent, rough)

    def _hessian(self, derivatives: list[Derivative]) -> Array:
        """The upper triangle of Σₖ AₖᵀJₖAₖ."""
        d, size = derivatives[0].diagonal, self.size
        H = np.zeros((len(self.cost), len(self.cost)))
        H[:size, :size] = _gram(self.X, d)
        H[:, size:] = np.vstack([self.transposed @ (d[:, None] * self.E), self.E.T @ (d[:, None] * self.E)])
        if self.B is None:
            return H
        weights = np.concatenate([J.diagonal for J in derivatives[1:]])
        H += _gram(self.B, weights)
        for J, start in zip(derivatives[1:], self.ends - len(d), strict=True):
            if J.u is not None and J.group is not None:
                places = (J.group, start + np.arange(len(J.u)))
                U = sparse.csr_array((J.u, places), (J.group[-1] + 1, len(weights))) @ self.B
                H += J.sign * _gram(U, np.ones(U.shape[0]))
        return H

    def _length(
        self, image: Array, shift: Array, sigma: float, smooth: tuple[float, float], decrement: float
    ) -> float:
        """How far to go along a move. `smooth` has the slope and the curvature of the quadratic part along it."""

        def slope(length: float) -> float:
            return (
                smooth[0] + length * smooth[1] - float(self.respond(image + length * shift, sigma)[0] @ shift)
            )

        return line_search(slope, -decrement)

    def minimise(self, z: Array, sigma: float, anchor: Array) -> tuple[Array, int]:
        """One round. It leaves the new multipliers in the parts, and gives z and the number of steps."""
        centre, image, diagonal, decrements = z, self.image(z), self.diagonal + anchor, []
        old = np.concatenate([part.multipliers for part in self.parts])
        steps = sigma * np.concatenate([part.scale for part in self.parts])
        for _ in in_time(range(_STEPS)):
            multipliers, derivatives = self.respond(image, sigma)
            gradient = self.diagonal * z + anchor * (z - centre) + self.cost  # of the quadratic part
            descent = self.adjoint(multipliers) - gradient
            move = self.direction(descent, derivatives, diagonal)
            decrements.append(decrement := float(descent @ move))
            if not decrement > 0:
                break
            shift = self.image(move)
            length = self._length(image, shift, sigma, (gradient @ move, diagonal @ move**2), decrement)
            z, image = z + length * move, image + length * shift
            moved = float((multipliers - old) ** 2 @ (1 / steps))
            if decrement <= max(_SETTLED * moved, _REDUCED * decrements[0]):
                break
        for part, own in zip(self.parts, np.split(self.respond(image, sigma)[0], self.ends), strict=True):
            part.multipliers = own
        return z, len(decrements)


def proximal_multipliers(composite: Composite, request: Request) -> Iterator[Step]:
    """Where a norm holds most coefficients at zero, each round takes only a working set of the columns."""
    X, size, start = composite.live_rows(), composite.space.size, request.start
    parts, curvature = _parts(composite, X, start)
    z = np.zeros(size + len(composite.cost))
    if start and start.coef is not None:
        z = np.append(start.coef, z[size:] if start.free is None else start.free)
    whole, sigma = Lagrangian(composite, X, slice(None), parts), _FIRST_STEP
    norm, picks = _sparsifier(composite)
    by_columns = X.tocsc() if norm and sparse.issparse(X) else X
    for count in range(1, _ROUNDS):
        inner, used, is_complete = whole, np.arange(len(z)), True
        if norm:
            entries, is_complete = _working_set(whole, z, picks, parts[norm], sigma)
            columns = np.union1d(picks[entries], np.delete(np.arange(size), picks))
            some = by_columns[:, columns].tocsr() if sparse.issparse(X) else X.take(columns, 1)
            used, few = np.append(columns, used[size:]), parts[norm].on(entries)
            inner = Lagrangian(composite, some, used, [*parts[:norm], few, *parts[norm + 1 :]])
        z[used], steps = inner.minimise(z[used], sigma, _ANCHOR * curvature[used] / sigma)
        if norm:
            parts[norm].multipliers[entries] = few.multipliers
        progress = None if is_complete else count / (count + 10)
        yield Step(_answer(composite, parts, z, sigma), steps, progress, float(steps), sigma < _SURE)
        if is_complete and (sigma := sigma * (_GROWTH if steps < _STEPS / 4 else _GROWTH**0.5)) > _LAST_STEP:
            return


def _parts(composite: Composite, X: Matrix, start: Point | None) -> tuple[list[Part], Array]:
    """Each term's part, and a typical curvature along each variable. A step has the units of one over the other."""
    fit, given = composite.fit, start.duals if start and start.duals else [None] * len(composite.parts)
    scale = fit.weights / (float(np.std(fit.target)) or 1.0)
    curvature = np.append(_column_squares(X, scale) + composite.diagonal, scale @ fit.E**2)
    curvature = np.where(curvature > 0, curvature, curvature.max() or 1.0)
    scale = scale * (1.0 if _has_corners(fit.term) else _ALREADY_SMOOTH)
    parts = [Part(fit.term, fit.weights, fit.target, 0 * scale if given[0] is None else given[0], scale)]
    for block, own in zip(composite.blocks, given[1:], strict=True):
        A = sparse.csr_array(block.root if isinstance(block, Square) else block.A)
        E = sparse.csr_array((A.shape[0], len(composite.cost)) if block.E is None else block.E)
        reach = (A := sparse.hstack([A, E], "csr")).power(2) @ (1 / curvature)
        scale = block.term.evened(1 / np.where(reach > 0, reach, 1.0))
        if isinstance(block, Square):
            parts.append(Part(_EXACT_SQUARE, np.ones(len(reach)), 0.0, 0 * reach, scale, A))
        else:
            parts.append(
                Part(
                    block.term,
                    block.weights,
                    block.target,
                    0 * reach if own is None else own.copy(),
                    scale,
                    A,
                )
            )
    return parts, curvature


class _ExactSquare(SmoothLoss):
    """½v², which needs no smoothing either."""

    def value(self, v: Array) -> Array:
        return v**2 / 2

    def derivatives(self, margins: Array) -> tuple[Array, Array]:
        return -margins, np.ones(len(margins))


_EXACT_SQUARE = _ExactSquare()


def _gram(A: Matrix, weights: Array) -> Array:
    """The upper triangle of Aᵀ diag(weights) A."""
    if sparse.issparse(A):
        A.sort_indices()
    with np.errstate(divide="ignore", over="ignore"):
        return weighted_gram(A, 1 / weights, 0.0)[:-1, :-1]


def _column_squares(X: Matrix, weights: Array) -> Array:
    return weights @ X.power(2) if sparse.issparse(X) else np.einsum("i,ij,ij->j", weights, X, X)


def _sparsifier(composite: Composite) -> tuple[int, Array]:
    """The number of a part that is a norm on many single coefficients, and which they are. It is 0 if there is none."""
    if not any(block.term.is_constraint for block in composite.blocks):
        for number, block in enumerate(composite.blocks, 1):
            picks = None if isinstance(block, Square) else block.picks
            if picks is not None and len(picks) > 3 * _FIRST_COLUMNS and np.bincount(picks).max() == 1:
                return number, picks
    return 0, np.empty(0, int)


def _working_set(whole: Lagrangian, z: Array, picks: Array, part: Part, sigma: float) -> tuple[Array, bool]:
    """The norm's entries that are in use, and as many again of those that it is furthest from holding at zero.

    It also says whether that leaves none out, and gives the entries at zero their best multipliers.
    """
    held, part.multipliers = part.multipliers, 0 * part.multipliers
    multipliers = [own.multipliers for own in whole.parts]
    if not multipliers[0].any():
        multipliers[0] = whole.parts[0].respond(0 * whole.fit.weights - whole.fit.target, sigma)[0]
    needed = part.A @ (whole.cost - whole.adjoint(np.concatenate(multipliers)))
    best, in_use = part.term.project(needed, part.weights), z[picks] != 0
    excess = np.where(in_use, np.inf, np.abs(needed - best) / np.sqrt(part.scale))
    part.multipliers, wanted = np.where(in_use, held, best), np.flatnonzero(excess)
    count = max(_FIRST_COLUMNS, 2 * int(in_use.sum()))
    return np.sort(wanted[np.argsort(-excess[wanted])[:count]]) if len(wanted) else np.arange(1), len(
        wanted
    ) <= count


def _answer(composite: Composite, parts: list[Part], z: Array, sigma: float) -> Point:
    """The point. A coefficient that a term holds at its corner is put exactly there, in z too."""
    size, duals = composite.space.size, list[Array | None]([parts[0].multipliers])
    for block, part in zip(composite.blocks, parts[1:], strict=True):
        if block.picks is not None and not isinstance(block, Square):
            v, step = block.A.data * z[block.picks] - block.target, sigma * part.scale
            held = block.term.proximal(part.multipliers - step * v, step, block.weights)[1].diagonal == 1
            z[block.picks[held]] = (block.A.data * block.target)[held] + 0.0
        duals.append(None if isinstance(block, Square) else part.multipliers.copy())
    # Under a loss with corners, the best intercept is a quantile, which the certificate finds exactly.
    is_quantile = composite.has_plain_levels and _has_corners(composite.fit.term)
    return Point(z[:size].copy(), None if is_quantile else z[size:].copy(), tuple(duals))


def _has_corners(term: Term) -> bool:
    return isinstance(term, Piecewise) and not term.curvature
