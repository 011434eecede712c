import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, NuSVC, OneClassSVM

import novikov_opt as no
from novikov_opt.estimators import (
    HierarchicalNormalClassifier,
    NuSVMClassifier,
    OneClassDetector,
    PerceptronClassifier,
    SVMClassifier,
    SVMRegressor,
)
from novikov_opt.studies.comparison import Comparison

BLOBS = no.generate.blobs(40)
CORNERS = [[0, 0], [0, 1], [1, 0], [1, 1]]


@pytest.fixture(autouse=True)
def headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def drawn(ax):
    return {str(artist.get_label()): artist for artist in ax.get_children()}


def test_a_linear_decision_has_its_geometry():
    peer = SVC(kernel="linear", tol=1e-8).fit(BLOBS.X, BLOBS.y)
    _, ax = plt.subplots()
    assert no.plot.decision(no.SVM(BLOBS), ax=ax) is ax
    parts = drawn(ax)
    for name, level in (("decision", 0), ("margin", 1)):
        scores = peer.decision_function(np.vstack(parts[name].get_segments()))
        assert np.abs(scores) == pytest.approx(level, abs=1e-3)
    assert np.array_equal(parts["support vector"].get_offsets(), BLOBS.X[np.sort(peer.support_)])
    starts, ends = np.transpose(parts["slack"].get_segments(), (1, 0, 2))
    slacks = 1 - BLOBS.signs * peer.decision_function(BLOBS.X)
    expected = np.sort(slacks[slacks > 0.01]) / np.linalg.norm(peer.coef_)
    assert np.sort(np.linalg.norm(ends - starts, axis=1)) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("classifier", "has_margin"),
    [
        (SVMClassifier(), True),
        (make_pipeline(StandardScaler(), SVC()), True),
        (LogisticRegression(), False),
        (SVMClassifier(loss=no.Logistic()), False),
        (HierarchicalNormalClassifier(), False),
        (PerceptronClassifier(), False),
    ],
)
@pytest.mark.filterwarnings("error:X does not have valid feature names")
def test_only_an_svm_has_margins(classifier, has_margin):
    data = no.generate.separable(30)
    frame = pd.DataFrame(data.X, columns=["p", "q"])
    parts = drawn(no.plot.decision(classifier.fit(frame, data.y), no.Dataset(frame, data.y)))
    assert parts["decision"].get_segments() and ("margin" in parts) == has_margin


@pytest.mark.parametrize("dual", [False, True])
def test_a_model_under_the_logistic_loss_has_no_margins(dual):
    model = no.SVM(BLOBS, loss=no.Logistic())
    parts = drawn(no.plot.decision(model.dual() if dual else model))
    assert parts["decision"].get_segments() and "margin" not in parts


def test_many_classes_and_sparse_rows():
    X, y = load_iris(return_X_y=True)
    data = no.Dataset(sparse.csr_array(X[:, 2:]), y)
    ax = no.plot.decision(LogisticRegression().fit(X[:, 2:], y), data)
    assert len(np.unique(ax.images[0].get_array().reshape(-1, 4), axis=0)) == 3
    assert np.array_equal(drawn(ax)["class 2"].get_offsets(), X[y == 2, 2:])


def test_names_stay_text():
    names = [r"$\oops$", "_$^$"]  # as mathtext, both would fail to draw
    data = no.Dataset(BLOBS.X, np.array(names)[BLOBS.y], feature_names=names)
    wide = no.Dataset(np.tile(BLOBS.X, 20), data.y)
    table = no.path(lambda C: no.SVM(data, C=C), [0.1, 1])
    for ax in (
        no.plot.decision(no.SVM(data)),
        no.plot.hull(no.Separation(data)),
        no.plot.coefficients([1, 2], data),
        no.plot.coefficients(np.ones(40), wide),
        no.plot.path(table, data=data, parameter=names[0]),
    ):
        ax.figure.canvas.draw()
    assert len(ax.get_legend().get_texts()) == 2


@pytest.mark.parametrize(
    ("model", "gamma"),
    [
        (no.Separation.of_points([[2, 0], [-1, 2], [-1, -2]]), 1),
        (no.Separation.of_points([[2], [3]]), -2),
        (no.Separation.of_points([[1, 0], [-1, 0]]), 0),
        (no.Separation.of_points(np.eye(9)), -1 / 3),
        (no.Separation(no.Dataset(CORNERS, [1, 1, 1, 0])), -(17**-0.5)),
        (no.Separation(no.Dataset(CORNERS, [0, 1, 1, 0])), 17**-0.5),
        (no.Separation(no.Dataset(CORNERS, [0, 1, 1, 0]), no.RBF(100), intercept=False), -0.5),
    ],
)
def test_the_hull_is_gamma_from_the_origin(model, gamma):
    parts = drawn(no.plot.hull(model))
    (foot,) = (line.get_xydata()[1] for name, line in parts.items() if name.startswith("γ"))
    assert np.linalg.norm(foot) == pytest.approx(abs(gamma), abs=1e-5)
    assert (parts["hull"].get_xy() @ foot * -np.sign(gamma)).min() == pytest.approx(
        -gamma * abs(gamma), abs=1e-5
    )


def perceptron(data):
    V, planes = data.signs[:, None] * np.column_stack([np.ones(len(data)), data.X]), [np.zeros(3)]
    while (V @ planes[-1] <= 0).any():
        for v in V:
            planes += [planes[-1] + v] if v @ planes[-1] <= 0 else []
    return np.array(planes[1:])


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_the_proof_shows_the_perceptron_between_its_bounds(seed):
    data = no.generate.separable(20, seed=seed)
    parts = drawn(no.plot.novikoff(no.Separation(data)))
    k, lengths = parts["‖w‖"].get_data()
    assert lengths == pytest.approx(np.linalg.norm(perceptron(data), axis=1))
    margin, radius = parts["t·d₀"].get_ydata()[0], parts["D√t"].get_ydata()[0]
    assert np.all(k * margin <= lengths) and np.all(lengths <= radius * np.sqrt(k) + 1e-12)
    plt.close("all")


def test_orthonormal_points_meet_the_bound_and_overlapping_ones_have_none():
    parts = drawn(no.plot.novikoff(no.Separation.of_points(np.eye(9))))
    assert parts["‖w‖"].get_xydata()[-1] == pytest.approx([9, 3]) and "D²/d₀² = 9" in parts
    parts = drawn(no.plot.novikoff(no.Separation(no.Dataset(CORNERS, [0, 1, 1, 0])), most=12))
    assert "t·d₀" not in parts and len(parts["‖w‖"].get_xdata()) == 12


def test_the_animation_has_a_frame_for_each_correction(tmp_path):
    data = no.generate.separable(40, margin=0.1, seed=3)
    planes, (_, ax) = perceptron(data), plt.subplots(figsize=(3, 2))
    animation = no.plot.corrections(no.Separation(data), ax=ax)
    animation.save(tmp_path / "run.gif", writer="pillow")
    with Image.open(tmp_path / "run.gif") as film:
        assert film.n_frames == len(planes)
    for name, plane in (("after", planes[-1]), ("before", planes[-2])):
        assert drawn(ax)[name].get_segments()[0] @ plane[1:] == pytest.approx(-plane[0])
    assert "0 of 40" in ax.get_title()
    assert animation._repr_html_().count("data:image/png") == len(planes)


def test_the_animation_does_not_count_rows_of_weight_zero():
    data, (_, ax) = no.generate.separable(10), plt.subplots()
    no.plot.corrections(no.Separation(data.replace(weights=np.arange(10))), ax=ax).to_jshtml()
    assert "0 of 9 rows" in ax.get_title()


def test_a_spectrum_follows_its_positions_over_weighted_means():
    rng = np.random.default_rng(0)
    X, positions, weights = rng.normal(size=(6, 40)), rng.permutation(40) + 900, np.arange(1, 7)
    data = no.Dataset(X, [0, 0, 0, 1, 1, 1], weights, positions=positions)
    solution, order = no.solve(no.SVM(data)), positions.argsort()
    ax = no.plot.coefficients(solution, data)
    assert np.array_equal(drawn(ax)["coefficient"].get_data(), [positions[order], solution.coef[order]])
    mean = drawn(ax.figure.axes[1])["mean of class 1"].get_ydata()
    assert mean == pytest.approx(np.average(X[3:], 0, weights[3:])[order])
    image = no.plot.coefficients(solution, grid=no.Grid(5, 8)).images[0]
    assert np.array_equal(image.get_array(), solution.coef.reshape(5, 8)) and image.norm(0) == 0.5


def test_kernels_relevances_are_named_bars():
    kernels = [no.Linear(), no.RBF()]
    solution = no.solve(no.Fusion(BLOBS, kernels=kernels))
    classifier = no.estimators.KernelFusionClassifier(kernels).fit(BLOBS.X, BLOBS.y)
    for fitted, values in ((solution, solution.relevance), (classifier, classifier.relevance_)):
        ax = no.plot.relevances(fitted, BLOBS)
        assert [bar.get_width() for bar in ax.patches] == list(values)
        assert [tick.get_text()[:8] for tick in ax.get_yticklabels()] == ["kernel 0", "kernel 1"]


def test_a_path():
    table = no.path(lambda C: no.SVM(BLOBS, C=C), [0.01, 1, 100, np.inf])
    ax = no.plot.path(table[:3])
    peers = [SVC(kernel="linear", C=C, tol=1e-8).fit(BLOBS.X, BLOBS.y).coef_[0, 1] for C in table.value[:3]]
    assert drawn(ax)["x1"].get_ydata() == pytest.approx(peers, rel=1e-2) and ax.get_xscale() == "log"
    assert len(drawn(no.plot.path(table))["x1"].get_ydata()) == 3  # the hard margin is infeasible
    assert list(no.plot.path(table[:3], "objective").lines[0].get_ydata()) == list(table.objective[:3])
    with pytest.raises(ValueError, match="2 coefficients, but the data has 3"):
        no.plot.path(table, data=no.generate.blobs(10, 3))


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_each_plane_is_drawn_only_where_rows_reach_it(seed):
    data = no.generate.rings(40, noise=0.2, seed=seed)
    classifier = HierarchicalNormalClassifier().fit(data.X, data.y)
    tree, parts, met = classifier.hierarchies_[0], drawn(no.plot.planes(classifier, data, label=0)), []
    for name in set(classifier.planes().query("`class` == 0").operation):
        for start, end in parts[name].get_segments():
            for x in (0.999 * start + 0.001 * end, 0.001 * start + 0.999 * end):
                node = 0
                while abs(height := tree.coef[node] @ x + tree.intercept[node]) > 1e-10:
                    node = tree.children[node, int(height > 0)]
                met.append(node)
    assert sorted(met) == sorted(2 * list(range(len(tree.coef))))
    plt.close("all")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: no.plot.decision(no.SVM(no.generate.blobs(10, 3))), "two features, but the data has 3"),
        (lambda: no.plot.decision(no.solve(no.SVM(BLOBS))), "needs the rows"),
        (lambda: no.plot.decision(no.SVM(BLOBS, C=np.inf)), "infeasible"),
        (lambda: no.plot.hull(no.SVM(BLOBS)), "Separation"),
        (lambda: no.plot.corrections(no.Separation(BLOBS), "osqp"), "follows a perceptron"),
        (lambda: no.plot.coefficients(no.solve(no.SVM(BLOBS, kernel=no.RBF()))), "with a kernel"),
        (lambda: no.plot.coefficients([1, 2, 3], BLOBS), "3 coefficients, but the data has 2"),
        (lambda: no.plot.coefficients([1, 2, 3], grid=no.Grid(2, 2)), "4 cells"),
        (lambda: no.plot.relevances(no.solve(no.SVM(BLOBS))), "has no relevances"),
        (lambda: no.plot.planes(SVC(), BLOBS), "HierarchicalNormalClassifier"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_profiles_without_matplotlib_names_the_extra(monkeypatch):
    for name in ("pyplot", "ticker"):
        monkeypatch.setitem(sys.modules, f"matplotlib.{name}", None)
    with pytest.raises(ModuleNotFoundError, match=r"novikov-opt\[plot\]"):
        no.plot.profiles(Comparison((), {}, 1.0))


def test_without_matplotlib_the_error_names_the_extra():
    code = "import sys; sys.modules['matplotlib'] = None; import novikov_opt as no; no.plot.coefficients([1])"
    assert (
        "novikov-opt[plot]"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


@pytest.mark.parametrize("as_model", [True, False])
def test_a_nu_svm_has_its_margins_at_rho(as_model):
    peer = NuSVC(nu=0.5, kernel="linear", tol=1e-8).fit(BLOBS.X, BLOBS.y)
    fitted = (
        no.NuSVM(BLOBS, 0.5) if as_model else NuSVMClassifier(nu=0.5, kernel="linear").fit(BLOBS.X, BLOBS.y)
    )
    parts = drawn(no.plot.decision(fitted, BLOBS))
    for name, level in (("decision", 0), ("margin", 1)):  # LIBSVM's scores are in units of ρ
        scores = peer.decision_function(np.vstack(parts[name].get_segments()))
        assert np.abs(scores) == pytest.approx(level, abs=1e-3)
    assert np.array_equal(parts["support vector"].get_offsets(), BLOBS.X[np.sort(peer.support_)])


@pytest.mark.parametrize("as_model", [True, False])
def test_a_one_class_model_rings_the_rows_outside(as_model):
    peer = OneClassSVM(nu=0.3, gamma=0.3, tol=1e-8).fit(BLOBS.X)
    model = no.OneClassSVM(BLOBS, 0.3, no.RBF(0.3))
    ax = no.plot.decision(model if as_model else OneClassDetector(nu=0.3, gamma=0.3).fit(BLOBS.X), BLOBS)
    parts = drawn(ax)
    assert peer.decision_function(np.vstack(parts["boundary"].get_segments())) == pytest.approx(0, abs=1e-3)
    assert np.array_equal(parts["outside"].get_offsets(), BLOBS.X[peer.decision_function(BLOBS.X) < -1e-5])
    assert np.array_equal(parts["row"].get_offsets(), BLOBS.X)
    left, right, bottom, top = ax.images[0].get_extent()
    tinted = ax.images[0].get_array()[::21, ::21, 3] > 0
    grid = np.meshgrid(np.linspace(left, right, 20), np.linspace(bottom, top, 20))
    assert np.array_equal(tinted.ravel(), peer.predict(np.reshape(grid, (2, -1)).T) == 1)


@pytest.mark.parametrize("kind", ["model", "dual", "estimator", "solution"])
def test_a_regression_is_drawn_in_its_tube(kind):
    x = np.linspace(-2, 2, 30)[:, None]
    y = np.sin(2 * x[:, 0]) + 0.3 * np.random.default_rng(0).normal(size=30)
    data, peer = no.Dataset(x, y), SVR(epsilon=0.25, gamma=1, tol=1e-8).fit(x, y)
    model = no.Regression(data, loss=no.EpsilonInsensitive(0.25), kernel=no.RBF(1))
    if kind == "solution":  # it does not record its loss
        ax = no.plot.decision(no.solve(model), data, margin=0.25)
    elif kind == "estimator":
        ax = no.plot.decision(SVMRegressor(epsilon=0.25, gamma=1).fit(x, y), data)
    else:
        ax = no.plot.decision(model.dual() if kind == "dual" else model)
    parts = drawn(ax)
    line, edge = parts["fit"].get_xydata(), parts["tube"].get_paths()[0].vertices
    assert line[:, 1] == pytest.approx(peer.predict(line[:, :1]), abs=1e-4)
    assert np.abs(edge[:, 1] - peer.predict(edge[:, :1])) == pytest.approx(0.25, abs=1e-4)
    assert np.array_equal(parts["support vector"].get_offsets(), np.column_stack([x, y])[peer.support_])


def test_a_regression_on_more_features_draws_targets_against_predictions():
    y = BLOBS.X[:, 0] * BLOBS.X[:, 1]
    ax = no.plot.decision(no.Regression(no.Dataset(BLOBS.X, y), loss=no.Quantile(0.5)))
    # The median's loss is half of |r|
    peer = SVR(kernel="linear", C=0.5, epsilon=0, tol=1e-8).fit(BLOBS.X, y)
    parts = drawn(ax)
    assert np.asarray(parts["row"].get_offsets()) == pytest.approx(
        np.column_stack([peer.predict(BLOBS.X), y]), abs=1e-4
    )
    assert "tube" not in parts and ax.get_xlabel() == "prediction"
