"""`novikov-opt show`: a model and its dual, as mathematics."""

from argparse import ArgumentParser, Namespace

from novikov_opt.cli import options, output, problem
from novikov_opt.models.convex import Convex


def add_arguments(parser: ArgumentParser) -> None:
    option = parser.add_argument
    option("file", nargs="?", metavar="FILE", help="a data file (default: a set that scikit-learn bundles)")
    option("--kkt", action="store_true", help="the Lagrangian and optimality conditions too")
    option("--latex", action="store_true", help="print LaTeX")
    problem.add_arguments(parser)
    options.add_table_options(parser)


def run(arguments: Namespace) -> int:
    if arguments.kkt and arguments.model not in problem.CONVEX:
        raise ValueError(f"--kkt is for these models: {', '.join(problem.CONVEX)}")
    model = problem.build(arguments, problem.load(arguments, arguments.file)[0], arguments.C)
    statements = {"model": model.statement()}
    if isinstance(model, Convex):
        statements["dual"] = model.dual().statement()
        if arguments.kkt:
            statements |= {"lagrangian": model.lagrangian(), "kkt": model.kkt()}
    shown = {name: {"text": str(own), "latex": own._repr_latex_()} for name, own in statements.items()}
    if arguments.json:
        output.print_json(shown)
    else:
        output.say("\n\n".join(own["latex" if arguments.latex else "text"] for own in shown.values()))
    return output.DONE
