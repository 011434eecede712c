"""`novikov-opt compare`: several solvers on one model, or on many."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from typing import Any

import novikov_opt as no
from novikov_opt.cli import options, output, problem, scripts, study
from novikov_opt.models.convex import Convex
from novikov_opt.studies.comparison import MAX_STEPS, require_problems


def add_arguments(parser: ArgumentParser) -> None:
    option, number = parser.add_argument, options.positive_number
    option(
        "files",
        nargs="*",
        metavar="FILE",
        help="data files, or Python files that define `models` (default: a set that scikit-learn bundles)",
    )
    option(
        "--solvers",
        type=options.several(str),
        metavar="A,B",
        help="names and Python files, or all (default: a choice)",
    )
    option(
        "--form",
        choices=("primal", "dual", "both"),
        default="both",
        help="of an SVM or its kin (default: both)",
    )
    option("--tol", type=options.several(number), default=[1e-6], help="the gap, or several (default: 1e-6)")
    option("--time-limit", type=number, default=10.0, metavar="SECONDS", help="for each run (default: 10)")
    option("--repeats", type=options.count, default=3, help="the most runs of each solver (default: 3)")
    option("--threads", type=options.count, help="for every solver (default: all cores)")
    option("--jobs", type=options.count, help="models to run at once (default: 1)")
    option("--seeds", type=options.count, metavar="N", help="run each solver that uses chance with N seeds")
    option("--max-steps", type=options.count, default=MAX_STEPS, help=f"of each run (default: {MAX_STEPS})")
    option("--store", metavar="FILE", help="keep each finished run here, and make only those that it lacks")
    study.add_output_options(parser)
    problem.add_arguments(parser, many=True)
    options.add_table_options(parser)


def run(arguments: Namespace) -> int:
    scripted = [name for name in arguments.solvers or () if scripts.is_script(name)]
    study.require_outputs(arguments, *arguments.files, *scripted, arguments.store)
    if arguments.form == "dual" and arguments.model not in problem.CONVEX:
        raise ValueError(f"only these models have a dual form: {', '.join(problem.CONVEX)}")
    solvers = [
        own
        for name in arguments.solvers or ()
        for own in (scripts.solvers_in(name) if name in scripted else [name])
    ]
    models: dict[str, Any] = {}
    accounts = []
    for path in arguments.files or [None]:
        if path and scripts.is_script(path):
            problem.refuse_options(arguments, path)
            own, account = scripts.models_in(path), f"{os.path.basename(path)}: models of its own"
        else:
            own, account = _models_of(arguments, path)
        prefix = [path] * (len(arguments.files) > 1)
        models |= {", ".join([*prefix, *filter(None, [name])]): model for name, model in own.items()}
        accounts.append(account)
    require_problems(arguments.curves or [], [name or "model 1" for name in models])
    comparison = no.compare(
        models,
        "all" if solvers == ["all"] else solvers or None,
        arguments.tol,
        arguments.time_limit,
        seeds=arguments.seeds,
        store=arguments.store,
        max_steps=arguments.max_steps,
        repeats=arguments.repeats,
        threads=arguments.threads,
        n_jobs=arguments.jobs,
        progress=False if arguments.quiet else None,
    )
    study.show(arguments, comparison, accounts)
    if comparison.interrupted:
        return output.INTERRUPTED
    solved = all(any(row.solved for row in rows) for rows in comparison.problems.values())
    return output.DONE if solved else output.NOT_CERTIFIED


def _models_of(arguments: Namespace, path: str | None) -> tuple[Mapping[str, Any], str]:
    """The forms of a data file's model at each C, and the account of the file."""
    (data, account), models = problem.load(arguments, path), {}
    for C in (prices := arguments.C or [None]):
        model = problem.build(arguments, data, C)
        forms = {"primal": model} | ({"dual": model.dual()} if isinstance(model, Convex) else {})
        name = f"C = {C or 1:.12g}" * (len(prices) > 1)
        models[name] = [own for form, own in forms.items() if arguments.form in (form, "both")]
    return models, account
