"""`novikov-opt compare`: several solvers on one model, or on many."""

from argparse import ArgumentParser, Namespace

import novikov_opt as no
from novikov_opt.cli import options, output, problem
from novikov_opt.models.convex import Convex
from novikov_opt.studies.report.page import environment


def add_arguments(parser: ArgumentParser) -> None:
    option, number = parser.add_argument, options.positive_number
    option("files", nargs="*", metavar="FILE", help="data files (default: a set that scikit-learn bundles)")
    option("--solvers", type=options.several(str), metavar="A,B", help="names, or all (default: a choice)")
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
    option("--timings", action="store_true", help="show building, solving and certifying apart")
    option("--report", metavar="FILE.html", help="also write a page with the mathematics and plots")
    problem.add_arguments(parser, many=True)
    options.add_table_options(parser)


def run(arguments: Namespace) -> int:
    if arguments.report is not None:
        output.require_report(arguments.report, *arguments.files)
    if arguments.form == "dual" and arguments.model not in problem.CONVEX:
        raise ValueError(f"only these models have a dual form: {', '.join(problem.CONVEX)}")
    models, accounts = {}, []
    for path in arguments.files or [None]:
        data, account = problem.load(arguments, path)
        accounts.append(account)
        for C in (prices := arguments.C or [None]):
            name = ", ".join([path] * (len(arguments.files) > 1) + [f"C = {C or 1:.12g}"] * (len(prices) > 1))
            model = problem.build(arguments, data, C)
            forms = {"primal": model} | ({"dual": model.dual()} if isinstance(model, Convex) else {})
            models[name] = [own for form, own in forms.items() if arguments.form in (form, "both")]
    comparison = no.compare(
        models,
        "all" if arguments.solvers == ["all"] else arguments.solvers,
        arguments.tol,
        arguments.time_limit,
        repeats=arguments.repeats,
        threads=arguments.threads,
        n_jobs=arguments.jobs,
        progress=False if arguments.quiet else None,
    )
    if arguments.json:
        result = {
            "data": accounts,
            "time_limit": comparison.time_limit,
            "interrupted": comparison.interrupted,
        }
        result |= {"rows": comparison.records(), "means": comparison.means().to_dict("records")}
        output.print_json(result | {"environment": environment()})
    else:
        output.say(comparison.table(arguments.timings))
    if arguments.report:
        comparison.report(arguments.report, "\n".join(accounts))
        if not arguments.quiet:
            output.note(f"wrote {arguments.report}")
    if comparison.interrupted:
        return output.INTERRUPTED
    solved = all(any(row.solved for row in rows) for rows in comparison.problems.values())
    return output.DONE if solved else output.NOT_CERTIFIED
