"""The file: a ZIP archive of one JSON document and its arrays."""

import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from os import PathLike

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from novikov_opt.data.writing import atomically
from novikov_opt.numerics.arrays import Array
from novikov_opt.storage.codec import decode, encode, needs_version_3
from novikov_opt.storage.saved import SavedClassifier
from novikov_opt.storage.tables import sample_row

FORMAT, VERSION, DOCUMENT = "novikov-opt classifier", 3, "classifier.json"


def save_classifier(
    classifier: BaseEstimator | SavedClassifier,
    path: str | PathLike[str],
    *,
    feature_names: Sequence[object] | None = None,
    notes: Mapping[str, object] | None = None,
) -> None:
    """Write a fitted classifier, with its preprocessing, labels, feature names and certificates.

    The file appears whole or not at all, and holds no code.

    Args:
        classifier: One of `novikov_opt.estimators`, or any `Pipeline`, search or `CalibratedClassifierCV`
            around one.
        path: Where to write it.
        feature_names: One name a column, where it was not fitted on a data frame.
        notes: Numbers, text, lists and dicts to keep with it.

    Examples:
        >>> classifier = no.fitted(no.estimators.SVMClassifier(), no.generate.rings())
        >>> no.save_classifier(classifier, "rings.nvk", notes={"made": "for an example"})
    """
    saved = SavedClassifier.of(classifier)
    if feature_names is not None:
        if len(feature_names) != saved.columns:
            raise ValueError(f"there are {saved.columns} features, but {len(feature_names)} feature_names")
        saved = replace(saved, feature_names=tuple(map(str, feature_names)))
    arrays: list[Array] = []
    tree = encode(saved if notes is None else replace(saved, notes=notes), arrays)
    # The oldest version that can hold it, so that older releases open what they can.
    version = 3 if needs_version_3(tree) else 1 if len(saved.classes) else 2
    document = json.dumps({"format": FORMAT, "version": version, "classifier": tree}, indent=1)
    with atomically(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DOCUMENT), document)  # with no date, equal fits give equal files
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load_classifier(path: str | PathLike[str]) -> SavedClassifier:
    """Read what `save_classifier` wrote. A damaged file, or one of a newer version, is a `ValueError`.

    Args:
        path: The file.

    Returns:
        A `SavedClassifier`.

    Examples:
        >>> no.save_classifier(no.fitted(no.estimators.SVMClassifier(), no.generate.rings()), "rings.nvk")
        >>> no.load_classifier("rings.nvk").predict([[1.0, 0.0], [2.0, 0.0]]).tolist()
        [0, 1]
    """
    with open(path, "rb") as file:
        with _refusing(f"{path} is damaged, or is not a saved classifier"):
            archive = zipfile.ZipFile(file)
            document = json.loads(archive.read(DOCUMENT))
            if document["format"] != FORMAT:
                raise ValueError("it is of another format")
            newer = document["version"] > VERSION
        if newer:
            raise ValueError(
                f"{path} has format version {document['version']}, and this novikov-opt reads only up to "
                f"{VERSION}; upgrade it"
            )
        with _refusing(f"{path} is damaged"):
            # Reading a member whole tests its checksum.
            saved = decode(
                document["classifier"],
                lambda k: np.load(BytesIO(archive.read(f"{k}.npy")), allow_pickle=False),
            )
            if not isinstance(saved, SavedClassifier):
                raise ValueError("it holds no classifier")
            row = sparse.csr_array((1, saved.columns))
            row = sample_row(saved.first_steps, saved.columns) if saved.takes_cells else row
            scores = saved.decision_function(row)
            if saved.has_probabilities:
                saved.predict_proba(row)
            if (
                scores.size != (1 if len(saved.classes) in (0, 2) else len(saved.classes))
                or np.isnan(scores).any()
            ):
                raise ValueError("its parts do not fit together")
    return saved


def holds_classifier(path: str | PathLike[str]) -> bool:
    """Whether a file is a saved classifier, of any version."""
    try:
        with zipfile.ZipFile(path) as archive:
            return DOCUMENT in archive.namelist()
    except zipfile.BadZipFile:
        return False


@contextmanager
def _refusing(message: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # damage can surface as nearly anything
        raise ValueError(f"{message} ({type(error).__name__}: {error})") from error
