"""Bisection and the hierarchical normal classifier, measured.

It prints three tables: how far the farthest-pair heuristic falls short of the optimum, the classifier beside
scikit-learn's decision tree, and the rules for a row that no class claims, or several do.
"""

import argparse
from pathlib import Path
from time import perf_counter

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

import novikov_opt as no
from novikov_opt.estimators.hierarchical import HierarchicalNormalClassifier


def table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print()


def shortfall(count, min_size, sets):
    rng, rows = np.random.default_rng(0), []
    for _ in range(sets):
        model = no.Bisection(rng.uniform(size=(count, 2)), min_size)
        solvers = "exact", "farthest-pair", no.solvers.FarthestPair(leftover=0)
        best, *values = (no.solve(model, solver).objective for solver in solvers)
        rows.append(np.maximum(0, 1 - np.array(values) / best))
    for title, gaps in zip(("default", "`leftover=0`"), np.transpose(rows), strict=True):
        found = f"{np.sum(gaps < 1e-9)} of {sets}"
        yield count, min_size, title, found, f"{gaps.mean():.1%}", f"{gaps.max():.1%}"


def split(X, y, seed=0):
    train_X, test_X, train_y, test_y = train_test_split(X, y, test_size=0.3, random_state=seed)
    return (train_X, train_y), (test_X, test_y)


def real_sets(folder):
    """Each set's name and its splits: the published one, or five random ones."""

    def read(name, label):
        data = no.read_dataset(folder / name, label=label)
        return data.X, data.y

    yield "pendigits", [(read("pendigits/pendigits.tra.xz", -1), read("pendigits/pendigits.tes.xz", -1))]
    yield "usps", [(read("usps/zip.train.xz", 1), read("usps/zip.test.xz", 1))]
    magic = read("magic/magic04.data.xz", -1)
    yield "magic", [split(*magic, seed) for seed in range(5)]


def bundled_sets():
    yield "digits", [split(*datasets.load_digits(return_X_y=True))]
    yield "breast cancer", [split(*datasets.load_breast_cancer(return_X_y=True))]


def measured(classifier, train, test):
    """The test error, the number of planes, and the least of three times to fit and to predict."""
    fits, predictions = [], []
    for _ in range(3):
        began = perf_counter()
        classifier.fit(*train)
        fitted = perf_counter()
        labels = classifier.predict(test[0])
        fits.append(fitted - began)
        predictions.append(perf_counter() - fitted)
    is_tree = isinstance(classifier, DecisionTreeClassifier)
    planes = classifier.get_n_leaves() - 1 if is_tree else len(classifier.planes())
    return np.mean(labels != test[1]), planes, min(fits), min(predictions)


def race(name, splits):
    for title, classifier in {
        "decision tree": DecisionTreeClassifier(random_state=0),
        "hierarchy": HierarchicalNormalClassifier(),
        "hierarchy, `standardise=False`": HierarchicalNormalClassifier(standardise=False),
        "hierarchy, `min_samples_leaf=5`": HierarchicalNormalClassifier(min_samples_leaf=5),
    }.items():
        error, planes, fit, predict = np.mean([measured(classifier, *pair) for pair in splits], axis=0)
        yield name, title, f"{error:.1%}", f"{planes:.0f}", f"{fit:.3f}", f"{predict:.3f}"


def rules(train, test):
    """The share of test rows without exactly one claim, and the test error under each rule for them."""
    classifier = HierarchicalNormalClassifier().fit(*train)
    scores = np.column_stack([tree.decision_function(test[0]) for tree in classifier.hierarchies_])
    claims, sizes = scores > 0, np.unique(train[1], return_counts=True)[1]
    rivals = claims | ~claims.any(1, keepdims=True)
    centres = np.array([train[0][train[1] == label].mean(0) for label in classifier.classes_])
    nearness = -np.linalg.norm(test[0][:, None] - centres, axis=2)
    picks = (np.where(rivals, merit, -np.inf).argmax(1) for merit in (scores, nearness, sizes))
    return np.mean(claims.sum(1) != 1), *(np.mean(classifier.classes_[pick] != test[1]) for pick in picks)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder that holds pendigits/, usps/ and magic/")
    parser.add_argument("--toy", action="store_true", help="a quick run, on few random sets")
    options = parser.parse_args()
    cases = [(8, 1)] if options.toy else [(8, 1), (12, 1), (20, 1), (20, 5)]
    header = "Points", "`min_size`", "Options", "Optimum found", "Mean shortfall", "Worst"
    table(header, [row for case in cases for row in shortfall(*case, 10 if options.toy else 200)])
    sets = list(real_sets(options.data) if options.data else bundled_sets())
    header = "Data", "Classifier", "Test error", "Planes", "Fit, s", "Predict, s"
    table(header, [row for entry in sets for row in race(*entry)])
    means = {name: np.mean([rules(*pair) for pair in splits], axis=0) for name, splits in sets}
    header = "Data", "Rows in doubt", "Nearest region", "Nearest centre", "Largest class"
    table(header, [(name, *(f"{value:.1%}" for value in row)) for name, row in means.items()])


if __name__ == "__main__":
    main()
