"""Each race yields rows of (set, our seconds, the peer, its seconds)."""

import subprocess
import sys
import tracemalloc
from dataclasses import dataclass
from functools import partial
from itertools import islice
from time import perf_counter

import numpy as np
import peers
import scripts
from peers import timed

import novikov_opt as no
from novikov_opt.studies.worker import Worker


def certified(call, seconds):
    time, solution = timed(call, 4 * seconds)  # short calls feel a shared machine's bursts the most
    if not solution.status.settled:
        raise RuntimeError(f"not certified: {solution}")
    return time, solution


@dataclass
class Races:
    sets: object
    worker: Worker
    limit: float  # seconds for one run of a peer
    seconds: float  # for the repeats of one timing

    def against(self, name, X, y, build, rivals):
        ours, solution = certified(lambda: no.solve(build(no.Dataset(X, y))), self.seconds)
        model = build(no.Dataset(X, y))
        return (
            name,
            ours,
            *peers.fastest(rivals, model, solution.objective, self.worker, self.limit, self.seconds),
        )

    def linear(self):
        """Linear SVM, C = 1"""
        for name, X, y in self.sets.linear():
            yield self.against(name, X, y, no.SVM, peers.linear_peers(X, y))

    def rbf(self):
        """RBF SVM"""
        for name, X, y, C in self.sets.kernel():
            rivals = peers.svc_peers(X, y, C=C)
            yield self.against(
                f"{name}, C = {C}", X, y, lambda data, C=C: no.SVM(data, C, kernel=no.RBF()), rivals
            )

    def nu(self):
        """RBF ν-SVM, at 0.6 of the largest ν"""
        for name, X, y in self._for_family():
            nu = round(1.2 * np.unique(y, return_counts=True)[1].min() / len(y), 2)
            rivals = peers.svc_peers(X, y, "NuSVC", nu=nu)
            yield self.against(name, X, y, lambda data, nu=nu: no.NuSVM(data, nu, no.RBF()), rivals)

    def one_class(self):
        """RBF one-class SVM, ν = 0.1"""
        for name, X, y in self._for_family():
            rivals = peers.svc_peers(X, y, "OneClassSVM", nu=0.1)
            yield self.against(name, X, y, lambda data: no.OneClassSVM(data, 0.1, no.RBF()), rivals)

    def regression(self):
        """RBF regression of the most varied column on the rest, standardised, ε = 0.1"""
        for name, X, _ in self._for_family():
            column = X.std(0).round(6).argmax()
            X, y = np.delete(X, column, 1), (X[:, column] - X[:, column].mean()) / X[:, column].std()
            rivals = peers.svc_peers(X, y, "SVR")
            yield self.against(name, X, y, lambda data: no.Regression(data, kernel=no.RBF()), rivals)

    def _for_family(self):
        """The first four kernel sets, dense and cut to 20,000 rows, so that the peers end within their limit."""
        for name, X, y, _ in islice(self.sets.kernel(), 4):
            yield name, [*peers.layouts(X).values()][-1][:20_000], y[:20_000]

    def prediction(self):
        """RBF prediction of 5,000 rows"""
        for name, X, y, C in self.sets.kernel():
            solution = no.solve(no.SVM(no.Dataset(X, y), C, kernel=no.RBF()))
            ours = timed(lambda solution=solution, X=X: solution.predict(X[:5000]), self.seconds)[0]
            peer, library = next(iter((peers.libraries() or {"SVC": "sklearn"}).items()))
            rows = [*peers.layouts(X).values()][-1]
            yield name, ours, peer, self.worker.call(_predicting, library, rows, y, C, self.seconds)

    def variants(self):
        """Other terms, on spectra"""
        X, y = self.sets.spectra()
        for name, terms in {
            "smoothness, γ = 100": {"penalty": no.Ridge() + 100 * no.Smoothness()},
            "squared hinge": {"loss": no.SquaredHinge()},
            "L1": {"penalty": no.L1()},
            "elastic net": {"penalty": no.L1() + no.Ridge()},
        }.items():
            builds = lambda data, t=terms: no.SVM(data, **t), lambda data, t=terms: no.SVM(data, **t).dual()
            yield self.against(name, X, y, builds[0], peers.cvxpy_peers(X, y, *builds))

    def constraints(self):
        """Constraints and groups, on spectra"""
        import cvxpy as cp

        X, y = self.sets.spectra()
        groups = no.GroupLasso(np.array_split(np.arange(X.shape[1]), X.shape[1] // 4))
        for name, terms in {
            "a ≤ 0.01": {"constraints": lambda a, b: [a <= 0.01]},
            "‖a‖₁ ≤ 3": {"constraints": lambda a, b: [cp.norm(a, 1) <= 3]},
            "groups of four": {"penalty": groups},
        }.items():
            build = partial(no.SVM, **terms)
            yield self.against(name, X, y, build, {"Clarabel": peers.cvxpy_peers(X, y, build)["Clarabel"]})

    def logistic(self):
        """Logistic loss and L1, with no intercept, as LIBLINEAR would penalise one"""
        kinds = {
            "logistic": (no.Logistic(), no.Ridge()),
            "logistic, L1": (no.Logistic(), no.L1()),
            "squared hinge, L1": (no.SquaredHinge(), no.L1()),
        }
        for name, X, y in self.sets.for_logistic():
            for kind, (loss, penalty) in kinds.items():
                build = partial(no.SVM, loss=loss, penalty=penalty, intercept=False)
                model = build(no.Dataset(X, y))
                rivals = peers.liblinear_peers(model) | peers.skglm_peers(model)
                yield self.against(f"{name}, {kind}", X, y, build, rivals)

    def kernel_logistic(self):
        """RBF kernel with the logistic loss, on 3,000 rows"""
        for name, X, y in self._for_family():
            rows = np.random.default_rng(0).permutation(len(y))[:3000]
            ours, hinge = (
                certified(partial(_solve_kernel, X[rows], y[rows], loss), self.seconds)[0]
                for loss in (no.Logistic(), no.Hinge())
            )
            yield name, ours, "our hinge", hinge

    def stated(self):
        """Problems written in CVXPY"""
        for name, build in scripts.problems(self.sets):
            ours, solution = certified(lambda build=build: no.solve(build()), self.seconds / 4)
            began = perf_counter()
            optimum = build().solve("CLARABEL")
            theirs = perf_counter() - began
            if abs(optimum - solution.objective) > peers.ACCURACY * abs(optimum):
                raise RuntimeError(f"{name}: Clarabel found {optimum}, and we found {solution.objective}")
            yield name, ours, "Clarabel", theirs

    def ordered(self):
        """Ordered selection on spectra, against the same alternation on other solvers"""
        X, y = self.sets.spectra()
        prior = no.unit_free_prior(no.Dataset(X, y), 0.01)
        ours = certified(lambda: no.solve(no.Fusion(no.Dataset(X, y), 0.01, prior)), self.seconds)[0]
        for peer, solver in (("SVC", "libsvm"), ("Clarabel", "clarabel")):
            method, began = no.solvers.GaussSeidel(svm_solver=solver), perf_counter()
            no.solve(no.Fusion(no.Dataset(X, y), 0.01, prior), method, tol=peers.ACCURACY)
            yield "C = 0.01", ours, peer, perf_counter() - began

    def path(self):
        """30 values of C from 0.001 to 10"""
        values, cases = np.geomspace(1e-3, 10, 30), [("spectra", *self.sets.spectra(), None)]
        name, X, y, _ = next(self.sets.kernel())
        for name, X, y, kernel in [*cases, (name, X, y, None), (f"{name}, RBF", X, y, no.RBF())]:  # noqa: B020
            data = no.Dataset(X, y)

            def build(C, data=data, kernel=kernel):
                return no.SVM(data, C, kernel=kernel)

            ours = timed(lambda: no.path(build, values), self.seconds)[0]
            yield (
                name,
                ours,
                "our cold solves",
                timed(lambda: [no.solve(build(C)) for C in values], self.seconds)[0],
            )

    def separation(self):
        """Min-γ, separable"""
        for name, X, y in self.sets.separable():
            rivals = {"Clarabel": peers.cvxpy_peers(X, y, no.Separation)["Clarabel"]}
            yield self.against(name, X, y, no.Separation, rivals)

    def perceptron(self):
        """50 perceptron passes"""
        from sklearn.linear_model import Perceptron

        method = no.solvers.Perceptron(passes=50, answer="last")
        peer = Perceptron(max_iter=50, tol=None, shuffle=False)
        for name, X, y, _ in self.sets.kernel():
            rows = peers.layouts(X)[""]
            ours = timed(
                lambda X=X, y=y: no.solve(no.Separation(no.Dataset(X, y)), method, warn=False), self.seconds
            )[0]
            yield name, ours, "Perceptron", timed(lambda rows=rows, y=y: peer.fit(rows, y), self.seconds)[0]

    def start(self):
        """A new process imports and solves"""
        data = "import numpy as np; X = np.random.default_rng(0).normal(size=(270, 13)); y = X[:, 0] + X[:, 1] ** 3 > 0"
        programs = (
            "import novikov_opt as no; no.solve(no.SVM(no.Dataset(X, y)))",
            "from sklearn.svm import SVC; SVC(kernel='linear').fit(X, y)",
        )
        ours, theirs = (
            timed(
                lambda p=p: subprocess.run([sys.executable, "-c", f"{data}; {p}"], check=True),
                4 * self.seconds,
            )[0]
            for p in programs
        )
        yield "270 × 13", ours, "SVC", theirs


def _solve_kernel(X, y, loss):
    return no.solve(no.SVM(no.Dataset(X, y), loss=loss, kernel=no.RBF()))


def _predicting(library, X, y, C, seconds):
    fitted = peers.svc(library, X, y, 1e-3, C=C)
    return timed(lambda: fitted.predict(X[:5000]), seconds)[0]


def scaling(size):
    """Rows of (problem, seconds, megabytes of data, peak megabytes allocated by the solve)."""
    wide = no.generate.planted_bands(200, int(20_000 * size), width=200)[0]
    cases = [
        ("linear", no.generate.blobs(int(100_000 * size), 50), no.SVM),
        ("linear", no.generate.blobs(int(1_000_000 * size), 50), no.SVM),
        ("RBF", no.generate.blobs(int(100_000 * size), 20), lambda data: no.SVM(data, kernel=no.RBF())),
        ("ordered selection", wide, lambda data: no.Fusion(data, prior=no.unit_free_prior(data))),
    ]
    for name, data, build in cases:
        tracemalloc.start()
        no.solve(build(data.replace()))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        time = certified(lambda data=data, build=build: no.solve(build(data.replace())), 0.1 * size)[0]
        yield "{}, {:,} × {:,}".format(name, *data.X.shape), time, data.X.nbytes / 1e6, peak / 1e6
