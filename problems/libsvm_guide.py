"""The test accuracies in Hsu, Chang and Lin's "A Practical Guide to Support Vector Classification"."""

import argparse
from pathlib import Path

from sklearn.preprocessing import MinMaxScaler

import novikov_opt as no

# For each set: its files, the tuned C and γ, and the guide's correct test rows when raw, scaled and tuned.
GUIDE = {
    "svmguide1": ("svmguide1", "svmguide1.t.xz", 2, 2, (2677, 3846, 3875)),
    "svmguide3": ("svmguide3.xz", "svmguide3.t", 128, 0.125, (1, 5, 36)),
}


def correct(train, test, C, gamma, scaled):
    X, new = (getattr(data.X, "toarray", data.X.copy)() for data in (train, test))
    if scaled:
        scaler = MinMaxScaler((-1, 1)).fit(X)
        X, new = scaler.transform(X), scaler.transform(new)
    solution = no.solve(no.SVM(train.replace(X=X), C, kernel=no.RBF(gamma)))
    assert solution.status == "optimal"
    return int((solution.predict(new) == test.y).sum())


def row(name, train, test, C, gamma):
    counts = [correct(train, test, *run) for run in [(1, "auto", False), (1, "auto", True), (C, gamma, True)]]
    print(f"| {name} | {len(test)} |", *(f"{count} |" for count in counts))
    return counts


parser = argparse.ArgumentParser(description=__doc__)
source = parser.add_mutually_exclusive_group(required=True)
source.add_argument("--data", type=Path, help="a folder that holds svmguide1/ and svmguide3/")
source.add_argument("--toy", action="store_true", help="the same steps on generated data")
options = parser.parse_args()

print("| Set | Test rows | Raw | Scaled | Scaled and tuned |\n|---|--:|--:|--:|--:|")
if options.toy:
    row("rings", no.generate.rings(), no.generate.rings(seed=1), 2, 2)
for name, (*files, C, gamma, published) in {} if options.toy else GUIDE.items():
    counts = row(name, *(no.read_dataset(options.data / name / file) for file in files), C, gamma)
    print("| the guide | |", *(f"{count} |" for count in published))
    assert all(abs(ours - theirs) <= 2 for ours, theirs in zip(counts, published, strict=True))
