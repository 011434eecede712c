"""`novikov-opt study`: the tables and figures of stored runs. `compare` gives its results in the same way."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import novikov_opt as no
from novikov_opt.cli import output
from novikov_opt.studies.environment import environment
from novikov_opt.studies.plot import style

if TYPE_CHECKING:
    from novikov_opt.studies.comparison import Comparison


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("stores", nargs="+", metavar="STORE", help="files that compare --store wrote")
    add_output_options(parser)


def add_output_options(parser: ArgumentParser) -> None:
    option = parser.add_argument_group("the results").add_argument
    option(
        "--details",
        action="store_true",
        default=None,
        help="a table for each problem, however many there are",
    )
    option("--timings", action="store_true", help="show building, solving, certifying and peak memory too")
    option("--report", metavar="FILE.html", help="also write a page with the mathematics and plots")
    option("--latex", metavar="FILE.tex", help="also write the problem × solver table, in booktabs")
    option("--by", choices=("time", "iterations", "memory"), help="what that table holds (default: time)")
    option("--figures", metavar="FOLDER", help="also write the profiles there, as PDF")
    option(
        "--curves",
        action="append",
        metavar="PROBLEM",
        help="draw this problem's convergence; it may be repeated",
    )


def require_outputs(arguments: Namespace, *inputs: str | None) -> None:
    """Refuse, before any work, results that could not be written."""
    if arguments.report is not None:
        output.require_report(arguments.report, *inputs)
    if arguments.latex is not None:
        if not arguments.latex.lower().endswith(".tex"):  # a data file may be meant as FILE
            raise ValueError(f"--latex takes a name that ends in .tex, not {arguments.latex}")
        output.require_writable(arguments.latex, *inputs)
    if arguments.figures is not None:
        style.pyplot()  # says what to install
        if os.path.isfile(arguments.figures):
            raise ValueError(f"--figures takes a folder, and {arguments.figures} is a file")
    if arguments.by and not arguments.latex:
        raise ValueError("--by belongs to --latex, which was not given")
    if arguments.curves and not (arguments.figures or arguments.report):
        raise ValueError("--curves belongs to --figures or --report, and neither was given")


def run(arguments: Namespace) -> int:
    require_outputs(arguments, *arguments.stores)
    show(arguments, no.load_study(arguments.stores), [])
    return output.DONE


def show(arguments: Namespace, comparison: Comparison, accounts: list[str]) -> None:
    if arguments.json:
        result = {
            "data": accounts,
            "time_limit": comparison.time_limit,
            "interrupted": comparison.interrupted,
        }
        result |= {"rows": comparison.records(), "means": comparison.means().to_dict("records")}
        output.print_json(result | {"environment": environment()})
    else:
        output.say(comparison.table(arguments.timings, arguments.details))
    written = [path for path in (arguments.report, arguments.latex) if path]
    if arguments.report:
        comparison.report(arguments.report, "\n".join(accounts), arguments.curves)
    if arguments.latex:
        comparison.to_latex(arguments.latex, arguments.by or "time")
    if arguments.figures:
        written += comparison.figures(arguments.figures, arguments.curves)
    if written and not arguments.quiet:
        output.note(f"wrote {', '.join(map(str, written))}")
