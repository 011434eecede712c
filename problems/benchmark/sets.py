"""The benchmark's data: real sets from a folder, or else bundled and generated ones."""

import numpy as np
from scipy import sparse
from sklearn import datasets
from sklearn.preprocessing import normalize, scale

import novikov_opt as no


class Real:
    def __init__(self, folder):
        self.folder = folder

    def read(self, name, **options):
        data = no.read_dataset(self.folder / name, **options)
        return data.X, data.y

    def standardised(self, name, **options):
        X, y = self.read(name, **options)
        return scale(X), y

    def digits(self):
        return self.read("usps/zip.train.xz", label=1)

    def usps(self):
        X, y = self.digits()
        return X, y < 5

    def spectra(self):
        X, y = self.read("phoneme/phoneme.csv.xz", label="g", groups="speaker")
        kept = np.isin(y, ["aa", "ao"])
        return scale(X[kept]), y[kept] == "ao"

    def separable(self):
        X, y = self.digits()
        kept = np.isin(y, [3, 5])
        yield "usps, 3 and 5", X[kept], y[kept]
        yield "usps, 1 and the rest", X, y == 1
        yield "sonar", *self.read("sonar/sonar.csv")

    def linear(self):
        yield "heart_scale", *self.read("heart_scale/heart_scale")
        yield "ijcnn1", *self.read("ijcnn1/ijcnn1.tr.xz")
        yield "a9a", *self.read("a9a/a9a.xz")
        yield "w8a", *self.read("w8a/w8a.xz")
        yield "usps", *self.usps()
        yield "spambase, raw", *self.read("spambase/spambase.data.xz", label=-1)
        yield "spambase", *self.standardised("spambase/spambase.data.xz", label=-1)
        yield "magic", *self.standardised("magic/magic04.data.xz")
        yield "phoneme", *self.spectra()
        yield (
            "arcene",
            *self.standardised(
                "arcene/arcene_train.data.xz", labels=self.folder / "arcene/arcene_train.labels"
            ),
        )
        yield "Strawberry", *self.standardised("ucr_Strawberry/Strawberry_TRAIN.tsv.xz", label=1)
        yield "news20", *self.text()

    def text(self):
        X, y = self.read("news20/news20.xz")
        return normalize(X), y <= 10

    def many_classes(self):
        X, y = self.read("phoneme/phoneme.csv.xz", label="g", groups="speaker")
        yield "digits, 10 classes", *datasets.load_digits(return_X_y=True)
        yield "phoneme, 5 classes", scale(X), np.unique(y, return_inverse=True)[1]
        yield "pendigits, 10 classes", *self.standardised("pendigits/pendigits.tra.xz", label=-1)
        yield "usps, 10 classes", *self.digits()

    def for_tuning(self):
        """At most 4,000 rows of each, shuffled, so that the slow way ends in a minute or two."""
        digits, _, pendigits, usps = self.many_classes()
        for name, X, y, rows in (
            ("spambase", *self.standardised("spambase/spambase.data.xz", label=-1), 4000),
            (*digits, 4000),
            ("magic", *self.standardised("magic/magic04.data.xz"), 4000),
            ("phoneme, aa and ao", *self.spectra(), 4000),
            (*pendigits, 4000),
            (*usps, 2000),
        ):
            kept = np.random.default_rng(0).permutation(len(y))[:rows]
            yield name, X[kept], np.unique(y[kept], return_inverse=True)[1]

    def for_logistic(self):
        yield "phoneme", *self.spectra()
        yield "usps", *self.usps()
        yield "a9a", *self.read("a9a/a9a.xz")
        yield "news20", *self.text()

    def kernel(self):
        yield "spambase", *self.standardised("spambase/spambase.data.xz", label=-1), 10
        yield "magic", *self.standardised("magic/magic04.data.xz"), 10
        yield "usps", *self.usps(), 10
        yield "ijcnn1", *self.read("ijcnn1/ijcnn1.tr.xz"), 32
        yield "a9a", *self.read("a9a/a9a.xz"), 1


class Made:
    """`size` scales the number of generated rows."""

    def __init__(self, size):
        self.size = size

    def generated(self, rows, features, **options):
        rows = max(60, int(rows * self.size))
        return datasets.make_classification(
            rows, features, n_informative=features // 2, random_state=0, **options
        )

    def digits(self):
        X, y = datasets.load_digits(return_X_y=True)
        rows = max(100, int(len(y) * self.size))
        return X[:rows] / 16, y[:rows]

    def spectra(self):
        data = no.generate.planted_bands(max(60, int(1500 * self.size)), max(40, int(250 * self.size)))[0]
        return data.X, data.y

    def text(self):
        """Words whose frequencies follow Zipf's law."""
        rows = max(60, int(10_000 * self.size))
        words = max(300, int(30_000 * self.size))
        rng = np.random.default_rng(0)
        cells = np.repeat(np.arange(rows), 60), (words ** rng.random(60 * rows)).astype(int)
        X = normalize(sparse.csr_array((np.ones(60 * rows), cells), (rows, words)))
        scores = X @ rng.normal(size=words) + 0.3 * rng.normal(size=rows)
        return X, scores > np.median(scores)

    def many_classes(self):
        yield "digits", *self.digits()

    def for_tuning(self):
        yield "generated", *self.generated(2000, 20)
        yield from self.many_classes() if self.size == 1 else ()

    def for_logistic(self):
        yield "spectra", *self.spectra()
        yield "text", *self.text()

    def separable(self):
        X, y = self.digits()
        yield "digits, 0 and the rest", X, y == 0

    def linear(self):
        X, y = datasets.load_breast_cancer(return_X_y=True)
        yield "breast cancer", scale(X), y
        if self.size == 1:
            yield "breast cancer, raw", X, y
            X, y = self.digits()
            yield "digits", X, y < 5
            yield "generated, tall", *self.generated(30_000, 30)
            yield "generated, wide", *self.generated(200, 5000)
            X = sparse.random_array((20_000, 200), density=0.05, format="csr", rng=0).sign()
            rng = np.random.default_rng(0)
            yield "generated, sparse", X, X @ rng.normal(size=200) + rng.normal(size=20_000) > 1

    def kernel(self):
        X, y = self.digits()
        yield "digits", X, y < 5, 10
        if self.size == 1:
            yield "generated", *self.generated(15_000, 20), 1
