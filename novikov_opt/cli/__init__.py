"""The command line. Each command is a module with `add_arguments(parser)` and `run(arguments) -> int`."""

import argparse
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import NoReturn

from novikov_opt.cli import options, output

COMMANDS = {
    "compare": "put several solvers on one model, and certify each answer",
    "study": "give the tables and figures of stored comparisons, with no solving",
    "show": "print a model and its dual as mathematics",
    "check": "certify coefficients from another program",
    "fit": "train a classifier, a regression or a one-class detector, and save it",
    "predict": "apply a saved classifier to a file",
    "course": "write the lessons of the course into a folder, as notebooks",
}
_EXIT_CODES = "exit codes: 0 done, 1 ran but not certified, 2 a mistake in the input, 130 interrupted"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help)")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit code."""
    words = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # in a pipe or a file, only UTF-8 keeps every label whole
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: output.note(f"warning: {message}")
            parser = _parser(words[0] if words else "")
            arguments = parser.parse_args(words or ["--help"])
            code = arguments.run(arguments)
            sys.stdout.flush()
            return int(code)
    except KeyboardInterrupt:
        output.note("interrupted")
        return output.INTERRUPTED
    except BrokenPipeError:  # the reader has left, as `head` does; Python would flush again on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, MemoryError, ImportError) as error:
        output.note(f"novikov-opt: error: {_one_line(error)}")
        return output.MISTAKE


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="novikov-opt",
        description="Pattern recognition as explicit optimization models, solved fast and certified.",
        epilog=_EXIT_CODES,
    )
    parser.add_argument("--version", action="version", version=version("novikov-opt"))
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=summary.capitalize() + ".", epilog=_EXIT_CODES, allow_abbrev=False
        )
        if name == chosen:  # the others' libraries would only slow the start
            module = import_module(f"novikov_opt.cli.{name}")
            command.add_argument("--json", action="store_true", help="print one JSON object, and no table")
            command.add_argument("-q", "--quiet", action="store_true", help="no account and no progress")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def _one_line(error: Exception) -> str:
    """The message, with the readers' keyword arguments spelt as options."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    text = " ".join(str(error).split()) or type(error).__name__
    text = text.replace("samples_in_columns=True", "--samples-in-columns")
    text = text.replace("header=True", "--header yes").replace("header=False", "--header no")
    keyword = rf"(?<= )({'|'.join(options.FILE_OPTIONS)}|categorical)=(?=([\w'\"])?)"
    return re.sub(keyword, lambda match: options.flag(match[1]) + (" " if match[2] else ""), text)
