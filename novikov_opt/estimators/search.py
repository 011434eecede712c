"""A search: what each candidate of a grid makes of each split's held-out rows, planned as tasks that share work."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from numbers import Real

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import check_scoring
from sklearn.utils.parallel import Parallel, delayed  # joblib's, with the caller's warning filters

from novikov_opt.data.sample import Sample
from novikov_opt.estimators import pipelines
from novikov_opt.estimators.tasks import Found, Held, Scorers, Task, has_family, needs_probabilities
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.machine import concurrently, tied_workers
from novikov_opt.selection.folds import Split
from novikov_opt.selection.grids import MOST_GROWTHS, Axis, Parameters, candidates, grouped, grown, key_of
from novikov_opt.solvers.protocol import CACHE_MB

type Progress = Callable[[int, int], None]
type Scoring = str | Callable[..., float] | None


def scorers_of(estimator: BaseEstimator, scoring: Scoring | Sequence[str] | Mapping[str, Scoring]) -> Scorers:
    """By name. A single one is called "score", as in `GridSearchCV`, and None gives none."""
    if scoring is None or isinstance(scoring, str) or callable(scoring):
        scoring = {} if scoring is None else {"score": scoring}
    named = scoring if isinstance(scoring, Mapping) else {name: name for name in scoring}
    scorers = {name: check_scoring(estimator, own) for name, own in named.items()}
    if any(map(needs_probabilities, scorers.values())) and not hasattr(estimator, "predict_proba"):
        raise ValueError("this scoring needs probabilities; ask an SVM for them, or try 'roc_auc'")
    return scorers


@dataclass
class Search:
    """`found` has what each candidate made of each split so far, so that it outlives Ctrl-C.

    Attributes:
        rate: The score of a split's predictions of these rows, if there are no `scorers`.
        count: Told how many more fits are planned, and how many more are done.
        keeps_columns: Whether each result keeps its rule and the scores of its two-class problems.
    """

    estimator: BaseEstimator
    data: Sample
    splits: Sequence[Split]
    rate: Callable[[Array, Array], float]
    scorers: Scorers = field(default_factory=dict)
    n_jobs: int | None = None
    count: Callable[[int, int], None] = lambda planned, done: None
    budget: float = 1e6 * CACHE_MB
    keeps_columns: bool = False
    found: dict[tuple[object, ...], list[Held | None]] = field(default_factory=dict)
    axes: Mapping[str, Axis] = field(default_factory=dict)

    def held(self, candidate: Parameters) -> list[Held | None]:
        return self.found.setdefault(key_of(candidate), [None] * len(self.splits))

    def table(self, metric: str = "score") -> Array:
        """The score of each candidate of the `axes` on each split, with NaN for what has not been run."""

        def score(held: Held | None, test: Array) -> float:
            if held is None or held.predictions is None:
                return np.nan if held is None else -np.inf
            return held.scores[metric] if self.scorers else self.rate(held.predictions, test)

        rows = (zip(self.held(candidate), self.splits, strict=True) for candidate in candidates(self.axes))
        return np.array([[score(held, test) for held, (_, test) in row] for row in rows])

    def means(self, metric: str = "score") -> Array:
        """Each candidate's mean, with a dimension for each axis.

        It is over the splits on which any has a score, and NaN for a candidate that lacks one of those.
        """
        table = self.table(metric)
        if not (is_scored := ~np.isnan(table).all(0)).any():
            raise ValueError("no split gave a score: the metric is not defined on any of their test rows")
        shape = [len(self.axes[name].values) for name in sorted(self.axes)]
        return table[:, is_scored].mean(1).reshape(shape)

    def explore(self, axes: Mapping[str, Axis], metric: str = "score") -> None:
        """Run the candidates of a grid, and grow it for as long as the winner is at an edge that can move."""
        for _ in range(MOST_GROWTHS + 1):
            self.axes = axes
            self.run([candidate for candidate in candidates(axes) if None in self.held(candidate)])
            if not any(axis.ratio for axis in axes.values()):
                return
            if (axes := grown(axes, self.means(metric))) == self.axes:
                return

    def run(self, chosen: Sequence[Parameters]) -> None:
        self.count(len(chosen) * len(self.splits), 0)
        is_spread = effective_n_jobs(self.n_jobs) > 1
        tasks = [*self._tasks(chosen, is_spread)]
        jobs: Iterable[Iterable[Found]] = (task.results() for task in tasks)
        if is_spread:
            spread = Parallel(self.n_jobs, return_as="generator", **tied_workers())
            jobs = spread(delayed(_finished)(task) for task in tasks)
        with closing(concurrently(jobs, not is_spread and all(task.is_threaded for task in tasks))) as found:
            for candidate, split, held in found:
                self.held(chosen[candidate])[split] = held
                self.count(0, 1)

    def _tasks(self, chosen: Sequence[Parameters], is_spread: bool) -> Iterator[Task]:
        """One for each split if there are earlier steps. Otherwise one in all, or for a cluster one for each width."""
        prefix, splits = pipelines.part_prefix(self.estimator), dict(enumerate(self.splits))

        def is_earlier(name: str) -> bool:
            return not name.startswith(prefix)

        for group in grouped(dict(enumerate(chosen)), is_earlier):
            earlier = {name: value for name, value in chosen[min(group)].items() if is_earlier(name)}
            estimator = clone(clone(self.estimator).set_params(**earlier))
            front, last = pipelines.parts(estimator)
            cut = len(pipelines.part_prefix(estimator))  # a candidate may have put another last step in
            own = {
                k: {name[cut:]: value for name, value in each.items() if name not in earlier}
                for k, each in group.items()
            }
            gammas = [each.get("gamma", getattr(last, "gamma", None)) for each in own.values()]
            narrowest = max((float(gamma) for gamma in gammas if isinstance(gamma, Real)), default=0.0)
            is_shared = front is None and has_family(last, self.scorers)
            for settings in grouped(own, lambda name: name != "C") if is_shared and is_spread else [own]:
                for some in [splits] if is_shared else [{k: split} for k, split in splits.items()]:
                    yield Task(
                        front,
                        last,
                        self.data,
                        some,
                        settings,
                        self.scorers,
                        self.budget,
                        narrowest,
                        self.keeps_columns,
                    )


def _finished(task: Task) -> list[Found]:
    return list(task.results())
