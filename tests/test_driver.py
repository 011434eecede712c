import itertools
import math
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import novikov_opt as no

MODEL = no.SVM(no.generate.blobs(60, 4))


class Scripted(no.solvers.Solver):
    def __init__(self, *steps):
        self.steps = steps

    def candidates(self, model, context):
        for step in itertools.chain(*self.steps):
            if isinstance(step, BaseException):
                raise step
            yield step


def test_a_solvers_claim_decides_nothing():
    with pytest.warns(no.NotCertifiedWarning, match="ended short"):
        solution = no.solve(MODEL, Scripted([no.Candidate(coef=np.ones(4), claim="optimal")]))
    assert (solution.status, solution.claim) == ("stopped", "optimal")
    assert solution.certificate.lower == pytest.approx(no.solve(MODEL).objective)


def test_the_best_of_each_bound_is_kept():
    best = no.solve(MODEL)
    steps = [
        no.Candidate(coef=best.coef, multipliers=np.zeros(60)),
        no.Candidate(coef=np.zeros(4), multipliers=best.multipliers),
    ]
    solution = no.solve(MODEL, Scripted(steps))
    assert solution.status == "optimal"
    assert solution.coef == pytest.approx(best.coef)


def test_an_endless_solver_stalls():
    solution = no.solve(MODEL, Scripted(itertools.repeat(no.Candidate(coef=np.ones(4)))), warn=False)
    assert solution.reason == "the solver stalled"


def test_ctrl_c_returns_the_best_point_so_far():
    steps = [no.Candidate(coef=np.ones(4), multipliers=np.full(60, 0.01), progress=0.5), KeyboardInterrupt()]
    solution = no.solve(MODEL, Scripted(steps), warn=False)
    assert (solution.status, solution.interrupted) == ("stopped", True)
    assert 0 < solution.certificate.gap < math.inf


def test_ctrl_c_in_nested_work_returns_its_best_point():
    inner = Scripted(
        [no.Candidate(coef=np.ones(4), multipliers=np.full(60, 0.01), progress=0.5), KeyboardInterrupt()]
    )
    solution = no.solve(
        no.Fusion(MODEL.data, prior=no.Selective(1)), no.solvers.GaussSeidel(inner), warn=False
    )
    assert (solution.status, solution.interrupted) == ("stopped", True)
    assert solution.coef == pytest.approx(np.ones(4))


def test_a_breakdown_is_reported():
    solution = no.solve(MODEL, Scripted([no.solvers.SolverError("no luck")]), warn=False)
    assert (solution.status, solution.reason) == ("failed", "the solver failed: no luck")


@pytest.mark.parametrize(
    "model",
    [
        no.SVM(no.generate.blobs(3000, 5)),
        no.SVM(no.generate.blobs(3000, 5), kernel=no.RBF()),
        no.Fusion(no.generate.blobs(300, 50), prior=no.Selective(100)),
        no.Separation(no.generate.blobs(3000, 15)),
    ],
    ids=repr,
)
def test_the_time_limit_returns_a_point(model):
    with pytest.warns(no.NotCertifiedWarning, match="time limit"):
        solution = no.solve(model, time_limit=1e-9)
    assert solution.status == "stopped"
    assert len(solution.predict(model.data.X)) == len(model.data)


def test_stepping_shows_the_bounds_closing():
    steps = list(no.iterate(no.SVM(no.generate.blobs(80, 4, distance=1))))
    gaps = [step.certificate.gap for step in steps]
    assert len(steps) > 3
    assert gaps[:-1] == sorted(gaps[:-1], reverse=True)
    assert steps[-1].status == "optimal"
    assert len(steps[-1].history) == len(steps)


def test_a_refusal_says_why_and_who_can():
    with pytest.raises(ValueError, match=r"libsvm cannot take this model: it has no hard margin.*newton"):
        no.solve(no.SVM(MODEL.data, C=math.inf), "libsvm")


@pytest.mark.parametrize("model", [MODEL, MODEL.dual("gram"), MODEL.dual("factored")])
def test_osqp_uses_a_start(model):
    assert (
        no.solve(model, "osqp", start=no.solve(MODEL)).iterations <= 25 < no.solve(model, "osqp").iterations
    )


def test_concurrent_solves_do_not_disturb_each_other():
    models = [no.SVM(no.generate.blobs(900, 4, seed=k), kernel=no.RBF() if k % 2 else None) for k in range(6)]
    alone, threads = [no.solve(model).objective for model in models], threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        assert [solution.objective for solution in pool.map(no.solve, models)] == pytest.approx(
            alone, rel=1e-12
        )
    assert threadpool_info() == threads


def run(code, **options):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result


def test_a_small_solve_imports_nothing_slow():
    code = "import sys, novikov_opt as no; no.solve(no.SVM(no.generate.blobs(270, 13))); print(*sys.modules)"
    assert not {"numba", "cvxpy", "sklearn", "pandas"} & set(run(code).stdout.split())


def test_a_long_solve_shows_a_bar():
    code = """
import time, novikov_opt as no
class Slow(no.solvers.Solver):
    def candidates(self, model, context):
        for k in range(14):
            time.sleep(0.1)
            yield no.Candidate(coef=[1, 1], progress=k / 14)
no.solve(no.SVM(no.generate.blobs()), Slow(), progress=True, warn=False)
"""
    assert "slow: " in run(code, env=os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"}).stderr


@pytest.mark.parametrize("writable", [True, False])
def test_compiled_code_is_cached_and_a_read_only_install_works(tmp_path, writable):
    package = tmp_path / "novikov_opt"
    shutil.copytree(Path(no.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    home = tmp_path / "home"
    if not writable:  # a file where each cache folder would go stops even root
        for folder in [home, *(path.parent / "__pycache__" for path in package.rglob("__init__.py"))]:
            folder.touch()
    kept = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env = kept | {"HOME": str(home), "XDG_CACHE_HOME": str(home / "cache")}
    code = "import novikov_opt as no; print(no.solve(no.SVM(no.generate.blobs(400), kernel=no.RBF())).status)"
    assert run(code, cwd=tmp_path, env=env).stdout == "optimal\n"
    assert any(package.rglob("*.nbi")) == writable


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_work_too_large_for_memory_is_refused_first():
    code = """
import resource, psutil, novikov_opt as no
model = no.SVM(no.generate.blobs(30_000), kernel=no.RBF())
import cvxpy
cap = psutil.Process().memory_info().vms + 2 * 10**9
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    no.solve(model.dual(), "clarabel")
except MemoryError as error:
    print(error)
"""
    assert "handing the model to CLARABEL needs 108 GB" in run(code).stdout
