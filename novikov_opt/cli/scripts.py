"""Solvers and models from a Python file that the user names."""

import sys
import traceback
from collections.abc import Mapping
from inspect import isabstract
from pathlib import Path
from types import ModuleType
from typing import Any

from novikov_opt.solvers.protocol import Solver


def is_script(name: str) -> bool:
    return name.lower().endswith(".py")


def _names_in(path: str) -> dict[str, Any]:
    """Run the file as an import would. It is left out of `sys.modules`, so that its classes travel whole."""
    file = Path(path)
    source, module = file.read_bytes(), ModuleType(f"script_{file.stem.replace('.', '_')}")
    module.__file__, sys.modules[module.__name__] = str(file), module
    sys.path.append(str(file.absolute().parent))  # for the modules beside it
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path
        ]
        raise ValueError(
            f"{path}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}"
        ) from error
    finally:
        del sys.modules[module.__name__]
    return vars(module)


def solvers_in(path: str) -> list[Solver]:
    """The file's list `solvers`, or else one of each solver class that it defines."""
    names = _names_in(path)
    if isinstance(listed := names.get("solvers"), list | tuple):
        if not all(isinstance(own, Solver | str) for own in listed):
            raise ValueError(f"{path}: its list `solvers` must hold solver objects or names")
        return [*listed]
    own = [kind for kind in names.values() if isinstance(kind, type) and kind.__module__ == names["__name__"]]
    if not (kinds := [kind for kind in own if issubclass(kind, Solver) and not isabstract(kind)]):
        raise ValueError(f"{path} defines no subclass of novikov_opt.solvers.Solver that has `candidates`")
    try:
        return [kind() for kind in kinds]
    except TypeError as error:
        raise ValueError(f"{path}: {error}; list the solver objects in `solvers = [...]`") from error


def models_in(path: str) -> Mapping[str, Any]:
    if not isinstance(models := _names_in(path).get("models"), Mapping) or not models:
        raise ValueError(f"{path} must define `models`, a dict from names to models")
    return {str(name): model for name, model in models.items()}
