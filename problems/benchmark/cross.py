"""Every loss with every penalty and every kind of constraint, each beside its fastest peer."""

import warnings
from functools import partial
from time import perf_counter

import cvxpy as cp
import numpy as np
import peers
from races import certified

import novikov_opt as no

ENOUGH = 3  # a peer is stopped once it has taken this many times as long as we did
TEXT_ROWS = 1000
LOSSES = {
    "hinge": no.Hinge(),
    "squared hinge": no.SquaredHinge(),
    "Huber hinge": no.HuberHinge(),
    "pinball": no.Pinball(),
    "least squares": no.LeastSquares(),
    "logistic": no.Logistic(),
}
CONSTRAINTS = {
    "": None,
    "a ≥ 0": lambda a, b: [a >= 0],
    "Σa = 1": lambda a, b: [cp.sum(a) == 1],
    "‖a‖ ≤ 1": lambda a, b: [cp.norm(a) <= 1],
    "‖a‖₁ ≤ 3": lambda a, b: [cp.norm(a, 1) <= 3],
}


def penalties(size):
    return {
        "ridge": no.Ridge(),
        "ridge, smoothness": no.Ridge() + no.Smoothness(),
        "L1": no.L1(),
        "L1, total variation": no.L1() + no.TotalVariation(),
        "groups": no.GroupLasso(np.array_split(np.arange(size), size // 4)),
    }


def clarabel(model, limit):
    """Its seconds at the peers' accuracy, without CVXPY's time to build the problem."""
    problem = model.to_cvxpy()
    data, chain, _ = problem.get_problem_data("CLARABEL", solver_opts={})
    options = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), peers.ACCURACY)
    began = perf_counter()
    chain.solve_via_data(problem, data, False, False, options | {"time_limit": limit})
    return perf_counter() - began


def specialists(model, optimum, limit):
    """The seconds of LIBLINEAR and skglm, where they take the model."""
    for run, settings in (peers.liblinear_peers(model) | peers.skglm_peers(model)).values():
        run(settings[0])  # skglm compiles on first use
        for setting in settings:
            began = perf_counter()
            answer, seconds = run(setting), perf_counter() - began
            if seconds > limit or peers.objective_of(model, answer) <= optimum * (1 + peers.ACCURACY):
                yield seconds
                break


def cell(X, y, **terms):
    build = partial(no.SVM, intercept=False, **terms)
    ours, solution = certified(lambda: no.solve(build(no.Dataset(X, y))), 0)
    model, limit = build(no.Dataset(X, y)), ENOUGH * ours
    with warnings.catch_warnings(action="ignore"):
        theirs = min([clarabel(model, limit), *specialists(model, solution.objective, limit)])
    return f"{1e3 * ours:,.0f}" + (f" (**{theirs / ours:.1f}×**)" if theirs < limit else "")


def report(sets, toy):
    text, labels = sets.text()
    rows = np.random.default_rng(0).permutation(len(labels))[:TEXT_ROWS]
    text = text[rows]
    for name, X, y in (
        ("Spectra", *sets.spectra()),
        ("Text", text[:, np.unique(text.indices)], labels[rows]),
    ):
        print(
            "\n### {}, {:,} × {:,}: our milliseconds, and the ratio where it is under {}\n".format(
                name, *X.shape, ENOUGH
            )
        )
        print(f"| Penalty | Constraint | {' | '.join(LOSSES)} |\n|---|---|{'--:|' * len(LOSSES)}")
        for label, penalty in penalties(X.shape[1]).items():
            for rule, constraints in [*CONSTRAINTS.items()][: 1 if toy else None]:
                cells = (
                    cell(X, y, loss=loss, penalty=penalty, constraints=constraints)
                    for loss in LOSSES.values()
                )
                print(f"| {label} | {rule} | {' | '.join(cells)} |", flush=True)
