"""The SVMs of all pairs of classes, swept on one kernel matrix and certified together."""

from time import perf_counter

import numpy as np

from novikov_opt.composite.form import Rows
from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.expansion import Expansion
from novikov_opt.engines.sweep import Swept, sweep
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.kernels.blocks import matrix_of
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.solution import Seconds, Step
from novikov_opt.models.svm import SVMSolution
from novikov_opt.numerics.machine import in_parallel, own_threads
from novikov_opt.optimality.batch import Batch, batch_bounds
from novikov_opt.optimality.certificate import Status, Witness, judge
from novikov_opt.selection.problems import Problems
from novikov_opt.terms.losses import Hinge

_FEWEST, _MOST = 300, 5000  # rows: fewer are quick to solve exactly, and more leave most kernel values unused
_MOST_SCORES = 2e7  # rows times pairs
_FINEST = 1e-11  # of a gradient in float64
_SHARE_OF_TOL = 0.2  # the accuracy of the gradient that most often gives the gap


def is_worth_a_batch(data: Dataset) -> bool:
    classes = len(data.classes)
    return (
        _FEWEST < len(data) <= _MOST
        and len(data) * classes**2 / 2 <= _MOST_SCORES
        and bool(data.weights.all())
    )


def pairs_together(data: Dataset, kernel: Kernel, C: float, tol: float) -> list[SVMSolution | None]:
    """The solution of each pair, on its rows in the data's order, or None where the gap was not closed."""
    began, problems, swept = perf_counter(), Problems(data, "pairs"), dict[int, Swept]()
    each, order, (blocks, errors) = problems.each, problems.order, kernel.bounded(data.X)
    K, weights, prices = matrix_of(blocks, order), data.weights[order], np.array([float(C)])
    accuracy = max(_SHARE_OF_TOL * tol / max(1.0, C * float(weights.max() * K.diagonal().max())), _FINEST)

    def solve(p: int) -> None:
        rows = Rows.of(Hinge(), weights[each[p].places], 0.0, each[p].signs)
        swept[p] = sweep(K, each[p].spans, rows, prices, accuracy)

    in_parallel(solve, range(len(each)))
    alphas, intercepts, steps = zip(*(swept[p] for p in range(len(each))), strict=True)
    solved, levels = perf_counter(), np.concatenate(intercepts)
    with own_threads():
        table = problems.scores(K, alphas)[0]
    places, signs = (
        np.concatenate(part) for part in zip(*((own.places, own.signs) for own in each), strict=True)
    )
    sizes = [len(own.places) for own in each]
    starts, scores = np.cumsum([0, *sizes[:-1]]), table[places, np.repeat(np.arange(len(each)), sizes)]
    batch = Batch(starts, signs * np.hstack(alphas)[0], signs, C * weights[places], scores)
    length = float(np.sqrt(1.001 * np.abs(K.diagonal()).max() + errors.max()))
    lowers, uppers, slackness = (
        own.tolist() for own in batch_bounds(batch, levels, length, float(errors.max()))
    )
    seconds = Seconds(0.0, (solved - began) / len(each), (perf_counter() - solved) / len(each))
    points, classes = (
        kernel.points(data.X),
        data.classes[np.column_stack(np.triu_indices(len(data.classes), 1))],
    )

    def solution(p: int) -> SVMSolution | None:
        """A model's score is positive for its last class, which is the pair's negative one."""
        own = starts[p] + np.argsort(order[each[p].places])
        rows, multipliers, b = order[places[own]], batch.multipliers[own], -float(levels[p])
        point = Candidate(
            coef=(coef := -signs[own] * multipliers + 0.0), intercept=b, multipliers=multipliers
        )
        share = min(1.0, max(0.0, slackness[p] / (uppers[p] - lowers[p] or 1.0)))
        parts = {"stationarity": 1 - share, "complementarity": share}
        proof = judge(
            Witness(lowers[p], point),
            Witness(uppers[p], point, {"primal_feasibility": 0.0}),
            tol,
            parts=parts,
        )
        if proof.status is not Status.OPTIMAL:
            return None
        values, support, count = b - scores[own], np.flatnonzero(coef), max(1, int(steps[p][0]))
        is_wrong = (values > 0) == (signs[own] > 0)
        return SVMSolution(
            objective=proof.upper,
            certificate=proof,
            reason="the gap is within the tolerance",
            point=point,
            solver="smo",
            routes=("batch",),
            claim="solved",
            iterations=count,
            history=(Step(seconds.solve, count, proof.upper, proof.lower, proof.upper, proof.gap),),
            seconds=seconds,
            details={},
            decision=Expansion(kernel, points[rows[support]], coef[support], b, classes[p], data.X.shape[1]),
            training_error=float(data.weights[rows] @ is_wrong / data.weights[rows].sum()),
            feature_names=data.feature_names,
            margins=-signs[own] * values,
        )

    return [solution(p) for p in range(len(each))]
