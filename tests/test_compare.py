import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from math import inf
from types import SimpleNamespace

import joblib
import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from sklearn.datasets import load_iris

import novikov_opt as no
from novikov_opt.studies.comparison import Comparison
from novikov_opt.studies.plot.solvers import bounds, profiles
from novikov_opt.studies.rows import Row
from novikov_opt.studies.worker import Worker

HOSTILE = "<script>$\\x$\x1b[2J"
PAIR = no.Dataset([[0.0], [1.0]], [0, 1])  # under C ≤ 2, a = C and the optimum is 2C − C²/2
X, SPECIES = load_iris(return_X_y=True)
OVERLAPPING = no.Dataset(X[50:], SPECIES[50:])


def solver_that(act, called):
    class Own(no.solvers.Solver):
        name = called

        def candidates(self, model, context):
            yield act()

    return Own()


@pytest.fixture(scope="module")
def study():
    models = {name: no.SVM(OVERLAPPING, C=C) for name, C in {HOSTILE: 0.1, "large C": 10}.items()}
    models = {name: [model, model.dual()] for name, model in models.items()}
    return no.compare(models, ["auto", "osqp", "novikoff"], tol=[1e-3, 1e-6], repeats=2, threads=1)


def test_a_study_has_a_row_for_everything_and_agrees_with_cvxpy(study):
    frame = study.frame()
    assert len(frame) == 2 * 2 * 2 * 3
    for name, forms in study.models.items():
        optimum = forms["primal"].to_cvxpy().solve("CLARABEL")
        solved = frame[(frame.model == name) & frame.solved]
        assert len(solved) == 8 and (abs(solved.objective / optimum - 1) <= solved.tol + 1e-8).all()
    assert set(frame[frame.solver == "novikoff"].verdict) == {"stopped", "refused"}
    ran = frame[frame.runs > 0]
    assert np.allclose(ran.seconds, ran.build_seconds + ran.solve_seconds) and set(ran.threads) == {1}
    assert ran.runs.max() == 2 and "OSQP(" in ran[ran.solver == "osqp"].options.iloc[0]
    means = study.means().set_index(["tol", "solver"])
    assert means.loc[(1e-6, "novikoff"), ["solved", "failed"]].tolist() == [0, 2]
    assert means.loc[(1e-6, "osqp (dual)"), "solved"] == 2


def test_names_stay_text_and_tables_fit(study, tmp_path):
    study.report(tmp_path / "report.html", about=HOSTILE)
    page = (tmp_path / "report.html").read_text("utf-8")
    for html in (page, study._repr_html_()):
        assert "<script" not in html and "&lt;script&gt;" in html and "<table" in html
    assert "://" not in page and "data:image/svg" in page and "minimise" in page and np.__version__ in page
    text = study.table(timings=True)
    assert "\x1b" not in text and max(map(len, text.splitlines())) <= 100
    assert "novikoff (dual): refused, as it takes" in text


def test_failures_get_rows_and_the_rest_go_on():
    solvers = [
        solver_that(lambda: sum(range(10**13)), "hangs"),  # inside C, holding the interpreter's lock
        solver_that(lambda: os._exit(3), "crashes"),
        solver_that(lambda: {}["key"], "raises"),
        solver_that(lambda: no.Candidate(coef=[0.0], multipliers=[0, 0], claim="optimal"), "lies"),
        solver_that(lambda: print("noise") or no.Candidate(coef=[0.1], multipliers=[0.1, 0.1]), "lies"),
    ]
    rows = no.compare(no.SVM(PAIR, C=0.1), solvers, time_limit=0.2).rows
    assert [row.verdict for row in rows] == ["timeout", "failed", "failed", "stopped", "optimal"]
    assert "exit code 3" in rows[1].reason and "KeyError" in rows[2].reason
    assert rows[3].solution.claim == "optimal" and rows[4].solver == "lies #2"
    assert rows[4].solution.objective == pytest.approx(0.195)


SCRIPT = """
import pathlib, time
import novikov_opt as no

class Mine(no.solvers.Solver):
    def candidates(self, model, context):
        yield no.Candidate(coef=[0.05])

class Slow(no.solvers.Solver):
    def candidates(self, model, context):
        pathlib.Path("started").touch()
        yield time.sleep(600)

model = no.SVM(no.Dataset([[0.0], [1.0]], [0, 1]), C=0.1, constraints=lambda a, b: [a <= 0.05])
result = no.compare(model, [Mine(), Slow(), "auto"], time_limit=None)
print(result.interrupted, [(row.solver, row.verdict) for row in result.rows])
"""


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_keeps_the_rows_of_a_script_with_its_own_solver(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    with subprocess.Popen(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as script:
        deadline = time.monotonic() + 120
        while not (tmp_path / "started").exists() and script.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
        workers = psutil.Process(script.pid).children()
        script.send_signal(signal.SIGINT)
        assert script.communicate(timeout=20)[0].strip() == "True [('mine', 'optimal')]"
    assert workers and not any(worker.is_running() for worker in workers)


def test_corrections_stand_beside_their_bound_and_a_heuristic_beside_the_optimum():
    points = np.random.default_rng(0).normal(size=(12, 4))
    models = {
        "orthonormal": no.Separation.of_points(np.eye(7)),  # D = 1 and d₀ = 1/√7, so the bound is met
        "split": no.Bisection(points),
        "xor": no.Separation(no.Dataset([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])),
    }
    comparison = no.compare(models, repeats=1)
    frame = comparison.frame().set_index(["model", "solver"])
    assert frame.loc[("orthonormal", "novikoff"), "corrections"] == 7
    assert frame.loc[("orthonormal", "novikoff"), "correction_bound"] == pytest.approx(7)
    assert frame.loc[("xor", "novikoff"), "correction_bound"] == inf
    best, rough = (no.solve(models["split"], s, warn=False).objective for s in ("exact", "farthest-pair"))
    assert rough < best
    assert frame.loc[("split", "farthest-pair"), "shortfall"] == pytest.approx(1 - rough / best)
    assert f"{1 - rough / best:.2%}" in str(comparison) and "Corrections" in str(comparison)


def test_a_dask_cluster_gives_the_same_results():
    distributed = pytest.importorskip("distributed")
    models = [no.SVM(PAIR, C=C) for C in (0.1, 1.0)]
    own = solver_that(lambda: no.Candidate(coef=[0.0], details={"parent": os.getppid()}), "own")
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster) as client, joblib.parallel_config(backend="dask"):
        rows, workers = no.compare(models, ["auto", own]).rows, set(client.run(os.getpid).values())
    assert [row.solution.objective for row in rows] == pytest.approx([0.195, 0.2, 1.5, 2.0])
    assert {row.solution.details["parent"] for row in rows[1::2]} <= workers


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.tuples(*[st.none() | st.floats(1e-4, 9)] * 3), min_size=1, max_size=6))
def test_means_and_profiles_follow_their_definitions(times):
    def row(problem, solver, seconds):
        solution = seconds and SimpleNamespace(status=no.Status.OPTIMAL)
        return Row(str(problem), "primal", solver, 1e-6, solution=solution, seconds=seconds or np.nan)

    rows = [row(k, *pair) for k, own in enumerate(times) for pair in zip("abc", own, strict=True)]
    comparison = Comparison(tuple(rows), {}, time_limit=10.0)
    means, shares = comparison.means(shift=1).set_index("solver"), comparison.profiles()
    for solver, own in zip("abc", zip(*times, strict=True), strict=True):
        expected = np.prod([(t or 10) + 1 for t in own]) ** (1 / len(own)) - 1
        assert means.seconds[solver] == pytest.approx(expected) and means.failed[solver] == own.count(None)
        ratios = [t / min(filter(None, rivals)) for t, rivals in zip(own, times, strict=True) if t]
        assert shares[solver].tolist() == [sum(r <= tau for r in ratios) / len(own) for tau in shares.index]


def test_the_plots_draw_the_numbers(study):
    model = no.SVM(OVERLAPPING)
    ax = bounds(model, ["newton"], by="iteration", ax=Figure().subplots())
    upper, lower = (line.get_ydata() for line in ax.lines)
    assert len(upper) == len(list(no.iterate(model, "newton")))
    assert np.nanmin(upper) == 0 and -1e-6 <= np.nanmax(lower) <= 1e-12
    ax = profiles(study, 1e-6, ax=Figure().subplots())
    ends = {line.get_label().split(",")[0]: line.get_ydata()[-1] for line in ax.lines}
    assert ends["auto"] == 1 and ends["novikoff"] == 0
    with pytest.raises(ValueError, match="several"):
        bounds(study)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solvers": ["auto", "ospq"]}, "Did you mean 'osqp'"),
        ({"solvers": []}, "empty"),
        ({"tol": [1e-3, 2]}, "under 1"),
        ({"time_limit": 0}, "time_limit"),
        ({"repeats": 1.5}, "whole"),
    ],
)
def test_mistakes_are_refused_before_any_work(options, message):
    with pytest.raises(ValueError, match=message):
        no.compare(no.SVM(PAIR), **options)


def test_a_worker_passes_errors_on_and_outlives_a_timeout():
    with Worker() as worker:
        first = worker.call(os.getpid)
        with pytest.raises(ZeroDivisionError):
            worker.call(divmod, 1, 0)
        assert worker.call(os.getpid) == first
        with pytest.raises(TimeoutError):
            worker.call(time.sleep, 60, timeout=0.05)
        assert worker.call(os.getpid) != first and not psutil.pid_exists(first)


def test_nothing_reads_a_workers_requests_during_a_call():
    def readers():
        frames = sys._current_frames().values()
        return [frame.f_code.co_name for frame in frames if "load" in frame.f_code.co_names]

    with Worker() as worker:
        assert worker.call(readers) == []
        assert worker.call(lambda: sys.stdin.read(), timeout=60) == ""


ENDLESS = """
import os, pathlib, time
import novikov_opt as no
from sklearn.dummy import DummyClassifier

def started():
    pathlib.Path(f"{os.getpid()}.started").touch()

class Stuck(no.solvers.Solver):
    def candidates(self, model, context):
        yield started() or sum(range(10**13))  # inside C, holding the interpreter's lock

class Slow(DummyClassifier):
    def fit(self, X, y):
        started() or time.sleep(600)

data = no.generate.blobs(20)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a worker that is stuck in native code")
@pytest.mark.parametrize(
    "call",
    [
        "no.compare([no.SVM(data), no.SVM(data, C=2)], Stuck(), time_limit=None, n_jobs=2)",
        "no.validate(Slow(), data, n_jobs=2)",
    ],
)
def test_sigterm_leaves_no_process_behind(call, tmp_path):
    def is_live(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    def comes_true(condition):
        deadline = time.monotonic() + 90
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.05)
        return condition()

    with subprocess.Popen([sys.executable, "-c", ENDLESS + call], cwd=tmp_path) as script:
        began = comes_true(lambda: len(list(tmp_path.glob("*.started"))) == 2)
        workers = psutil.Process(script.pid).children(recursive=True)
        script.terminate()
    try:
        assert began and comes_true(lambda: not any(map(is_live, workers)))
    finally:
        for worker in filter(is_live, workers):
            worker.kill()
