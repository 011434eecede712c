"""The values that a search tries where the user gives none."""

from collections.abc import Mapping, Sequence

from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import ParameterGrid

from novikov_opt.data.sample import Sample
from novikov_opt.estimators import pipelines
from novikov_opt.estimators.regression import SVMRegressor
from novikov_opt.estimators.svm import NuSVMClassifier, SVMClassifier
from novikov_opt.numerics.arrays import spread_of
from novikov_opt.selection.grids import Axis, prices, total_variance, widths

Grid = Mapping[str, Sequence[object]]  # in place of values, "auto" asks for ours

AUTO = "auto"
_LINEAR_PRICE = 10.0  # times one over the total variance, the middle of a linear model's values of C


def default_grid(estimator: BaseEstimator, data: Sample) -> Grid:
    """C; the width of a radial kernel; and under the linear kernel, both ways to make two-class problems of many."""
    last = pipelines.last_step(estimator)
    if not isinstance(last, SVMClassifier | SVMRegressor):
        raise ValueError(f"only the SVM estimators have a default grid; give one for {type(last).__name__}")
    grid: dict[str, Sequence[object]] = {"C": AUTO} | (
        {"gamma": AUTO} if last.kernel in ("rbf", "laplacian") else {}
    )
    is_open = is_classifier(last) and (last.multi_class, last.decision_function_shape) == ("auto", "ovr")
    if is_open and last._kernel() is None and len(data.classes) > 2:
        grid["multi_class"] = ["ovr", "ovo"]
    return {pipelines.prefix_of_last(estimator) + name: values for name, values in grid.items()}


def axes_of(grid: Grid, estimator: BaseEstimator, sample: Sample) -> dict[str, Axis]:
    """A grid's axes. Those that are "auto" go by the rows as the last step sees them, and may grow."""
    if not isinstance(grid, Mapping):
        raise TypeError(
            f"a grid is a dict from parameter names to lists of values, not a {type(grid).__name__}"
        )
    given = {
        name: values for name, values in grid.items() if not (isinstance(values, str) and values == AUTO)
    }
    ParameterGrid(given)  # what it refuses is refused
    axes = {name: Axis(list(values)) for name, values in given.items()}
    if len(given) == len(grid):
        return axes
    last, prefix = pipelines.last_step(estimator), pipelines.prefix_of_last(estimator)
    data = pipelines.as_last_step_sees(estimator, sample)
    variance = total_variance(data)
    for name in grid.keys() - given.keys():
        if name == prefix + "gamma" and isinstance(last, SVMClassifier | SVMRegressor | NuSVMClassifier):
            # The Laplacian kernel takes the 1-norm of a difference, and the others its squared 2-norm.
            axes[name] = widths(
                (variance * data.X.shape[1]) ** 0.5 if last.kernel == "laplacian" else variance
            )
        elif name == prefix + "C" and isinstance(last, SVMClassifier | SVMRegressor):
            kernel, score = last._kernel(), 1.0 if is_classifier(last) else spread_of(data.targets)
            size = float(kernel.fitted(data).diagonal(data.X).mean()) if kernel else variance / _LINEAR_PRICE
            axes[name] = prices(score / (size * float(data.weights.mean()) or 1.0), is_linear=kernel is None)
        else:
            raise ValueError(f"only an SVM's C and gamma can be 'auto', not {name}; list its values")
    return axes
