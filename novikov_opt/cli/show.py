"""`novikov-opt show`: a model and its dual, as mathematics."""

from argparse import ArgumentParser, Namespace

from novikov_opt.cli import output, problem


def add_arguments(parser: ArgumentParser) -> None:
    option = parser.add_argument
    option("file", nargs="?", metavar="FILE", help="a data file (default: a set that scikit-learn bundles)")
    option("--kkt", action="store_true", help="an SVM's Lagrangian and optimality conditions too")
    option("--latex", action="store_true", help="print LaTeX")
    problem.add_arguments(parser)


def run(arguments: Namespace) -> int:
    if arguments.kkt and arguments.model != "svm":
        raise ValueError("--kkt is for the SVM")
    model = problem.build(arguments, problem.load(arguments, arguments.file)[0], arguments.C)
    statements = {"model": model.statement()}
    if hasattr(model, "dual"):
        statements["dual"] = model.dual().statement()
    if arguments.kkt:
        statements |= {"lagrangian": model.lagrangian(), "kkt": model.kkt()}
    shown = {name: {"text": str(own), "latex": own._repr_latex_()} for name, own in statements.items()}
    if arguments.json:
        output.print_json(shown)
    else:
        output.say("\n\n".join(own["latex" if arguments.latex else "text"] for own in shown.values()))
    return output.DONE
