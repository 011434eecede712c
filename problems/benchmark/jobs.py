"""Whole jobs, against peers at their defaults. Each yields rows of (set, our seconds, the peer, its seconds)."""

import io
import warnings
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import peers
from peers import timed
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_score
from sklearn.svm import SVC, LinearSVC

import novikov_opt as no
from novikov_opt.cli import main
from novikov_opt.estimators import SVMClassifier, SVMClassifierCV
from novikov_opt.studies.worker import Worker

CS, MULTIPLES = [0.1, 1, 10, 100, 1000], [1 / 16, 1 / 4, 1, 4, 16]
LINEAR_CS = np.geomspace(1e-3, 30, 10)


def once(call):
    """A long job's seconds, and its result."""
    began = perf_counter()
    with warnings.catch_warnings(action="ignore"):
        result = call()
    return perf_counter() - began, result


def agree(name, ours, theirs, rows):
    if (off := np.abs(ours - theirs).max() * rows) > 2 + 0.002 * rows:
        raise RuntimeError(f"{name}: the scores differ by {off:.0f} rows")


@dataclass
class Jobs:
    sets: object
    worker: Worker
    seconds: float  # for the repeats of one timing

    def __post_init__(self):
        self.slow_way = {}

    def _grid_search(self, name, X, y):
        """The widths, and the seconds and scores of `GridSearchCV(SVC)` with its processes already started."""
        gammas = [multiple / X.shape[1] / X.var() for multiple in MULTIPLES]
        if name not in self.slow_way:
            GridSearchCV(SVC(), {"C": CS}, n_jobs=-1).fit(np.eye(20), np.arange(20) % 2)
            seconds, search = once(
                partial(GridSearchCV(SVC(), {"C": CS, "gamma": gammas}, n_jobs=-1).fit, X, y)
            )
            self.slow_way[name] = seconds, search.cv_results_["mean_test_score"]
        return gammas, *self.slow_way[name]

    def tuning(self):
        """RBF tuning: 5 C × 5 γ × 5 folds, and the final fit"""
        for name, X, y in self.sets.for_tuning():
            gammas, theirs, scores = self._grid_search(name, X, y)
            ours, search = timed(partial(SVMClassifierCV(Cs=CS, gammas=gammas).fit, X, y), self.seconds / 4)
            agree(name, search.cv_results_["mean_test_score"], scores, len(y))
            yield name, ours, "GridSearchCV(SVC)", theirs

    def tuning_command(self):
        """The same through `fit --try`, with reading the file and saving the classifier"""
        for name, X, y in self.sets.for_tuning():
            gammas, theirs, _ = self._grid_search(name, X, y)
            with (
                TemporaryDirectory() as folder,
                redirect_stdout(io.StringIO()),
                redirect_stderr(io.StringIO()),
            ):
                train, test = Path(folder, "train.npz"), Path(folder, "test.npz")
                np.savez(train, X=X, y=y)
                # With a test file, the tuning is not validated in turn.
                np.savez(test, X=X[:10] + 0.01, y=y[:10])
                command = ["fit", train, "--test", test, "--kernel", "rbf", "-o", Path(folder, "tuned.nvk")]
                command += ["--scale", "none"]  # the peer gets the rows as they are
                command += [
                    "--try",
                    f"C={','.join(map(str, CS))}",
                    "--try",
                    f"gamma={','.join(map(str, gammas))}",
                ]
                ours, code = timed(partial(main, list(map(str, command))), self.seconds / 4)
            if code:
                raise RuntimeError(f"{name}: the command ended with {code}")
            yield name, ours, "GridSearchCV(SVC)", theirs

    def linear_tuning(self):
        """Linear tuning: 10 C × 5 folds with the squared hinge, and the final fit"""
        for name, X, y in self.sets.for_tuning():
            search = SVMClassifierCV(Cs=LINEAR_CS, kernel="linear", loss=no.SquaredHinge())
            theirs = once(partial(GridSearchCV(LinearSVC(), {"C": LINEAR_CS}, n_jobs=-1).fit, X, y))[0]
            yield (
                name,
                timed(partial(search.fit, X, y), self.seconds / 4)[0],
                "GridSearchCV(LinearSVC)",
                theirs,
            )

    def leave_one_out(self):
        """Leave-one-out on 1,000 rows, RBF, C = 10"""
        for name, X, y in [*self.sets.for_tuning()][:2]:
            X, y, gamma = X[:1000], y[:1000], 1 / X.shape[1] / X.var()
            search = SVMClassifierCV(Cs=[10], gammas=[gamma], cv=LeaveOneOut(), refit=False)
            ours = timed(partial(search.fit, X, y), self.seconds / 4)[0]
            theirs, scores = once(
                partial(cross_val_score, SVC(C=10, gamma=gamma), X, y, cv=LeaveOneOut(), n_jobs=-1)
            )
            agree(name, search.best_score_, scores.mean(), len(y))
            yield name, ours, "cross_val_score(SVC)", theirs

    def _against_defaults(self, name, X, y, estimator, kind, **options):
        ours = timed(partial(estimator.fit, X, y), self.seconds)[0]
        libraries = (peers.libraries() if kind == "SVC" else {}) | {kind: "sklearn"}
        rivals = {
            peer: self.worker.call(_fitting, library, kind, options, X, y, self.seconds / 2)
            for peer, library in libraries.items()
        }
        return name, ours, *min(rivals.items(), key=lambda rival: rival[1])

    def classes(self):
        """Many classes, RBF, C = 10"""
        for name, X, y in self.sets.many_classes():
            yield self._against_defaults(name, X, y, SVMClassifier(C=10), "SVC", C=10)

    def linear_classes(self):
        """Many classes, linear, squared hinge"""
        for name, X, y in self.sets.many_classes():
            yield self._against_defaults(
                name, X, y, SVMClassifier(kernel="linear", loss=no.SquaredHinge()), "LinearSVC"
            )

    def rbf_defaults(self):
        """One RBF fit, against the peers at their defaults"""
        for name, X, y in self.sets.for_tuning():
            yield self._against_defaults(name, X, y <= np.median(np.unique(y)) - 0.01, SVMClassifier(), "SVC")


def _fitting(library, kind, options, X, y, seconds):
    with warnings.catch_warnings(action="ignore"):
        return timed(partial(getattr(import_module(f"{library}.svm"), kind)(**options).fit, X, y), seconds)[0]
