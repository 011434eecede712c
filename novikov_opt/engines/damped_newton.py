"""Newton's method with a backtracking line search, for a loss that has two derivatives."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from novikov_opt.composite.form import Composite, Point
from novikov_opt.engines.protocol import Request, Step
from novikov_opt.engines.systems import Features
from novikov_opt.terms.losses import SmoothLoss

_MOST_STEPS, _STEPS_BEFORE_QR, _MOST_FOR_QR = 300, 100, 3000
_ARMIJO, _NOISE = 1e-4, 1e-13


def damped_newton(composite: Composite, request: Request) -> Iterator[Step]:
    """Under a positive definite quadratic penalty. If Cholesky factors run out of digits, QR factors take over."""
    fit, loss, size, Q = composite.fit, composite.fit.term, composite.space.size, composite.quadratic
    assert isinstance(loss, SmoothLoss)
    z, intercept, costs = np.zeros(size + 1), len(composite.cost), fit.weights
    system = Features(composite.live_rows(), Q, None, bool(intercept), z.copy())
    if (start := request.start) and start.coef is not None:
        z = np.append(start.coef, 0.0 if start.free is None else start.free.sum())

    def objective(length: float) -> float:
        return Q.value((z + length * move)[:-1]) + costs @ loss.value(margins + length * shift)

    for steps in range(1, _MOST_STEPS):
        margins = fit.signed(system.scores(z))
        slopes, curvatures = loss.derivatives(margins)
        alpha, d = fit.signed(costs * slopes), 1 / np.maximum(costs * curvatures, 1e-200)
        move, change = system.solver(d)(z, alpha, np.zeros(len(d)))
        shift, length = fit.signed(system.scores(move)), 1.0
        decrement, now = float(system.descent(z, alpha) @ move), objective(0)
        while length > 1e-10 and objective(length) > now - _ARMIJO * length * decrement + _NOISE * now:
            length /= 2
        while length >= 1 and objective(2 * length) < objective(length) - _NOISE * now:
            length *= 2
        z, converged = z + length * move, abs(decrement) < 1e-3 * request.tol * now
        # The multipliers of the Newton step are stationary to rounding, which the loss's slopes are not.
        point = Point(
            z[:-1], z[-1:][:intercept], (fit.signed(alpha + change), *(None for _ in composite.blocks))
        )
        yield Step(point, 1, None if converged else steps / (steps + 5))
        if converged or length < 1e-6 or decrement < 0 or steps == _STEPS_BEFORE_QR:
            if system.by_qr or size > _MOST_FOR_QR:
                return
            system = replace(system, by_qr=True)
