"""Studies: exact counts under one rule, stores, seeds, papers, and other people's solvers."""

import importlib
import os
import re
import runpy
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter, deque
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.optimize import linprog

import novikov_opt as no
from novikov_opt.cli import main
from novikov_opt.composite.statement import latex_text
from novikov_opt.solvers.methods.textbook import _balanced_corner
from novikov_opt.studies.fingerprints import fingerprint, solver_fingerprint
from novikov_opt.studies.store import Store

DATA = no.generate.blobs(60, 3)
MODEL = no.SVM(DATA, C=0.1, intercept=False)
V = DATA.signs[:, None] * DATA.X


def ascent(tells_multipliers=True, step=1.0, log=None):
    class Ascent(no.solvers.Solver):
        def __init__(self):
            self.step = step

        def candidates(self, model, context):
            if log:
                with open(log, "a") as file:
                    file.write(f"{model.C}\n")
            rows, multipliers = model.data.signs[:, None] * model.data.X, np.zeros(len(model.data))
            length = self.step / np.linalg.norm(rows, 2) ** 2
            while True:
                multipliers = np.clip(
                    multipliers + length * (1 - rows @ (multipliers @ rows)), 0, model.costs
                )
                yield no.Candidate(
                    coef=multipliers @ rows, multipliers=multipliers if tells_multipliers else None
                )

    return Ascent()


def objective(a):
    return a @ a / 2 + 0.1 * np.maximum(0, 1 - V @ a).sum()


def test_counts_are_exact_and_do_not_depend_on_the_multipliers(tmp_path):
    tols, log = [1e-2, 1e-4, 1e-6], tmp_path / "log"
    study = no.compare(MODEL, [ascent(step=0.1, log=log), ascent(False, step=0.1)], tols, repeats=1)
    values = np.array(
        [objective(point.coef) for point in islice(ascent(step=0.1).candidates(MODEL, None), 20_000)]
    )
    optimum = MODEL.to_cvxpy().solve("CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-12)
    expected = [1 + int(np.argmax(1 - optimum / values <= tol)) for tol in tols]
    frame = study.frame()
    assert frame.iterations.tolist() == np.repeat(expected, 2).tolist() and expected[-1] > 200
    assert frame.solved.all() and frame.own_gap[1::2].isna().all() and frame.own_gap[::2].notna().all()
    assert (
        set(frame.borrowed[1::2]) == {"lower"}
        and "borrowed" in str(study)
        and "borrowed" in str(study.rows[1].solution)
    )
    assert log.read_text() == "0.1\n"  # one run served the three tolerances
    assert all(step.lower == -np.inf for step in study.rows[1].solution.history)


def test_a_solver_that_looks_at_the_tolerance_runs_for_each():
    class Aims(no.solvers.Solver):
        def candidates(self, model, context):
            yield replace(context.solve(model).point, details={"aim": context.tol})

    assert [row.solution.details["aim"] for row in no.compare(MODEL, Aims(), [1e-2, 1e-5]).rows] == [
        1e-2,
        1e-5,
    ]


def test_checks_are_off_the_clock_and_steps_are_limited():
    class Slow(no.SVM):
        def upper_of(self, candidate):
            time.sleep(0.05)
            return super().upper_of(candidate)

    (row,) = no.compare(
        Slow(DATA, 0.1, intercept=False), ascent(step=1e-6), time_limit=0.3, max_steps=110, repeats=1
    ).rows
    assert (row.verdict, row.solution.iterations) == ("stopped", 110) and "110 steps" in row.reason


def test_iterate_finishes_a_slow_method_that_solve_finishes():
    slow = ascent(False, step=0.02)
    last = deque(no.iterate(MODEL, slow, 1e-4), maxlen=1)[0]
    assert last.status == no.solve(MODEL, slow, 1e-4).status == "optimal" and last.iterations > 1000


def test_settings_tell_equal_names_apart_and_a_borrowed_bound_is_marked():
    ax = no.plot.bounds(MODEL, [ascent(step=1), ascent(False, step=0.5)], steps=20, ax=Figure().subplots())
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    assert legend == ["ascent(step=1)", "ascent(step=0.5)", "ascent(step=0.5): borrowed bound", "tolerance"]


@pytest.mark.parametrize("solver", ["pegasos", "frank-wolfe", "admm"])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_baselines_reach_cvxpys_optimum(solver, intercept):
    model = no.SVM(DATA.replace(weights=np.arange(60) % 3), C=0.1, intercept=intercept)
    solution = no.solve(model, solver, 1e-3)
    assert solution.status == "optimal" and solution.objective == pytest.approx(
        model.to_cvxpy().solve(), rel=1.1e-3
    )


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    st.lists(
        st.tuples(st.integers(-9, 9), st.sampled_from([-1, 1]), st.integers(0, 5)), min_size=1, max_size=8
    )
)
def test_frank_wolfes_corner_solves_its_linear_program(rows):
    gradient, g, c = np.array(rows, float).T
    corner = _balanced_corner(gradient, g, c)
    best = linprog(-gradient, A_eq=[g], b_eq=[0], bounds=[(0, own) for own in c])
    assert (
        gradient @ corner == pytest.approx(-best.fun)
        and g @ corner == 0
        and (corner >= 0).all()
        and (corner <= c).all()
    )


def noisy():
    class Noisy(no.solvers.Solver):
        def candidates(self, model, context):
            hoard = np.ones(12_500_000)  # 100 MB
            time.sleep(0.05)
            best = context.solve(model).coef
            for k in range(1, 10**6):
                yield no.Candidate(coef=best + hoard[0] * np.random.normal(size=3) / k)

    return Noisy()


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    store = tmp_path_factory.mktemp("study") / "study.db"
    models = {"a_b & 50% γ": MODEL, "[second]": replace(MODEL, C=1.0)}
    return no.compare(
        models, ["pegasos", noisy(), "admm"], [1e-1, 1e-2], seeds=3, repeats=1, store=store
    ), store


def test_only_solvers_that_use_chance_are_repeated(seeded):
    frame, medians = seeded[0].frame(), seeded[0].medians().set_index(["model", "tol", "solver"])
    assert Counter(frame.solver) == {"pegasos": 12, "noisy": 12, "admm": 4} and frame.solved.all()
    counts = frame.query("solver == 'pegasos' and tol == 0.01 and model == '[second]'").iterations
    cell = medians.loc["[second]", 0.01, "pegasos"]
    assert [cell.iterations_low, cell.iterations, cell.iterations_high] == sorted(
        counts
    ) and counts.nunique() > 1
    assert f"{cell.iterations:.0f} ({counts.min()}–{counts.max()})" in str(seeded[0])
    assert (
        90 < frame[frame.solver == "noisy"].peak_mb.median() < 130
        and frame[frame.solver == "admm"].peak_mb.max() < 20
    )
    again = no.compare(replace(MODEL, C=1.0), "pegasos", 0.01, seeds=[1], repeats=1)
    assert again.rows[0].solution.iterations == counts.iloc[1]


def test_a_store_gives_every_table_and_figure_with_no_model(seeded, tmp_path):
    study, loaded = seeded[0], no.load_study(seeded[1])
    assert not loaded.models and loaded.frame().equals(study.frame())
    assert loaded.table(timings=True) == study.table(timings=True) and loaded.to_latex() == study.to_latex()
    table, costs = loaded.to_latex(by="iterations", tol=0.01), loaded.summary("iterations", 0.01)
    assert r"{a\_b \& 50\% ${\gamma}$}" in table and "{[second]}" in table and r"\toprule" in table
    assert table.count(r"\textbf") == (costs.eq(costs.min(axis=1), axis=0)).sum(axis=None).sum()
    assert (
        loaded.profiles(0.01, "iterations").iloc[0].tolist()
        == costs.eq(costs.min(axis=1), axis=0).mean().tolist()
    )
    paths = loaded.figures(tmp_path / "figures", "[second]")
    assert len(paths) == 4 and all(path.read_bytes().startswith(b"%PDF") for path in paths)
    ax = no.plot.convergence(loaded, "[second]", by="iterations", ax=Figure().subplots())
    assert len(ax.lines) == 7 + 2 and all(line.get_ydata()[-1] <= 0.0102 for line in ax.lines[:7])
    loaded.report(tmp_path / "page.html", problems=[])
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.index("Summary") < page.index("Contents") < page.index("minimise")


def test_stores_merge_and_keep_machines_apart(seeded, tmp_path):
    with Store(seeded[1]) as ours, Store(tmp_path / "other.db", create=True) as theirs:
        theirs.add_problems(ours.problems())
        for kept in ours.runs():
            theirs.add(kept._replace(row=replace(kept.row, machine="slower", seconds=100 * kept.row.seconds)))
    assert len(no.load_study(seeded[1], seeded[1]).rows) == len(seeded[0].rows)
    both = no.load_study([seeded[1], tmp_path / "other.db"])
    means, profiles = both.means(shift=0).set_index(["tol", "solver"]), both.profiles()
    assert (
        means.relative[0.1, "admm @2"] == pytest.approx(means.relative[0.1, "admm @1"])
        and not means.skipped.any()
    )
    assert profiles["admm @1"].iloc[[0, -1]].tolist() == profiles["admm @2"].iloc[
        [0, -1]
    ].tolist() and "@2 ran on slower" in str(both)


def test_only_what_is_new_is_run(tmp_path):
    log, store = tmp_path / "log", tmp_path / "study.db"

    def new_runs(models=MODEL, step=1.0, **options):
        log.write_text("")
        study = no.compare(
            models, ascent(step=step, log=str(log)), **{"tol": 1e-2, "repeats": 1} | options, store=store
        )
        assert (study.rows[0].solution.predict(DATA.X) == DATA.y).mean() > 0.7
        return log.read_text().split()

    assert (
        new_runs() == ["0.1"]
        and new_runs({"renamed": no.SVM(no.generate.blobs(60, 3), 0.1, intercept=False)}) == []
    )
    assert new_runs([MODEL, replace(MODEL, C=0.2)]) == ["0.2"]
    assert new_runs(step=0.5) == new_runs(tol=[1e-2, 1e-3]) == ["0.1"] and new_runs(tol=1e-3) == []
    assert {row.solver for row in no.load_study(store).rows} == {"ascent(step=1)", "ascent(step=0.5)"}
    # Other code under the same name and settings.
    no.compare(MODEL, ascent(False, 0.5), 1e-2, repeats=1, store=store)
    assert {row.solver for row in no.load_study(store).rows} == {
        "ascent(step=1)",
        "ascent(step=0.5)",
        "ascent (earlier)",
    }


SOURCE = """
import numpy as np, novikov_opt as no
RATE = 0.5
def helper(x):
    return RATE * x
class Mine(no.solvers.Solver):
    def candidates(self, model, context):
        yield no.Candidate(coef=helper(np.ones(3)))
"""


def test_a_fingerprint_follows_the_code_and_the_data_and_nothing_else():
    def of_source(text):
        exec(text, names := {"__name__": "__main__"})
        return solver_fingerprint(names["Mine"]())

    assert of_source(SOURCE) == of_source(f"# a comment\n\nOTHER = 3\n{SOURCE}")
    changes = ("0.5", "0.6"), ("RATE * x", "RATE / x"), ("ones", "zeros")
    assert len({of_source(SOURCE), *(of_source(SOURCE.replace(*change)) for change in changes)}) == 4

    def stated(limit, atom=cp.norm1):
        a = cp.Variable(3)
        return no.from_cvxpy(cp.Problem(cp.Minimize(cp.sum(cp.pos(1 - V @ a)) + atom(a)), [a <= limit]))

    def models():
        moved = DATA.replace(X=DATA.X + 1e-12 * np.eye(60, 3))
        yield from (
            MODEL,
            replace(MODEL, data=moved),
            replace(MODEL, kernel=no.RBF()),
            replace(MODEL, loss=no.Logistic()),
        )
        yield from (replace(MODEL, constraints=lambda a, b, top=top: [a <= top]) for top in (1, 2))
        yield from (stated(1), stated(2), stated(1, cp.log_sum_exp), stated(2, cp.log_sum_exp))
        yield from (no.Separation(DATA), no.Fusion(DATA), no.Bisection(DATA.X[:8]))

    fresh, used = [*map(fingerprint, models())], [*models()]
    for model in used:
        no.solve(model, warn=False)
    assert len({*fresh}) == len(fresh) and fresh == [*map(fingerprint, used)]


SCHEDULED = """
from dataclasses import dataclass
import novikov_opt as no
from novikov_opt.studies.fingerprints import solver_fingerprint

@dataclass
class Schedule:
    first: float
    def step(self, k):
        return self.first / k

@dataclass
class Mine(no.solvers.Solver):
    step: object
    def candidates(self, model, context):
        yield no.Candidate(coef=[self.step(1)])

print(*(solver_fingerprint(Mine(Schedule(first).step)) for first in (1, 2)))
"""


def test_a_fingerprint_follows_the_object_of_a_method_and_is_the_same_in_each_process():
    first, second = (subprocess.check_output([sys.executable, "-c", SCHEDULED]).split() for _ in range(2))
    assert first == second and len({*first}) == 2


def test_a_fingerprint_sees_slices_and_is_not_changed_by_a_look_at_annotations():
    def made(end):
        exec(
            f"class Rule:\n rate: float = 1\n def step(self, x): return x[:{end}]",
            names := {"__name__": "__main__"},
        )
        return names["Rule"]

    before = fingerprint(rule := made(2))
    assert rule.__annotations__ == {"rate": float}
    assert before == fingerprint(rule) != fingerprint(made(3))


def test_a_fingerprint_follows_imports_and_wrappers(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "near.py").write_text("from far import RATE\n")
    source = SOURCE.replace("def helper", "@__import__('functools').cache\ndef helper").replace(
        "    return RATE", "    import near\n    return RATE"
    )
    found = set()
    for rate, text in ((1, source), (1, source), (22, source), (22, source.replace("RATE * x", "RATE + x"))):
        (tmp_path / "far.py").write_text(f"RATE = {rate}\n")
        importlib.invalidate_caches()
        exec(text, names := {"__name__": "__main__"})
        found.add(solver_fingerprint(names["Mine"]()))
    assert len(found) == 3


def test_slips_of_a_solver_give_no_false_row_and_a_mishap_is_tried_again(tmp_path):
    best = no.solve(MODEL).point

    def solver(name, act):
        def candidates(self, model, context):
            act(model)
            for _ in range(int.from_bytes(os.urandom(2)) % 3000 * (name == "lucky")):
                yield no.Candidate(coef=np.zeros(3))
            yield best

        return type(name, (no.solvers.Solver,), {"candidates": candidates})()

    needed = str(tmp_path / "needed")
    solvers = [
        solver("rows", lambda model: np.multiply(model.data.X, 2, out=model.data.X)),
        solver("costs", lambda model: np.multiply(model.costs, 2, out=model.costs)),
        solver("late", lambda model: time.sleep(1.1)),
        solver("needy", lambda model: os.stat(needed)),
    ]
    rows = no.compare(MODEL, solvers, time_limit=1, repeats=1, store=tmp_path / "s.db").rows
    assert [row.verdict for row in rows] == ["failed", "failed", "timeout", "failed"] and "in place" in rows[
        0
    ].reason
    Path(needed).touch()
    assert no.compare(MODEL, solvers, time_limit=1, repeats=1, store=tmp_path / "s.db").rows[3].solved
    assert [row.solved for row in no.load_study(tmp_path / "s.db").rows] == [False, False, False, True]
    assert "cannot seed" in str(no.compare(MODEL, solver("lucky", lambda model: None)))


KILLED = """
import os, signal, pathlib, novikov_opt as no
class Mine(no.solvers.Solver):
    def candidates(self, model, context):
        if model.C == 3 and not os.path.exists("killed"):
            pathlib.Path("killed").touch()
            os.kill(os.getppid(), signal.SIGKILL)
            signal.pause()
        with open("log", "a") as log:
            print(model.C, file=log)
        yield context.solve(model).point
models = [no.SVM(no.generate.blobs(30), C) for C in (1, 2, 3, 4)]
print(len(no.compare(models, Mine(), repeats=1, store="study.db").rows))
"""


@pytest.mark.skipif(os.name != "posix", reason="sends SIGKILL")
def test_a_killed_study_resumes_with_nothing_lost_or_run_twice(tmp_path):
    (tmp_path / "study.py").write_text(KILLED)
    assert subprocess.run([sys.executable, "study.py"], cwd=tmp_path).returncode == -signal.SIGKILL
    assert len(no.load_study(tmp_path / "study.db").rows) == 2
    assert subprocess.run([sys.executable, "study.py"], cwd=tmp_path, capture_output=True).stdout == b"4\n"
    assert (tmp_path / "log").read_text().split() == ["1", "2", "3", "4"]


def test_the_first_version_of_a_store_still_opens():
    study = no.load_study(Path(__file__).parent / "fixtures" / "study-v1.db")
    assert study.frame().verdict.tolist() == ["optimal"] * 3 + ["refused"] and "Linear SVM" in str(study)
    # For the points 0 and 1 under C = 0.1, a = 0.1 and the optimum is 0.195.
    assert study.rows[0].solution.objective == pytest.approx(0.195) and study.rows[
        0
    ].solution.point.coef == pytest.approx([0.1])


def changed(statement):
    def change(path):
        with sqlite3.connect(path) as base:
            base.execute(statement)
        base.close()

    return change


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (changed("PRAGMA user_version = 2"), "version 2.*upgrade"),
        (changed("PRAGMA application_id = 7"), "not a study's store"),
        (changed("UPDATE runs SET about = replace(about, '0.1', '0.2')"), "damaged.*checksum"),
        (changed("DROP TABLE problems"), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
        (lambda path: path.write_text("a,b\n1,2\n"), "not a study's store"),
        (lambda path: path.write_text("a"), "not a study's store"),
    ],
)
def test_a_file_that_is_no_sound_store_is_refused_and_left_alone(harm, message, tmp_path):
    harm(path := Path(shutil.copy(Path(__file__).parent / "fixtures" / "study-v1.db", tmp_path)))
    before = path.read_bytes()
    for use in (no.load_study, lambda path: no.compare(MODEL, "auto", store=path)):
        with pytest.raises(ValueError, match=message):
            use(path)
    assert path.read_bytes() == before


def test_a_solver_comes_by_an_entry_point_or_from_a_file(tmp_path, monkeypatch, capsys):
    source = "import novikov_opt as no\nclass Outside(no.solvers.Solver):\n"
    source += "    def candidates(self, model, context):\n"
    (tmp_path / "outside.py").write_text(source + "        yield context.solve(model).point\n")
    (about := tmp_path / "outside-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: outside\nVersion: 1\n")
    (about / "entry_points.txt").write_text(
        "[novikov_opt.solvers]\nplugged = outside:Outside\nbroken = absent:Gone\n"
    )
    models = "import novikov_opt as no\nmodels = {C: no.SVM(no.generate.blobs(30), C) for C in (1, 2)}"
    (tmp_path / "models.py").write_text(models)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    with pytest.warns(UserWarning, match="'broken'.*cannot be loaded"):
        assert "plugged" in no.solvers.available(MODEL)
    assert (
        main(
            [
                "compare",
                "models.py",
                "--solvers",
                "plugged,outside.py",
                "--repeats",
                "1",
                "--store",
                "s.db",
                "--jobs",
                "2",
            ]
        )
        == 0
    )
    table = capsys.readouterr().out
    assert (
        main(["study", "s.db", "--latex", "t.tex", "--by", "iterations"]) == 0
        and "plugged" in capsys.readouterr().out
    )
    assert "plugged" in table and "outside" in Path("t.tex").read_text()
    assert (
        main(["compare", "models.py", "-C", "2"]) == 2 and "states its own models" in capsys.readouterr().err
    )


def test_the_suite_is_hard_in_the_ways_that_it_names():
    models = runpy.run_path(str(Path(__file__).parents[1] / "problems" / "suite.py"))["models"]
    X = {name: model.data.X for name, model in models.items()}
    assert np.linalg.cond(X["scale 1e4"]) > 5e3 and np.linalg.matrix_rank(X["rank 2 of 40"]) == 2
    assert (
        len(np.unique(X["ties, coarse grid"], axis=0)) < 70 and models["imbalance 1:49"].data.y.mean() == 0.02
    )
    assert all(no.solve(model, tol=1e-8).status == "optimal" for model in models.values())


@settings(derandomize=True, deadline=None)
@given(st.text("ab \\{}$&#_%^~<>|-γ²\n"))
def test_no_name_is_left_for_latex_to_obey(name):
    bare = re.sub(r"\\[{}$&#_%]|\\text[a-z]+\{\}|\$\{.*?\}\$|-\{\}", "", latex_text(name))
    assert not set(bare) & set("\\{}$&#_%^~<>|γ²\n")
