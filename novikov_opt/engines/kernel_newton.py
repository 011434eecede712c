"""Newton's method for a smooth loss in a kernel's space. It needs only products with the kernel matrix."""

from collections.abc import Iterator

import numpy as np

from novikov_opt.composite.form import Composite, Point
from novikov_opt.composite.spaces import KernelSpace
from novikov_opt.engines.protocol import Request, Step
from novikov_opt.engines.search import conjugate_gradients, line_search
from novikov_opt.kernels.blocks import matrix_of, symmetric_product
from novikov_opt.numerics.arrays import Array
from novikov_opt.terms.losses import SmoothLoss

_MOST_STEPS, _MOST_PRODUCTS = 100, 500
_ACCURACY = 0.1  # of a step
_FLAT_ROW = 1e-3  # a row with less than this share of the largest √D counts as having that
_INTERCEPT = 10.0  # times the mean K(x, x): in a step, the intercept is a constant added to the kernel


def kernel_newton(composite: Composite, request: Request, cache: float) -> Iterator[Step]:
    """With D the loss's curvatures, a step solves (I + √D·K·√D)y = r. K is held if it fits in `cache` bytes."""
    space, fit, loss = composite.space, composite.fit, composite.fit.term
    assert isinstance(space, KernelSpace) and isinstance(loss, SmoothLoss)
    rows = np.arange(space.size)[fit.rows]
    K = matrix_of(space.double, rows) if 8 * len(rows) ** 2 <= cache else None
    constant = _INTERCEPT * len(composite.cost) * float(space.diagonal.mean())

    def times(v: Array) -> Array:
        return symmetric_product(space.double, rows, v) if K is None else K @ v

    def pull(scores: Array) -> tuple[Array, Array]:
        slopes, curvatures = loss.derivatives(fit.signed(scores))
        return fit.signed(fit.weights * slopes), np.sqrt(fit.weights * curvatures)

    def step(beta: Array, f: Array, b: float) -> tuple[Array, Array, float, float]:
        """The new β, its scores, the new intercept, and Newton's decrement."""
        alpha, root = pull(f + b)
        residual = alpha - beta
        rhs = root * (times(residual) + constant * alpha.sum())
        # The kernel magnifies what is left of the residual, so the direction's error is held to the residual's size.
        share = np.linalg.norm(residual / np.maximum(root, _FLAT_ROW * root.max())) / (
            np.linalg.norm(rhs) or 1.0
        )
        y, _ = conjugate_gradients(
            lambda y: y + root * (times(root * y) + constant * (root @ y)),
            rhs,
            np.copy,
            _ACCURACY * min(1.0, float(share)),
            _MOST_PRODUCTS,
        )
        move, rise = residual - root * y, constant * (alpha.sum() - root @ y)
        shift = times(move)
        decrement = float(residual @ shift + rise * alpha.sum())

        def slope(length: float) -> float:
            alpha = pull(f + b + length * (shift + rise))[0]
            return float((beta + length * move) @ shift - alpha @ (shift + rise))

        length = line_search(slope, -decrement) if decrement > 0 else 0.0
        return beta + length * move, f + length * shift, b + length * rise, decrement

    start = request.start
    beta = np.zeros(len(rows)) if start is None or start.coef is None else start.coef[rows]
    f, b = (
        times(beta) if beta.any() else beta,
        0.0 if start is None or start.free is None else float(start.free.sum()),
    )
    for count in range(1, _MOST_STEPS):
        beta, f, b, decrement = step(beta, f, b)
        objective = beta @ f / 2 + fit.weights @ loss.value(fit.signed(f + b))
        is_near, coef = decrement < 10 * request.tol * objective, np.bincount(rows, beta, space.size)
        duals = (fit.signed(pull(f + b)[0]),)
        yield Step(
            Point(coef, np.full(len(composite.cost), b), duals), 1, None if is_near else count / (count + 5)
        )
        if not decrement > 1e-15 * objective:
            return
