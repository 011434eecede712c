"""Fitting an estimator or a pipeline on a sample, whose weights and positions go to each step that takes them."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRequest, MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from novikov_opt.data.dataset import Dataset
from novikov_opt.data.sample import Sample
from novikov_opt.estimators.base import Estimator
from novikov_opt.numerics.arrays import Array, as_matrix, stacked


def last_step(estimator: BaseEstimator) -> BaseEstimator:
    """The classifier that ends a pipeline, or the estimator itself."""
    return last_step(estimator[-1]) if hasattr(estimator, "steps") else estimator


def _is_parted(estimator: BaseEstimator) -> bool:
    """Whether it is a pipeline that ends in one of our estimators, which take nothing but rows of numbers."""
    is_ours = type(estimator) is Pipeline and isinstance(estimator[-1], Estimator)
    return is_ours and not get_tags(estimator[-1]).input_tags.pairwise


def prefix_of_last(estimator: BaseEstimator) -> str:
    """What the parameters of its `last_step` begin with."""
    return [*_steps(estimator)][-1]


def part_prefix(estimator: BaseEstimator) -> str:
    """What the parameters of the second of its `parts` begin with."""
    return f"{estimator.steps[-1][0]}__" if _is_parted(estimator) else ""


def earlier_steps(estimator: BaseEstimator) -> Pipeline | None:
    """All but its `last_step`, or None if there are none."""
    steps = [*_steps(estimator).values()][:-1]
    return Pipeline([(f"step{k}", step) for k, step in enumerate(steps)]) if steps else None


def parts(estimator: BaseEstimator) -> tuple[Pipeline | None, BaseEstimator]:
    """The steps before one of our estimators, if there are any, and the rest."""
    if not _is_parted(estimator):
        return None, estimator
    return earlier_steps(estimator), estimator[-1]


def transformed(front: Pipeline, data: Sample, train: Array, test: Array) -> Dataset:
    """The training rows and then the test rows, through steps that are fitted on the training rows alone."""
    front, rows, own = clone(front), np.append(train, test), data.take(train)
    keeps_columns = _give_positions(steps := _steps(front), own)
    weighed = (
        [name for name, step in steps.items() if _takes_weights(step)] if np.any(own.weights != 1) else []
    )
    with config_context(enable_metadata_routing=False):
        parts = [
            front.fit_transform(own.X, own.y, **{f"{name}sample_weight": own.weights for name in weighed})
        ]
    parts += [front.transform(data.rows(test))] if len(test) else []
    X, names = stacked([as_matrix(part) for part in parts]), getattr(parts[0], "columns", None)
    return Dataset(
        X,
        data.y[rows],
        data.weights[rows],
        feature_names=names,
        positions=data.positions if keeps_columns else None,
    )


def as_last_step_sees(estimator: BaseEstimator, data: Sample) -> Dataset:
    """All the rows, through the steps before its `last_step`, which are fitted on them."""
    if (front := earlier_steps(estimator)) is not None:
        return transformed(front, data, np.arange(len(data)), np.empty(0, int))
    return numbers_of(data)


def numbers_of(data: Sample) -> Dataset:
    if not isinstance(data, Dataset):
        raise TypeError(
            "Records need a pipeline whose first step turns them into numbers, such as table_encoder()"
        )
    return data


def _give_positions(steps: Mapping[str, BaseEstimator], data: Sample) -> bool:
    """To each step that has none and sees the data's own columns. Say whether the last one leaves them as they are."""
    for step in steps.values():
        if getattr(step, "positions", ...) is None:
            step.positions = data.positions
        only_fills = isinstance(step, SimpleImputer) and step.keep_empty_features and not step.add_indicator
        if not (only_fills or isinstance(step, OneToOneFeatureMixin)):
            return False
    return True


def fitted(
    estimator: BaseEstimator, data: Sample, parameters: Mapping[str, object] | None = None
) -> BaseEstimator:
    """A clone fitted on the data, with its weights and positions given to each step that takes them.

    Args:
        estimator: Any scikit-learn estimator or `Pipeline`. It is left as it is.
        data: A `Dataset`, or `Records`.
        parameters: Values to set first, such as those that `tune` chose.

    Returns:
        The fitted clone.

    Examples:
        >>> no.fitted(no.estimators.SVMClassifier(), no.generate.rings(), {"C": 10}).C
        10
    """
    estimator = clone(clone(estimator).set_params(**parameters or {}))  # a parameter may itself be a step
    _give_positions(steps := _steps(estimator), data)
    if np.all(data.weights == 1):
        return estimator.fit(data.X, data.y)
    weighed = [name for name, step in steps.items() if _takes_weights(step)]
    if list(steps)[-1] not in weighed:
        raise ValueError(f"the data has weights, and {type([*steps.values()][-1]).__name__} takes none")
    with config_context(enable_metadata_routing=False):  # routing would refuse weights that name their step
        return estimator.fit(data.X, data.y, **{f"{name}sample_weight": data.weights for name in weighed})


def _steps(estimator: BaseEstimator, prefix: str = "") -> dict[str, BaseEstimator]:
    """The steps in order, through any pipeline within a pipeline, by the prefix of their parameters."""
    if not isinstance(estimator, Pipeline):
        return {prefix: estimator}
    parts = [
        (f"{prefix}{name}__", step) for name, step in estimator.steps if step not in (None, "passthrough")
    ]
    return {path: step for name, part in parts for path, step in _steps(part, name).items()}


def _takes_weights(step: BaseEstimator) -> bool:
    """Whether its `fit` has them, and it has not declined them by `set_fit_request(sample_weight=False)`."""
    with suppress(NotImplementedError):  # some estimators, such as AdaBoost, have no routing
        request = get_routing_for_object(step)
        if isinstance(request, MetadataRouter):  # such as a step that takes callbacks
            request = next((pair.router for name, pair in request if name == "$self_request"), None)
        if isinstance(request, MetadataRequest) and request.fit.requests.get("sample_weight") is False:
            return False
    return has_fit_parameter(step, "sample_weight")
