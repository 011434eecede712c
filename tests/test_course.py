"""The course's pages and notebooks, and the solvers and plots that it uses. test_docs.py runs the pages' code."""

import ast
import json
import re
import sys
from base64 import b64decode
from pathlib import Path

import matplotlib
import nbformat
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.animation import AbstractMovieWriter
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

import novikov_opt as no
from novikov_opt.cli import course, main

COURSE = Path(__file__).parents[1] / "docs" / "course"
LESSONS = sorted(COURSE.glob("*-*.md"), key=lambda page: int(page.stem.partition("-")[0]))
PAGES = [COURSE / "index.md", *LESSONS]
CODE = re.compile(r"```python\n(.*?)\n```", re.DOTALL)
FOLD = re.compile(r"<details>.*?</details>", re.DOTALL)
DATA = no.generate.blobs(20, seed=2)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
each_solver = pytest.mark.parametrize("solver", ["platt", "central-path"])


@pytest.fixture(autouse=True)
def no_windows():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def notebooks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("course") / "new" / "lessons"
    assert main(["course", str(folder)]) == 0
    return folder


def test_the_index_lists_every_lesson():
    listed = re.findall(r"^\| \[.*?\]\((.+?)\)", PAGES[0].read_text("utf-8"), re.MULTILINE)
    assert listed == [lesson.name for lesson in LESSONS] and len(listed) == 11


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda page: page.stem)
def test_a_lesson_opens_with_its_picture_and_each_answer_is_put_to_its_check(lesson):
    text, *exercises = re.split(r"\n### Exercise \d\n", lesson.read_text("utf-8"))
    assert re.fullmatch(rf"!\[.+\]\(\.\./pictures/{lesson.stem}\.png\)", text.split("\n\n")[1])
    assert len(exercises) == 3
    for number, exercise in enumerate(exercises, 1):
        hint, answer = FOLD.findall(exercise)
        assert "<summary>Hint" in hint and "<summary>Answer" in answer
        assert f"def check_{number}(" in FOLD.sub("", exercise)
        assert ast.parse(CODE.search(answer)[1]).body[-1].value.func.id == f"check_{number}"


@each_page
def test_a_notebook_has_the_code_and_the_picture_and_keeps_the_answers_folded(page, notebooks):
    text, notebook = page.read_text("utf-8"), nbformat.read(notebooks / f"{page.stem}.ipynb", 4)
    nbformat.validate(notebook)
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    assert code == CODE.findall(FOLD.sub("", text))
    assert FOLD.findall(prose) == FOLD.findall(text)

    name = "readme.png" if page.stem == "index" else f"{page.stem}.png"
    (cell,) = (cell for cell in notebook.cells if "attachments" in cell)
    picture = b64decode(cell.attachments[name]["image/png"])
    assert picture == (COURSE.parent / "pictures" / name).read_bytes() and len(picture) < 60_000
    for link in re.findall(r"\]\((.+?)\)", prose):
        assert link == f"attachment:{name}" or (notebooks / link).is_file()


def test_a_students_notebook_is_kept_and_a_deleted_one_comes_back(tmp_path, capsys):
    main(["course", str(tmp_path)])
    (tmp_path / "3-svm.ipynb").write_text("my work")
    (tmp_path / "index.ipynb").unlink()
    capsys.readouterr()
    assert main(["course", str(tmp_path), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["written"] == ["index.ipynb"] and len(report["kept"]) == len(LESSONS)
    assert (tmp_path / "3-svm.ipynb").read_text() == "my work"


def test_the_command_explains_a_file_for_a_folder_and_missing_lessons(tmp_path, capsys, monkeypatch):
    (tmp_path / "file").touch()
    assert main(["course", str(tmp_path / "file")]) == 2 and "need a folder" in capsys.readouterr().err
    monkeypatch.setattr(course, "_PLACES", [tmp_path / "absent"])
    assert main(["course", str(tmp_path)]) == 2 and "no lessons" in capsys.readouterr().err


@each_solver
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_the_textbook_solvers_agree_with_libsvm(solver, kernel, form):
    rows = np.r_[:20, :3]  # some rows come twice, and some have no weight
    X, y, weights = DATA.X[rows], DATA.y[rows], np.arange(23) % 3
    data = no.Dataset(form(X), y).replace(weights=weights)
    model = no.SVM(data, C=2, kernel=no.RBF(gamma=0.5) if kernel == "rbf" else None)
    solution = no.solve(model, solver, tol=1e-9)
    live = weights > 0
    peer = SVC(C=2, kernel=kernel, gamma=0.5, tol=1e-9).fit(X[live], y[live], weights[live])
    assert solution.status == "optimal"
    assert solution.decision_function(X) == pytest.approx(peer.decision_function(X), abs=1e-3)


@each_solver
@pytest.mark.parametrize(
    "options", [{"C": np.inf}, {"intercept": False}, {"loss": no.Logistic()}, {"penalty": no.L1()}]
)
def test_the_textbook_solvers_refuse_other_models(solver, options):
    with pytest.raises(ValueError, match="the hinge, a ridge, an intercept and a finite C"):
        no.solve(no.SVM(DATA, **options), solver)


def own_points(model, solver):
    return [step.details["candidate"] for step in no.iterate(model, solver)]


def test_platt_moves_only_the_pair_that_it_names_and_always_climbs():
    before, value = np.zeros(20), 0.0
    for point in own_points(no.SVM(DATA), "platt"):
        after = point.multipliers
        assert set(np.flatnonzero(after != before)) == set(point.details["pair"])
        assert DATA.signs @ after == pytest.approx(0, abs=1e-12)
        climbed = after.sum() - np.sum(((DATA.signs * after) @ DATA.X) ** 2) / 2
        assert climbed > value - 1e-12
        before, value = after, climbed


def test_the_interior_points_are_strictly_inside_and_their_gap_is_at_most_2_n_tau():
    for point in own_points(no.SVM(DATA), "central-path"):
        a, multipliers = point.coef, point.multipliers
        assert 0 < multipliers.min() <= multipliers.max() < 1
        hinges = np.maximum(0, 1 - DATA.signs * (DATA.X @ a + point.intercept))
        assert 0 < a @ a + hinges.sum() - multipliers.sum() <= 40 * point.details["tau"]
    with pytest.raises(ValueError, match="centring must be under 1"):
        no.solvers.CentralPath(centring=1)


class Watcher(AbstractMovieWriter):
    """Plays an animation, and keeps what `look` returns at each frame."""

    def __init__(self, animation, look):
        super().__init__()
        self.look, self.seen = look, []
        animation.save("unused", writer=self)

    def setup(self, fig, outfile, dpi=None):
        self.fig = fig

    def grab_frame(self, **options):
        self.seen.append(self.look())

    def finish(self):
        pass


def labelled(ax, label):
    (artist,) = (artist for artist in ax.get_children() if artist.get_label() == label)
    return artist


def test_the_pairs_animation_shows_the_steps_worked_by_hand():
    # The first step joins rows 1 and 0 with η = 2/16. The second joins rows 2 and 0 with η = 1/4.
    # At the optimum only the two nearest rows have multipliers, and the decision is midway between them.
    data, (left, right) = no.Dataset([[5, 0], [9, 0], [7, 0]], [-1, 1, 1]), pyplot.subplots(1, 2)[1]

    def look():
        ringed, line = labelled(left, "the pair").get_offsets(), labelled(left, "decision").get_segments()
        return [bar.get_height() for bar in right.patches], ringed[:, 0].tolist(), np.vstack(line)[:, 0]

    first, second, *_, last = Watcher(no.plot.pairs(no.SVM(data), axes=(left, right)), look).seen
    assert first[:2] == ([1 / 8, 1 / 8, 0], [9, 5])
    assert second[:2] == ([3 / 8, 1 / 8, 1 / 4], [7, 5])
    assert last[0] == pytest.approx([1 / 2, 0, 1 / 2]) and last[2] == pytest.approx(6)


def test_the_central_path_ends_at_libsvms_curve_and_multipliers():
    left, right = pyplot.subplots(1, 2)[1]
    no.plot.central_path(no.SVM(DATA, kernel=no.RBF(gamma=0.5)), axes=(left, right))
    peer = SVC(gamma=0.5, tol=1e-9).fit(DATA.X, DATA.y)
    expected = np.bincount(peer.support_, np.abs(peer.dual_coef_[0]), 20)
    assert [trace.get_ydata()[-1] for trace in right.lines[:20]] == pytest.approx(expected, abs=1e-2)
    curve = np.vstack(labelled(left, "decision").get_segments())
    assert np.abs(peer.decision_function(curve)).max() < 1e-2


def test_the_alternation_shows_the_relevances_worked_by_hand_and_plays_in_a_notebook():
    model = no.Fusion(no.Dataset([[1, 0], [-1, 0]], [1, -1]), C=100, prior=no.Selective(3))
    animation = no.plot.alternation(model, ax=(ax := pyplot.subplots()[1]))
    seen = Watcher(animation, labelled(ax, "after").get_ydata).seen
    assert np.array(seen) == pytest.approx(np.array([[1, 1], [2, 1 / 2]]))
    assert animation._repr_html_().count("data:image/png") == 2


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: no.plot.pairs(DATA), TypeError, "such as SVM"),
        (lambda: no.plot.pairs(no.SVM(DATA), most=0), ValueError, "most"),
        (lambda: no.plot.central_path(no.SVM(no.generate.blobs(10, 3))), ValueError, "two features"),
        (lambda: no.plot.alternation(no.SVM(DATA)), TypeError, "such as Fusion"),
        (lambda: no.plot.alternation(no.SVM(DATA), "smo"), ValueError, "follows Gauss–Seidel"),
        (lambda: no.plot.sliders(DATA.X), TypeError, "as a Dataset"),
        (lambda: no.plot.sliders(no.generate.blobs(10, 3)), ValueError, "two features"),
        (lambda: no.plot.sliders(DATA, width=0), ValueError, "width"),
    ],
)
def test_a_plot_explains_what_it_cannot_draw(draw, error, message):
    with pytest.raises(error, match=message):
        draw()


def test_each_slider_redraws_the_multipliers(monkeypatch):
    figures = []

    def keep(figure, file, **options):
        figures.append(figure)
        file.write(bytes([len(figures)]))

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", keep)
    price, width, picture = no.plot.sliders(DATA, C=1, width=1).children
    price.value, width.value = 10, 2
    assert bytes(picture.value) == bytes([3]) and not pyplot.get_fignums()
    for figure, (C, sigma) in zip(figures, [(1, 1), (10, 1), (10, 2)], strict=True):
        K = np.exp(-cdist(DATA.X, DATA.X, "sqeuclidean") / (2 * sigma**2))
        peer = SVC(C=C, kernel="precomputed", tol=1e-9).fit(K, DATA.y)
        expected = np.bincount(peer.support_, np.abs(peer.dual_coef_[0]), 20)
        assert [bar.get_height() for bar in figure.axes[1].patches] == pytest.approx(expected, abs=1e-2)


def test_sliders_without_ipywidgets_say_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    with pytest.raises(ModuleNotFoundError, match=r"novikov-opt\[course\]"):
        no.plot.sliders(DATA)
