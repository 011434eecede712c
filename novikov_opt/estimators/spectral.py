"""A linear SVM on several views of a spectrum at once, whose planes fold back onto the spectrum's own axis."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from novikov_opt.composite.text import Notation
from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.plane import Plane
from novikov_opt.estimators.base import ClassWeight
from novikov_opt.estimators.spectra import SavitzkyGolay
from novikov_opt.estimators.support_vectors import Builder, Seed, SupportVectorClassifier
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.models.svm import SVM
from novikov_opt.numerics.arrays import Array, Matrix, dense, whole
from novikov_opt.numerics.machine import require_memory
from novikov_opt.solvers.protocol import Solver

_DEGREE = 2
_FLAT = 1e-10  # a deviation under this share of the spectra's size is rounding
_VIEWS = (
    "xⱼ holds V views of a spectrum side by side: the spectrum and its Savitzky–Golay derivatives, each centred",
    "feature i of a view is multiplied by the root of (1/σᵢ² + 1/σ²)/(2V), where σᵢ² is its variance and σ² their mean",
    "so xⱼ·xₖ is the mean of 2V kernels: each view, standardised by feature and by one overall deviation",
)


@dataclass(frozen=True, eq=False)
class Views:
    """The map x = (spectrum − `centre`)·`matrix`."""

    centre: Array
    matrix: Matrix

    @staticmethod
    def of(sample: Dataset, window: int, derivatives: int) -> Views:
        X, share, size = dense(sample.X), sample.weights / sample.weights.sum(), sample.X.shape[1]
        require_memory(5 * X.size, "the views of the spectra")
        if whole(window, "window") % 2 == 0 or window <= _DEGREE:
            raise ValueError(f"window is an odd number of points, at least 3, not {window}")
        filters, centre = [sparse.eye_array(size, format="csr")], share @ X
        if derivatives not in range(_DEGREE + 1):
            raise ValueError(f"derivatives is 0, 1 or 2, not {derivatives!r}")
        window = min(window, size - 1 + size % 2)  # a short spectrum takes the widest window that fits
        for order in range(1, 1 + derivatives * (size > _DEGREE)):
            filters.append(SavitzkyGolay(window, _DEGREE, order, sample.positions).fit(X[:1]).matrix_)
        flat = (_FLAT * np.abs(X[sample.live]).max()) ** 2
        scaled = [F @ sparse.diags_array(_scales(share @ ((X - centre) @ F) ** 2, flat)) for F in filters]
        return Views(centre, sparse.hstack(scaled, "csr") / len(filters) ** 0.5)

    def __call__(self, data: Dataset) -> Dataset:
        return Dataset((dense(data.X) - self.centre) @ self.matrix, data.y, data.weights)

    def folded(self, plane: Plane) -> Plane:
        """The plane that gives a spectrum the score which this one gives its views."""
        coef = self.matrix @ plane.coef
        return replace(plane, coef=coef, intercept=plane.intercept - self.centre @ coef)


def _scales(variances: Array, flat: float) -> Array:
    """The two kernels of one view have the same features, so their mean is one kernel with these scales."""
    is_live = variances > flat
    if not is_live.any():
        return np.zeros(len(variances))
    return is_live * np.sqrt((1 / np.where(is_live, variances, 1.0) + 1 / variances.mean()) / 2)


@dataclass(frozen=True, eq=False, repr=False)
class SpectralSVM(SVM):
    """An SVM whose rows are the views of spectra, and that says so when it is printed."""

    def _notation(self) -> Notation:
        plain = super()._notation()
        return plain._replace(name="SVM on the views of a spectrum", notes=[*plain.notes, *_VIEWS])


class SpectralClassifier(SupportVectorClassifier):
    """minimise ½‖a‖² + C Σⱼ wⱼ max(0, 1 − gⱼ(a·xⱼ + b)) for each pair of classes, where x holds views of a spectrum.

    The views are the spectrum and its first derivative, each standardised by feature and by one overall deviation.
    They are linear in the spectrum, so each pair's plane folds back onto the spectrum's own axis. Give it raw
    spectra: it needs no scaling, and seldom any tuning.

    Args:
        C: The price of loss.
        window: The odd number of points in the derivative's window.
        derivatives: How many derivatives are views. The second helps on smooth spectra, and can harm on noisy ones.
        positions: Where each feature lies on its axis; by default read from a data frame's column names.
        class_weight: A dict from labels to multiples of C, or "balanced".
        probability: Whether to calibrate `predict_proba` on held-out scores, which takes five more fits.
        random_state: For the folds of that calibration. None is the same as 0.
        solver: A solver's name, or a solver.
        tol: The relative gap to reach.
        time_limit: Seconds for each pair.
        warm_start: Whether `fit` starts from the last solutions.
        n_jobs: How many pairs joblib solves at once.

    Attributes:
        coef_: For each pair, a coefficient for each point of the spectrum. With more than two classes, a positive
            score is a vote for the pair's first class, and a tied vote goes by the scores.
        solutions_: Each pair's `Solution`, whose own coefficients are those of the views.

    Examples:
        >>> spectra, _ = no.generate.planted_bands(60, 100, shift=1)
        >>> no.estimators.SpectralClassifier().fit(spectra.X, spectra.y).coef_.shape
        (1, 100)
    """

    _takes_objects = False
    multi_class, decision_function_shape, break_ties, fit_intercept = "ovo", "ovr", True, True

    def __init__(
        self,
        *,
        C: float = 1.0,
        window: int = 11,
        derivatives: int = 1,
        positions: ArrayLike | None = None,
        class_weight: ClassWeight = None,
        probability: bool = False,
        random_state: Seed = None,
        solver: str | Solver = "auto",
        tol: float = 1e-6,
        time_limit: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.C, self.window, self.positions, self.class_weight = C, window, positions, class_weight
        self.derivatives = derivatives
        self.probability, self.random_state = probability, random_state
        self.solver, self.tol, self.time_limit = solver, tol, time_limit
        self.warm_start, self.n_jobs = warm_start, n_jobs

    def _kernel(self) -> Kernel | None:
        return None

    def _builder(self) -> Builder:
        return partial(SpectralSVM, C=self.C)

    def _prepared(self, sample: Dataset) -> tuple[Dataset, Kernel | None]:
        self._views = Views.of(sample, self.window, self.derivatives)
        return self._views(self._weighted(sample)), None

    def _fit_sample(self, sample: Dataset) -> None:
        super()._fit_sample(sample)
        (plane,) = self.rule_.decisions
        assert isinstance(plane, Plane)
        self.rule_ = replace(self.rule_, decisions=(self._views.folded(plane),))
        self.support_vectors_, self.shape_fit_ = sample.X[self.support_], sample.X.shape
