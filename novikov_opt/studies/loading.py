"""Stored runs as one comparison, with names that tell apart whatever differs."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import inf, isfinite
from os import PathLike

from novikov_opt.studies.comparison import Comparison, FilePath
from novikov_opt.studies.rows import Problem, by_machine, labels, unused
from novikov_opt.studies.store import Kept, Store


def load_study(*stores: FilePath | Iterable[FilePath]) -> Comparison:
    """Every run in some stores, with no solving. Machines are kept apart, and a run that two stores share counts once.

    Where a solver's code or a model has changed under one name, all but the latest are marked "(earlier)".

    Args:
        stores: Files that `compare` wrote.

    Returns:
        A `Comparison`. Its solutions have their points, certificates and histories, and do not predict.

    Examples:
        >>> _ = no.compare(no.SVM(no.generate.blobs()), "admm", tol=1e-2, repeats=1, store="study.db")
        >>> [row.label for row in no.load_study("study.db").rows]
        ['admm']
    """
    paths = [path for given in stores for path in ([given] if isinstance(given, str | PathLike) else given)]
    if not paths:
        raise ValueError("load_study needs at least one store")
    problems, runs = _merged(paths)
    used = {kept.problem for kept in runs}
    names: dict[str, str] = {}
    for key in (key for key in problems if key in used):
        names[key] = unused(problems[key][0], [*names.values()])
    solvers = {
        machine: _labels([kept for kept in runs if kept.row.machine == machine])
        for machine in {kept.row.machine for kept in runs}
    }
    places = {key: k for k, key in enumerate(dict.fromkeys([*names, *(kept.entrant.key for kept in runs)]))}

    def place(kept: Kept) -> tuple[float, ...]:
        return (
            places[kept.problem],
            -kept.row.tol,
            kept.row.form == "dual",
            places[kept.entrant.key],
            kept.row.seed or 0,
        )

    rows = [
        replace(kept.row, model=names[kept.problem], solver=solvers[kept.row.machine][kept.entrant.key])
        for kept in sorted(runs, key=place)
    ]
    limit = max(filter(isfinite, (float(kept.entrant.settings["time_limit"]) for kept in runs)), default=inf)
    return Comparison(
        by_machine(rows), {}, limit, False, {name: problems[key][1] for key, name in names.items()}
    )


def _merged(paths: Iterable[FilePath]) -> tuple[dict[str, tuple[str, Problem]], list[Kept]]:
    problems: dict[str, tuple[str, Problem]] = {}
    runs: dict[object, Kept] = {}
    for path in paths:
        with Store(path) as file:
            for kept in file.runs():
                runs.setdefault((*kept.key, kept.row.machine), kept)
            own = file.problems()
        for key, name in _marked({key: name for key, (name, _) in own.items()}).items():
            first, known = problems.get(key, (name, own[key][1]))
            problems[key] = first, known.joined(own[key][1])
    return problems, [*runs.values()]


def _marked(names: Mapping[str, str]) -> dict[str, str]:
    """Of the keys that share a name, the last keeps it."""
    latest = {name: key for key, name in names.items()}
    return {key: name if latest[name] == key else f"{name} (earlier)" for key, name in names.items()}


def _labels(runs: list[Kept]) -> dict[str, str]:
    entrants = {kept.entrant.key: kept.entrant for kept in reversed(runs)}
    oldest_first = {key: entrants[key] for key in reversed(entrants)}
    is_latest = {(own.name, *own.settings.items()): key for key, own in oldest_first.items()}.values()
    return labels(
        {
            key: (own.name + " (earlier)" * (key not in is_latest), own.settings)
            for key, own in oldest_first.items()
        }
    )
