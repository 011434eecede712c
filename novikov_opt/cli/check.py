"""`novikov-opt check`: the certificate of another program's answer."""

import json
import zipfile
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

import novikov_opt as no
from novikov_opt.cli import options, output, problem

_PARTS = ("coef", "intercept", "multipliers")


def add_arguments(parser: ArgumentParser) -> None:
    option = parser.add_argument
    option("file", metavar="FILE", help="the training data")
    option(
        "answer",
        metavar="ANSWER",
        help="the coefficients as text, one a feature (with a kernel, one a row); "
        "or a .json or .npz file with any of coef, intercept and multipliers",
    )
    option("--intercept", type=float, metavar="B", help="b in a·x + b (default: the best for a)")
    option("--tol", type=options.positive_number, default=1e-6, help="the gap to accept (default: 1e-6)")
    problem.add_arguments(parser, models=(*problem.CONVEX, "separation"))
    # The answer is for the file's own numbers.
    parser.set_defaults(encode=False, fill=False, categorical=None)


def run(arguments: Namespace) -> int:
    answer = _answer(Path(arguments.answer))
    if arguments.intercept is not None:
        if answer.intercept is not None or not np.isfinite(arguments.intercept):
            raise ValueError("--intercept takes a finite number, and only if the answer has no intercept")
        answer = replace(answer, intercept=arguments.intercept)
    data = problem.load(arguments, arguments.file)[0]
    model = problem.build(arguments, data, arguments.C)
    size, unit = (len(data), "rows") if getattr(model, "kernel", None) else (data.X.shape[1], "features")
    if answer.coef is not None and (count := np.size(answer.coef)) != size:
        hint = "; give the intercept apart, with --intercept" if count == size + 1 else ""
        raise ValueError(
            f"{arguments.answer} has {count} coefficients, and the data have {size} {unit}{hint}"
        )
    certificate = no.certify(model, answer, arguments.tol)
    remarks = []
    if answer.intercept is None and not arguments.no_intercept:
        taken = "the best one for these coefficients" if arguments.model in problem.CONVEX else "zero"
        remarks.append(f"No intercept was given, so {taken} was taken.")
    has_classes = arguments.model not in ("regression", "one-class")
    if answer.coef is not None and has_classes and not certificate.status.settled:
        intercept = None if answer.intercept is None else -answer.intercept
        negated = no.Candidate(coef=np.negative(answer.coef), intercept=intercept)
        if model.assess(negated)[1].value < certificate.upper:
            remarks.append(
                "The negated answer is better: the other program may take the other class as positive."
            )
    if arguments.json:
        output.print_json({"model": model.statement().title, **vars(certificate), "remarks": remarks})
    else:
        output.say("\n".join([model.statement().title, repr(certificate), *remarks]))
    return output.DONE if certificate.status == "optimal" else output.NOT_CERTIFIED


def _answer(path: Path) -> no.Candidate:
    """The candidate that a file holds."""
    given: object
    try:
        if path.suffix.lower() == ".npz":
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                given = dict(archive)
        elif path.suffix.lower() == ".json":
            given = json.loads(path.read_text("utf-8-sig"))
        else:
            given = _numbers(path.read_text("utf-8-sig"))
        given = given if isinstance(given, dict) else {"coef": given}
        if unknown := sorted(set(given) - set(_PARTS)):
            raise ValueError(f"it holds {unknown[0]!r}, and an answer's parts are {', '.join(_PARTS)}")
        parts = {name: np.array(value, float).ravel() for name, value in given.items()}
        for name, values in parts.items():
            if not np.isfinite(values).all():
                raise ValueError(f"entry {np.isfinite(values).argmin() + 1} of {name} is not a finite number")
        if not parts.keys() - {"intercept"} or len(parts.get("intercept", [0])) != 1:
            raise ValueError("an answer has coef or multipliers, and at most one intercept")
    except (ValueError, TypeError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path}: {error}") from None
    intercept = float(parts["intercept"][0]) if "intercept" in parts else None
    return no.Candidate(coef=parts.get("coef"), intercept=intercept, multipliers=parts.get("multipliers"))


def _numbers(text: str) -> list[str]:
    """The words between commas and blanks, outside `#` comments."""
    return [word for line in text.splitlines() for word in line.partition("#")[0].replace(",", " ").split()]
