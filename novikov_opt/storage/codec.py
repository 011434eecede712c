"""Between a saved classifier and JSON with numbered arrays. Only the types listed here pass either way."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from math import isfinite

import numpy as np
from scipy import sparse

from novikov_opt.decisions.expansion import Expansion
from novikov_opt.decisions.hierarchy import Hierarchy
from novikov_opt.decisions.plane import Plane
from novikov_opt.estimators.probabilities import Sigmoids
from novikov_opt.estimators.rule import PairExpansions, Rule
from novikov_opt.kernels import algebra, standard
from novikov_opt.numerics.arrays import Array
from novikov_opt.optimality.certificate import Certificate, Status
from novikov_opt.storage import calibrated, steps, tables
from novikov_opt.storage.saved import SavedClassifier

# These names, and the names of their fields, are the format: a change to either needs a new version.
RECORDS: dict[str, type] = {
    "classifier": SavedClassifier,
    "certificate": Certificate,
    "standardise": steps.Standardise,
    "rescale": steps.Rescale,
    "snv": steps.NormalVariate,
    "filter": steps.Filter,
    "select": steps.Select,
    "rule": Rule,
    "plane": Plane,
    "expansion": Expansion,
    "pairs": PairExpansions,
    "hierarchy": Hierarchy,
    "linear": standard.Linear,
    "polynomial": standard.Polynomial,
    "centred_polynomial": standard.CentredPolynomial,
    "rbf": standard.RBF,
    "potential": standard.Potential,
    "laplacian": standard.Laplacian,
    "precomputed": standard.Precomputed,
    "sum": algebra.KernelSum,
    "product": algebra.KernelProduct,
    "scaled": algebra.ScaledKernel,
    "on_columns": algebra.OnColumns,
}
_FROM_VERSION_3: dict[str, type] = {
    "fill": tables.Fill,
    "respell": tables.Respell,
    "lookup": tables.Lookup,
    "branches": tables.Branches,
    "sigmoids": Sigmoids,
    "isotonic": calibrated.Isotonic,
    "temperature": calibrated.Temperature,
    "calibrated": calibrated.Calibrated,
}
_FIELDS_FROM_VERSION_3 = {"sigmoids", "borrowed"}  # left out where they are empty
RECORDS |= _FROM_VERSION_3
_NAMES = {kind: name for name, kind in RECORDS.items()}


def encode(value: object, arrays: list[Array]) -> object:
    """The value in JSON's types. Its arrays are added to `arrays`, and stand as their numbers there."""

    def record(kind: str, **parts: object) -> dict[str, object]:
        return {"type": kind, **{name: encode(part, arrays) for name, part in parts.items()}}

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not isfinite(value):
        return record("float", value=str(value))
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [encode(part, arrays) for part in value]
    if isinstance(value, Mapping):
        return record("mapping") | {"items": {str(k): encode(part, arrays) for k, part in value.items()}}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return record("labels", values=value.tolist())
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return record("array", number=len(arrays) - 1)
    if sparse.issparse(value):
        rows = sparse.csr_array(value)
        return record("sparse", shape=rows.shape, data=rows.data, indices=rows.indices, indptr=rows.indptr)
    if is_dataclass(value) and type(value) in _NAMES:
        parts = {part.name: getattr(value, part.name) for part in fields(value)}
        parts = {name: part for name, part in parts.items() if name not in _FIELDS_FROM_VERSION_3 or part}
        return record(_NAMES[type(value)], **parts)
    if isinstance(value, algebra.Kernel):
        raise ValueError(
            f"the kernel {value} is your own code, and a saved classifier holds none; "
            "use the package's kernels, or a precomputed one"
        )
    raise ValueError(f"a {type(value).__name__} cannot be saved: only numbers, text, lists and dicts can")


def needs_version_3(node: object) -> bool:
    """Whether what `encode` gave has a record that came with that version."""
    if isinstance(node, dict):
        is_new = str(node.get("type")) in _FROM_VERSION_3 or bool(node.keys() & _FIELDS_FROM_VERSION_3)
        return is_new or needs_version_3([*node.values()])
    return isinstance(node, list) and any(map(needs_version_3, node))


def decode(node: object, array: Callable[[int], Array]) -> object:
    """The value that `encode` was given, with `array` to fetch an array by its number."""
    if isinstance(node, list):
        return tuple(decode(part, array) for part in node)
    if not isinstance(node, dict):
        return node
    if (kind := node["type"]) == "mapping":
        return {name: decode(part, array) for name, part in node["items"].items()}
    parts = {name: decode(part, array) for name, part in node.items() if name != "type"}
    if kind == "certificate":
        parts["status"] = Status(str(parts["status"]))
    plain: dict[str, Callable[..., object]] = {
        "float": lambda value: float(value),
        "labels": lambda values: np.array(values, object),
        "array": lambda number: array(number),
        "sparse": _sparse,
    }
    return (plain | RECORDS)[kind](**parts)


def _sparse(shape: tuple[int, int], data: Array, indices: Array, indptr: Array) -> sparse.csr_array:
    matrix = sparse.csr_array((data, indices, indptr), shape=shape)
    matrix.check_format()  # compiled loops trust these indices
    return matrix
