"""The peers, each with its settings from loose to tight, and the search for the fastest."""

import sys
import warnings
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from statistics import median
from time import perf_counter

import numpy as np
from scipy import sparse

import novikov_opt as no

ACCURACY = 1e-4  # how near the optimum a peer must come
TOLERANCES = (1, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6)


def timed(call, seconds):
    """The median time of warm repeats that last about `seconds` in all, and the last result."""
    times, began = [], perf_counter()
    while (
        len(times) < 2 or perf_counter() - began < 2 * seconds or (len(times) < 4 and times[-1] < 3 * seconds)
    ):
        start = perf_counter()
        result = call()
        times.append(perf_counter() - start)
    return median(times[max(1, len(times) // 2) if len(times) > 6 else 1 :]), result


def svc(library, X, y, tol, kind="SVC", **options):
    return getattr(import_module(f"{library}.svm"), kind)(tol=tol, cache_size=2000, **options).fit(X, y)


def linear_svc(scaling, X, y, tol):
    from sklearn.svm import LinearSVC

    return (
        LinearSVC(loss="hinge", tol=tol, intercept_scaling=scaling, max_iter=10**7, random_state=0)
        .fit(X, y)
        .coef_
    )


def rehline(X, y, tol):
    from rehline import ReHLine

    X, signs = np.column_stack([X, np.ones(len(y))]), np.where(y == np.unique(y)[1], 1.0, -1.0)
    fitted = ReHLine(U=-signs[None], V=np.ones((1, len(y))), tol=tol, max_iter=10**7)
    fitted.fit(X)
    return fitted.coef_[:-1]


def cvxpy(solver, build, X, y, tol):
    names = ("eps_abs", "eps_rel") if solver == "OSQP" else ("tol_gap_abs", "tol_gap_rel", "tol_feas")
    problem, read = build(no.Dataset(X, y)).formulate()
    problem.solve(solver, **dict.fromkeys(names, tol), **({"max_iter": 10**6} if solver == "OSQP" else {}))
    return read()


def layouts(X):
    """A peer gets sparse data both ways, where the dense form fits."""
    if not sparse.issparse(X):
        return {"": X}
    X = sparse.csr_matrix((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)
    return {"": X} | ({", dense": X.toarray()} if np.prod(X.shape) < 5e7 else {})


def libraries(kind="SVC"):
    return {f"intelex {kind}": "sklearnex"} if find_spec("sklearnex") and kind != "OneClassSVM" else {}


def svc_peers(X, y, kind="SVC", **options):
    return {
        name + layout: (
            lambda tol, library=library, rows=rows: svc(library, rows, y, tol, kind, **options),
            TOLERANCES,
        )
        for name, library in (libraries(kind) | {kind: "sklearn"}).items()
        for layout, rows in reversed(layouts(X).items())
    }


def cvxpy_peers(X, y, *builds):
    return {
        f"{solver.title() if solver == 'CLARABEL' else solver}{', dual' * k}": (
            lambda tol, solver=solver, build=build: cvxpy(solver, build, X, y, tol),
            (*TOLERANCES[4::2], 1e-07, 1e-08),
        )
        for solver in ("CLARABEL", "OSQP")
        for k, build in enumerate(builds)
    }


def linear_peers(X, y):
    forms = layouts(X)
    peers = {
        f"LinearSVC{', intercept × 10' * (scaling > 1)}": (
            lambda tol, s=scaling: linear_svc(s, forms[""], y, tol),
            TOLERANCES,
        )
        for scaling in (1, 10)
    }
    if find_spec("rehline") and not sparse.issparse(full := [*forms.values()][-1]):
        peers["ReHLine"] = (lambda tol: rehline(full, y, tol), (100, 10, *TOLERANCES[::2]))
    return (
        peers | svc_peers(X, y, kernel="linear") | cvxpy_peers(X, y, no.SVM, lambda data: no.SVM(data).dual())
    )


def liblinear_peers(model):
    """It takes the logistic loss and the squared hinge under a ridge or L1, and the hinge under a ridge."""
    kinds = {no.Logistic(): "logistic", no.SquaredHinge(): "squared_hinge", no.Hinge(): "hinge"}
    loss, penalty = kinds.get(model.loss), {"Ridge()": "l2", "L1()": "l1"}.get(repr(model.penalty))
    if not (loss and penalty) or (loss, penalty) == ("hinge", "l1") or model.constraints or model.intercept:
        return {}
    rows, y = layouts(model.data.X)[""], model.data.y

    def fit(dual, tol):
        from sklearn.linear_model import LogisticRegression
        from sklearn.svm import LinearSVC

        options = {"tol": tol, "dual": dual, "fit_intercept": False, "max_iter": 10**6, "random_state": 0}
        if loss == "logistic":
            peer = LogisticRegression(solver="liblinear", l1_ratio=float(penalty == "l1"), **options)
        else:
            peer = LinearSVC(penalty=penalty, loss=loss, **options)
        return peer.fit(rows, y).coef_

    def by_coordinates(tol):
        from sklearn.linear_model import LogisticRegression

        options = {"tol": tol, "fit_intercept": False, "max_iter": 10**6}
        return LogisticRegression(solver="newton-cd", l1_ratio=1, **options).fit(rows, y).coef_

    forms = [False] if penalty == "l1" else [True] if loss == "hinge" else [False, True]
    peers = {f"LIBLINEAR{', dual' * dual}": (partial(fit, dual), TOLERANCES) for dual in forms}
    if (loss, penalty) == ("logistic", "l1"):  # scikit-learn's successor to LIBLINEAR
        peers["newton-cd"] = by_coordinates, TOLERANCES
    return peers


def skglm_peers(model):
    """It takes the logistic loss and least squares under L1, groups or a ridge."""
    is_logistic, grouped = model.loss == no.Logistic(), isinstance(model.penalty, no.GroupLasso)
    takes = grouped or model.penalty in (no.L1(), no.Ridge())
    if not (find_spec("skglm") and takes and (is_logistic or model.loss == no.LeastSquares())):
        return {}
    X, signs, count = model.data.X, model.data.signs, len(model.data)
    if model.constraints or model.intercept or (grouped and is_logistic and sparse.issparse(X)):
        return {}
    X, rate = layouts(X)[""], 1 / count / (1 if is_logistic else 2)
    sizes = [0, *map(len, model.penalty.groups)] if grouped else [0]
    groups = np.cumsum(sizes, dtype=np.int32), np.arange(X.shape[1], dtype=np.int32)

    def fit(tol):
        from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

        options = {"tol": tol * rate, "fit_intercept": False, "max_iter": 1000}
        if grouped:
            loss = (datafits.LogisticGroup if is_logistic else datafits.QuadraticGroup)(*groups)
            penalty = penalties.WeightedGroupL2(rate, np.ones(len(sizes) - 1), *groups)
            solver = (solvers.GroupProxNewton if is_logistic else solvers.GroupBCD)(**options)
        else:
            loss = datafits.Logistic() if is_logistic else datafits.Quadratic()
            penalty = penalties.L1_plus_L2(rate, float(model.penalty == no.L1()))
            solver = (solvers.ProxNewton if is_logistic else solvers.AndersonCD)(**options)
        return GeneralizedLinearEstimator(loss, penalty, solver).fit(X, signs).coef_

    return {"skglm": (fit, (10, 3, *TOLERANCES))}


def _measure(run, setting, seconds):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if seconds is not None:
            return timed(lambda: run(setting), seconds)[0]
        began = perf_counter()
        return run(setting), perf_counter() - began


def _imports():
    for name in ("cvxpy", "sklearn.svm", "sklearnex.svm", "rehline", "skglm"):
        if find_spec(name.split(".")[0]):
            import_module(name)


def objective_of(model, answer):
    if isinstance(answer, np.ndarray):  # coefficients alone get their best intercept
        answer = no.Candidate(coef=answer)
    elif not isinstance(answer, no.Candidate):
        answer = no.solvers.candidate_of(model, answer)
    return model.assess(answer)[1].value


def fastest(peers, model, optimum, worker, limit, seconds):
    """The name and time of the fastest peer, each at its loosest setting that is accurate enough."""
    name, best = "none within the limit", limit
    for peer, (run, settings) in peers.items():
        for setting in settings:
            worker.call(_imports)
            if peer == "skglm" and setting == settings[0]:  # it compiles on first use
                worker.call(_measure, run, setting, None)
            try:  # one that is already far slower than the best is not waited for
                answer, once = worker.call(_measure, run, setting, None, timeout=min(limit, 2 * best + 1))
            except TimeoutError:
                break
            except Exception as error:
                print(f"{peer} failed: {error!r}", file=sys.stderr)
                break
            if abs(objective_of(model, answer) - optimum) <= ACCURACY * abs(optimum):
                if (time := worker.call(_measure, run, setting, seconds)) < best:
                    name, best = f"{peer}, tol {setting:g}", time
                break
            if once > 2 * best + 0.2:
                break
    return name, best
