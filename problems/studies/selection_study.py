"""Does ordered selection help? Five SVMs by test error, features kept and band recovery, and fused kernels.

And what does help on real spectra? The spectral classifier and PLS-DA beside a tuned SVM, on a few training rows.

Features are standardised, and parameters are tuned by cross-validation, on the training rows alone.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import StratifiedGroupKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import novikov_opt as no
from novikov_opt.estimators import SpectralClassifier, SVMClassifier
from novikov_opt.selection.folds import units_of

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, help="a folder of real sets, laid out as docs/benchmarks.md says")
parser.add_argument("--toy", action="store_true", help="tiny inputs, to see that it runs")
parser.add_argument("--spectra", action="store_true", help="only the table of real spectra")
options = parser.parse_args()

REPEATS = 1 if options.toy else 10
COSTS = [0.01] if options.toy else [1e-3, 1e-2, 1e-1, 1, 10]


def fusion(data, C, selectivity, coupling):
    return no.Fusion(data, C, no.unit_free_prior(data, C, selectivity, coupling))


# Each method: its model, and its grid with the simplest settings first.
METHODS = {
    "plain": (no.SVM, [COSTS]),
    "L1": (lambda data, C: no.SVM(data, 30 * C, penalty=no.L1()), [sorted([*COSTS, 3e-3, 3e-2])]),
    "smooth": (
        lambda data, C, w: no.SVM(data, C, penalty=no.Ridge() + w * no.Smoothness()),
        [COSTS, [100, 10, 1]],
    ),
    "selective": (fusion, [COSTS, [0.3, 3], [0]]),
    "ordered": (fusion, [COSTS, [1, 3], [10, 1]]),
}


def fit(build, setting, train, test):
    scaler = StandardScaler().fit(train.X)
    solution = no.solve(build(train.replace(X=scaler.transform(train.X)), *setting), tol=1e-4)
    return np.mean(solution.predict(scaler.transform(test.X)) != test.y), solution


def groups_of(data):
    return np.unique(data.X, axis=0, return_inverse=True)[1] if data.groups is None else data.groups


def tuned(build, grid, train, test):
    folds = StratifiedGroupKFold(2 if options.toy else 5, shuffle=True, random_state=0)
    splits = [
        (train.take(inner), train.take(held))
        for inner, held in folds.split(train.X, train.y, groups_of(train))
    ]
    settings = list(product(*grid))
    best = (
        min(settings, key=lambda s: sum(fit(build, s, *split)[0] for split in splits))
        if settings[1:]
        else settings[0]
    )
    return fit(build, best, train, test)


def halves(data):
    """Random splits that keep equal rows together."""
    for seed in range(REPEATS):
        rows = next(
            StratifiedGroupKFold(2, shuffle=True, random_state=seed).split(data.X, data.y, groups_of(data))
        )
        yield data.take(rows[0]), data.take(rows[1])


def planted(mixed):
    for seed in range(REPEATS):
        data = no.generate.planted_bands(2100, 60 if options.toy else 500, mixed=mixed, seed=seed)[0]
        yield data.take(np.arange(100)), data.take(np.arange(100, 2100))


def real_sets(folder):
    phoneme = no.read_dataset(folder / "phoneme/phoneme.csv.xz", label="g", groups="speaker")
    phoneme = phoneme.take(np.isin(phoneme.y, ["aa", "ao"]))
    training = np.array([speaker.startswith("train") for speaker in phoneme.groups])
    yield "phoneme, aa and ao", [(phoneme.take(training), phoneme.take(~training))]
    yield (
        "Tecator",
        halves(no.read_dataset(folder / "tecator/tecator215.csv", label="Fat>20", features="850.00:1050.00")),
    )
    yield "tablets", halves(no.read_dataset(folder / "tablets_nir/Tablets.txt.xz", label=1))
    for name in ("Coffee", "ECG200", "GunPoint", "Meat", "Strawberry"):
        parts = [
            no.read_dataset(next(folder.glob(f"ucr_{name}/*_{part}.tsv*")), label=1)
            for part in ("TRAIN", "TEST")
        ]
        if len(parts[0].classes) > 2:
            name, parts = f"{name}, 2 and the rest", [part.replace(y=part.y == 2) for part in parts]
        yield name, [parts]


def report(name, splits, truth=None):
    splits, cells = list(splits), []
    for build, grid in METHODS.values():
        errors, solutions = zip(*(tuned(build, grid, *split) for split in splits), strict=True)
        kept = np.array([getattr(solution, "support", solution.coef != 0) for solution in solutions])
        cell = f"{100 * np.mean(errors):.1f} ({kept.sum(1).mean():.0f}"
        if truth is not None:
            cell += f"; {np.mean(2 * (kept & truth).sum(1) / (kept.sum(1) + truth.sum())):.2f}"
        cells.append(cell + ")")
    print(f"| {name} | {len(splits)} × {len(splits[0][1])} |", *(f"{cell} |" for cell in cells), flush=True)


def views(folder):
    """Digits 0–4 against 5–9 from six views, with an RBF kernel a view, on 300 training rows."""
    names = ["fou", "fac", "kar", "pix", "zer", "mor"]
    parts = [no.read_dataset(next(folder.glob(f"mfeat/mfeat-{name}.csv*")), label=-1) for name in names]
    ends = np.cumsum([part.X.shape[1] for part in parts])
    kernels = [no.RBF().on(range(end - part.X.shape[1], end)) for part, end in zip(parts, ends, strict=True)]
    data = no.Dataset(np.hstack([part.X for part in parts]), parts[0].y < 5)
    rows = [
        train_test_split(np.arange(len(data)), train_size=300, random_state=seed) for seed in range(REPEATS)
    ]
    costs, mean = [0.1, 1, 10, 100], (1 / 6) * sum(kernels[1:], kernels[0])
    methods = {
        name: (lambda d, C, k=kernel: no.SVM(d, C, kernel=k), [costs])
        for name, kernel in zip(names, kernels, strict=True)
    }
    methods |= {
        "averaged": (lambda d, C: no.SVM(d, C, kernel=mean), [costs]),
        "fused, p = 1": (lambda d, C: no.Fusion(d, C, no.NormBall(1), kernels), [costs]),
        "fused, p = 2": (lambda d, C: no.Fusion(d, C, no.NormBall(2), kernels), [costs]),
        "fused, selective": (
            lambda d, C: no.Fusion(d, C, no.unit_free_prior(d, C, 1, 0, kernels=kernels), kernels),
            [costs],
        ),
    }
    print("\n| Kernel | Test error, % | Standard error |\n|---|--:|--:|")
    for name, method in methods.items():
        errors = [100 * tuned(*method, data.take(train), data.take(test))[0] for train, test in rows]
        print(f"| {name} | {np.mean(errors):.1f} | {np.std(errors, ddof=1) / REPEATS**0.5:.1f} |", flush=True)


class PLSDA(ClassifierMixin, BaseEstimator):
    """Partial least squares on a column of 0 and 1 for each class, as in chemometrics."""

    def __init__(self, components=2):
        self.components = components

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        most = min(self.components, len(y) - 1)
        self.regression_ = PLSRegression(most, scale=False).fit(X, 1.0 * (y[:, None] == self.classes_))
        return self

    def predict(self, X):
        return self.classes_[self.regression_.predict(X).argmax(1)]


# Each estimator with its grid, where None asks for the default one.
FOR_SPECTRA = {
    "linear SVM, tuned": (make_pipeline(StandardScaler(), SVMClassifier(kernel="linear")), None),
    "PLS-DA, tuned": (PLSDA(), {"components": [1, 2, 3, 4, 6, 8, 12]}),
    "spectral": (SpectralClassifier(), {}),
    "spectral, `derivatives=2`": (SpectralClassifier(derivatives=2), {}),
}


def real_spectra(folder):
    yield "phoneme", no.read_dataset(folder / "phoneme/phoneme.csv.xz", label="g", groups="speaker")
    yield (
        "Tecator",
        no.read_dataset(folder / "tecator/tecator215.csv", label="Fat>20", features="850.00:1050.00"),
    )
    yield "tablets", no.read_dataset(folder / "tablets_nir/Tablets.txt.xz", label=1)
    for name in ("Coffee", "Meat", "Strawberry"):
        parts = [no.read_dataset(path, label=1) for path in sorted(folder.glob(f"ucr_{name}/*.tsv*"))]
        yield (
            name,
            no.Dataset(np.vstack([part.X for part in parts]), np.concatenate([part.y for part in parts])),
        )


def small_draws(data):
    """A few rows of each class, and as test rows all that are unrelated to those."""
    units = units_of(data)
    for size, seed in product([6] if options.toy else [6, 12, 24], range(100, 100 + REPEATS)):
        rng = np.random.default_rng(seed)
        rows = np.concatenate(
            [rng.permutation(np.flatnonzero(data.y == label))[:size] for label in data.classes]
        )
        yield data.take(rows), data.take(~np.isin(units, units[rows]))


def spectra(sets):
    print("\n| Set |", *(f"{name} |" for name in FOR_SPECTRA), "\n|---|" + "--:|" * len(FOR_SPECTRA))
    table = {}
    for name, data in sets:
        errors = [
            [
                np.mean(no.fitted(own, train, no.tune(own, train, grid)).predict(test.X) != test.y)
                for own, grid in FOR_SPECTRA.values()
            ]
            for train, test in small_draws(data)
        ]
        table[name] = 100 * np.mean(errors, axis=0)
    for name, errors in (table | {"**mean**": np.mean([*table.values()], axis=0)}).items():
        print(f"| {name} |", *(f"{error:.1f} |" for error in errors))


if not options.spectra:
    print("| Set | Splits × test rows |", *(f"{name} |" for name in METHODS))
    print("|---|--:|" + "--:|" * len(METHODS))
    truth = no.generate.planted_bands(2, 60 if options.toy else 500)[1]
    report("planted, one sign", planted(False), truth)
    report("planted, mixed signs", planted(True), truth)
    for name, splits in real_sets(options.data) if options.data else ():
        report(name, splits)
    if options.data:
        views(options.data)
spectra(real_spectra(options.data) if options.data else [("planted", no.generate.planted_bands(200, 60)[0])])
