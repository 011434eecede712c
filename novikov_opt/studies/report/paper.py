"""A comparison for a paper: a LaTeX table, and figures as PDF."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from novikov_opt.composite.statement import latex_text
from novikov_opt.data.writing import atomically
from novikov_opt.studies.plot import style
from novikov_opt.studies.plot.solvers import convergence, has_curves, profiles
from novikov_opt.studies.report.layout import summary_cells
from novikov_opt.studies.results import Measure, Results

_INCHES = 6.5, 3.4  # the width of a page's text
_LONGEST_NAME = 60


def latex_table(results: Results, path: str | PathLike[str] | None, by: Measure, tol: float | None) -> str:
    """One block of rows for each tolerance, which ends with the number that each solver solved."""
    costs = results.summary(by, tol)
    machines = {row.label: row.machine for row in results.rows}

    def line(head: str, cells: Sequence[str]) -> str:
        # In braces, a leading [ or * is no argument of \\
        return " & ".join([f"{{{head}}}", *cells]) + r" \\"

    lines = [r"% \usepackage{booktabs}", rf"\begin{{tabular}}{{l{'r' * len(costs.columns)}}}", r"\toprule"]
    lines.append(line("problem", [*map(latex_text, costs.columns)]))
    for own in results.tols if tol is None else [tol]:
        block, cells = costs.xs(own, level="tol"), summary_cells(results, by, own)
        lines.append(r"\midrule")
        if tol is None and len(results.tols) > 1:
            lines.append(
                rf"\multicolumn{{{1 + len(costs.columns)}}}{{l}}{{\emph{{tolerance}} {_power(own)}}} \\"
            )
        for name, row in block.iterrows():
            is_best = np.isfinite(row) & (row == row.groupby(machines).transform("min"))
            texts = {solver: latex_text(cells.get(solver, {}).get(name, "–")) for solver in row.index}
            lines.append(
                line(
                    latex_text(name),
                    [rf"\textbf{{{text}}}" if is_best[solver] else text for solver, text in texts.items()],
                )
            )
        lines += [
            r"\addlinespace",
            line("solved", [f"{np.isfinite(cost).sum()} of {len(block)}" for _, cost in block.items()]),
        ]
    table = "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])
    if path is not None:
        with atomically(path) as file:
            file.write(table.encode())
    return table


def _power(value: float) -> str:
    digits, exponent = f"{value:e}".split("e")
    return "$" + (rf"{float(digits):g} \times " if float(digits) != 1 else "") + f"10^{{{int(exponent)}}}$"


def write_figures(results: Results, folder: str | PathLike[str], problems: Sequence[str]) -> list[Path]:
    pyplot, drawings = style.pyplot(), dict[str, Callable[..., object]]()
    from matplotlib.figure import Figure

    measures: tuple[Measure, ...] = ("time", "iterations")
    for by in measures:
        drawings[f"profile-{by}"] = partial(profiles, results, by=by)
        for name in (name for name in problems if has_curves(results, name)):
            words = re.sub(r"\W+", "-", name, flags=re.ASCII)[:_LONGEST_NAME].strip("-")
            number = [*results.about].index(name) + 1  # two names may have the same letters
            drawings[f"convergence-{number}-{words}-{by}"] = partial(convergence, results, name, by=by)
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = [Path(folder, f"{name}.pdf") for name in drawings]
    for path, draw in zip(paths, drawings.values(), strict=True):
        figure = Figure(_INCHES, layout="constrained")
        draw(ax=figure.subplots())
        # Many journals refuse the Type 3 fonts that Matplotlib writes by default.
        with pyplot.rc_context({"pdf.fonttype": 42}), atomically(path) as file:
            figure.savefig(file, format="pdf", metadata={"CreationDate": None})
    return paths
