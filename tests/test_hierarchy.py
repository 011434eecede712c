import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

import novikov_opt as no
from novikov_opt.decisions.hierarchy import Hierarchy
from novikov_opt.estimators.hierarchical import HierarchicalNormalClassifier as Classifier

XOR = no.Dataset([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])
ANGLES = np.arange(24) * np.pi / 12
CIRCLE = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
GRID = np.indices((8, 8)).reshape(2, -1).T
SHAPES = {
    "xor": XOR,
    "equal centres": no.Dataset(np.vstack([CIRCLE, 2 * CIRCLE]), np.repeat([0, 1], 24)),
    "grid": no.Dataset(GRID, GRID.sum(1) % 2),
    "rings": no.generate.rings(),
    "checkerboard": no.generate.checkerboard(),
    "spirals": no.generate.spirals(),
}


def walk(planes, x):
    """The verdict of one class's table of planes."""
    step = "plane 0"
    while step.startswith("plane"):
        plane = planes[int(step.split()[1])]
        step = plane["above" if plane["coef"] @ x + plane["intercept"] >= 0 else "below"]
    return step == "accept"


@pytest.mark.parametrize("name", SHAPES)
def test_hard_shapes_need_bisection_and_their_tables_tell_the_truth(name):
    data = SHAPES[name]
    classifier = Classifier().fit(data.X, data.y)
    assert classifier.score(data.X, data.y) == 1
    for label, planes in classifier.planes().groupby("class"):
        assert "bisection" in set(planes["operation"])
        assert planes["layer"].is_monotonic_increasing
        records = planes.to_dict("records")
        assert [walk(records, x) for x in data.X] == (data.y == label).tolist()
    if name in ("xor", "equal centres", "grid"):
        assert set(classifier.planes().query("layer == 1")["operation"]) == {"bisection"}


ELEMENTS = st.sampled_from(
    [
        st.integers(-2, 2).map(float),
        st.floats(-1e99, 1e99),
        st.integers(0, 4).map(lambda k: 1 + k * 2.0**-52),
        st.integers(-3, 3).map(lambda k: k * 5e-324),
    ]
)
SETS = ELEMENTS.flatmap(
    lambda values: arrays(
        float, st.tuples(st.integers(2, 40), st.integers(1, 5)), elements=values, fill=values
    )
)


@settings(max_examples=300)
@given(SETS, st.integers(0, 100), st.sampled_from([0, 0.5, 1]), st.booleans())
@example(np.array([[0.0], [5e-324], [1e99]]), 1, 0.5, True)
def test_no_training_error_on_any_sets_that_share_no_point(X, seed, share, standardise):
    distinct, points = np.unique(X + 0.0, axis=0, return_inverse=True)
    y = np.random.default_rng(seed).integers(0, 2 + seed % 2, len(distinct))[points]
    assume(len(set(y)) > 1)
    classifier = Classifier(cutoff_share=share, standardise=standardise).fit(X, y)
    assert (classifier.predict(X) == y).all()
    for label, tree in zip(classifier.classes_, classifier.hierarchies_, strict=True):
        assert (tree.predict(X) == (y == label)).all()
        assert len(tree.coef) < len(distinct)


def test_planes_worked_by_hand():
    planes = Classifier(standardise=False).fit([[0, 0], [1, 0], [4, 4], [3, 4]], list("aabb")).planes()
    assert planes["operation"].tolist() == ["normal separation"] * 2
    assert planes["coef"][1] == pytest.approx([0.6, 0.8])
    assert planes["intercept"][1] == pytest.approx(-(0.6 + 5) / 2)
    first = Classifier(standardise=False).fit([[0], [1], [3], [2], [5], [6], [7]], list("aaabbbb")).planes()
    first = first.query("`class` == 'b'").iloc[0]
    assert (first["operation"], first["intercept"], first["above"]) == ("cut-off", -4, "accept")


def test_a_point_on_a_plane_goes_to_its_non_negative_side():
    trees = Classifier(standardise=False).fit([[0], [2]], [0, 1]).hierarchies_
    assert [tree.predict([[1]])[0] for tree in trees] == [1, 1]


def test_a_score_is_the_distance_to_the_other_verdict():
    tree = interval()
    assert tree.decision_function([[-2], [1], [3.5], [7], [-500]]).tolist() == [-2, 1, 0.5, -3, -100]


def test_an_unclaimed_row_goes_to_the_nearest_region():
    corners = np.array([[0, 1], [0.87, -0.5], [-0.87, -0.5]])
    classifier = Classifier().fit(corners, [0, 1, 2])
    assert (classifier.decision_function(0.1 * corners) < 0).all()
    assert classifier.predict(0.1 * corners).tolist() == [0, 1, 2]


def test_a_point_under_two_labels_goes_to_the_heavier():
    X, y = [[0], [0], [0], [1], [-0.0]], list("abbab")
    assert Classifier().fit(X, y).predict([[0], [1]]).tolist() == ["b", "a"]
    assert Classifier().fit(X, y, [4, 1, 1, 1, 1]).predict([[0], [1]]).tolist() == ["a", "a"]
    same = Classifier().fit(np.ones((3, 2)), list("abb"))
    assert same.predict([[5, 5]]).tolist() == ["b"]
    assert same.planes().empty


def test_depth_is_not_bounded_by_the_stack():
    count = 3 * sys.getrecursionlimit()
    X, y = np.arange(count)[:, None] ** 2, np.arange(count) % 2
    classifier = Classifier(cutoff_share=0).fit(X, y)
    assert classifier.planes()["layer"].max() > sys.getrecursionlimit()
    assert classifier.score(X, y) == 1


def test_limits_hold_and_trade_training_error_for_generalisation():
    train, test = no.generate.blobs(2000, distance=2), no.generate.blobs(5000, distance=2, seed=1)
    free, shallow, leafy = (
        Classifier(**limit).fit(train.X, train.y)
        for limit in ({}, {"max_depth": 5}, {"min_samples_leaf": 20})
    )
    assert shallow.planes()["layer"].max() == 5
    for tree in leafy.hierarchies_:
        nodes = np.zeros(len(train), int)
        for plane, children in enumerate(tree.children):
            here = nodes == plane
            nodes[here] = children[(train.X[here] @ tree.coef[plane] + tree.intercept[plane] >= 0) * 1]
        assert np.unique(nodes, return_counts=True)[1].min() >= 20
    for limited in (shallow, leafy):
        assert limited.score(train.X, train.y) < 1
        assert limited.score(test.X, test.y) > free.score(test.X, test.y)


def test_order_units_and_sparsity_play_no_part():
    train, test = no.generate.spirals(), no.generate.spirals(seed=1).X
    scores = Classifier().fit(train.X, train.y).decision_function(test)
    turned = Classifier().fit(sparse.csr_array(train.X[::-1]), train.y[::-1])
    assert (turned.decision_function(sparse.csr_array(test)) == scores).all()
    scaled = Classifier().fit(train.X * [1e6, 1e-3] + 5, train.y)
    assert scaled.score(train.X * [1e6, 1e-3] + 5, train.y) == 1
    assert np.mean(scaled.predict(test * [1e6, 1e-3] + 5) == (scores > 0)) > 0.98


def interval():
    """It accepts 0 ≤ x < 4."""
    children, scores = np.array([[2, 1], [3, 4]]), np.array([-100.0, 100, -100])
    return Hierarchy(
        np.ones((2, 1)), np.array([0.0, -4]), children, np.ones(2, int), np.ones(2), scores, [0, 1]
    )


@pytest.mark.parametrize(
    "damage",
    [
        {"children": [[2, 0], [3, 4]]},
        {"children": [[2, 3], [1, 4]]},
        {"children": [[2, 1], [3, 9]]},
        {"children": [[2, 1], [3, -1]]},
        {"children": [[2.0, 1], [3, 4]]},
        {"scores": [1.0, -1]},
        {"intercept": [0, np.nan]},
        {"operations": [0, 3]},
        {"coef": [1.0, 1.0]},
        {"classes": [0]},
    ],
)
def test_a_damaged_hierarchy_is_refused(damage):
    with pytest.raises(ValueError, match=next(iter(damage))):
        replace(interval(), **damage)


@pytest.mark.parametrize(
    "option", [{"max_depth": 0}, {"min_samples_leaf": 0.1}, {"cutoff_share": 2}, {"standardise": "no"}]
)
def test_bad_options_are_named(option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        Classifier(**option).fit(*load_iris(return_X_y=True))


def test_the_scikit_learn_contract():
    check_estimator(Classifier(), on_skip=None)


def test_it_beats_the_decision_tree_on_pendigits(real_data):
    train, test = (
        no.read_dataset(real_data / f"pendigits/pendigits.{part}.xz", label=-1) for part in ("tra", "tes")
    )
    ours, tree = (c.fit(train.X, train.y) for c in (Classifier(), DecisionTreeClassifier(random_state=0)))
    assert ours.score(test.X, test.y) > tree.score(test.X, test.y)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_saved_classifier_gives_the_same_scores(classes, tmp_path):
    X, y = load_iris(return_X_y=True)
    classifier = Classifier().fit(X, y % classes)
    no.save_classifier(classifier, tmp_path / "iris.npz")
    scores = no.load_classifier(tmp_path / "iris.npz").decision_function(X + 0.1)
    assert scores == pytest.approx(classifier.decision_function(X + 0.1))
