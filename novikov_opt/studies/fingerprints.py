"""A digest of a model or a solver that changes when its data, options or code do, and at no other time.

A pickle will not serve: it also holds line numbers, caches, and the numbers that a process gives its objects.
"""

import dis
import hashlib
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache, cached_property
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from inspect import getattr_static
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import numpy as np
from scipy import sparse

from novikov_opt.data.dataset import Dataset
from novikov_opt.models.base import Model
from novikov_opt.solvers.protocol import Solver
from novikov_opt.studies.environment import versions

_PACKAGE = __name__.partition(".")[0]
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib"))
_WRAPPED = ("fget", "__func__", "__wrapped__", "py_func")  # of a property, a method, a cache and Numba
_BOOKKEEPING = {
    "__dict__",
    "__weakref__",
    "__module__",
    "__doc__",
    "__annotations__",
    "__annotations_cache__",
    "__annotate_func__",
    "__firstlineno__",
    "_abc_impl",
    "__slotnames__",
}


def fingerprint(*values: object, own: str = "") -> str:
    """Installed code counts by its name alone, except for that of the package `own`."""
    return _Walk(own).digest(values)


@cache
def _our_code() -> str:
    """What the package's own solvers depend on."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return fingerprint([file.read_bytes() for file in files], versions())


def solver_fingerprint(solver: str | Solver) -> str:
    kinds = type(solver).__mro__
    is_ours = solver == "auto" or any(
        kind is not Solver and kind.__module__.startswith(f"{_PACKAGE}.") for kind in kinds
    )
    package = type(solver).__module__.partition(".")[0]
    return fingerprint(
        solver, _our_code() if is_ours else "", own="" if package in (_PACKAGE, "builtins") else package
    )


class _Walk:
    def __init__(self, own: str) -> None:
        self.own, self.unknowns = own, dict[int, int]()
        self.known: dict[int, tuple[object, str]] = {}  # each value is kept, so that its id is not used again

    def digest(self, value: object) -> str:
        if value is None or isinstance(value, str | Number | Enum | np.generic | np.dtype):
            return repr(value.item() if isinstance(value, np.generic) else value)
        if id(value) not in self.known:
            self.known[id(value)], total = (value, "itself"), hashlib.sha256()
            for part in self._parts(value):
                total.update(
                    part if isinstance(part, bytes | memoryview) else f"{self.digest(part)},".encode()
                )
            self.known[id(value)] = value, total.hexdigest()
        return self.known[id(value)][1]

    def _files(self, module: str | None) -> list[Path]:
        """The source of a module's whole package, or none if that is an installed library or the running script."""
        package = (module or "__main__").partition(".")[0]
        if package in ("__main__", _PACKAGE, *sys.stdlib_module_names) or not (spec := _spec_of(package)):
            return []
        places = [*(spec.submodule_search_locations or [spec.origin or ""])]
        if package != self.own and all(map(_is_library, places)):
            return []
        return [
            file
            for place in map(Path, places)
            for file in (sorted(place.rglob("*.py")) if place.is_dir() else [place])
            if file.suffix == ".py"
        ]

    def _is_installed(self, module: str | None) -> bool:
        package = (module or "__main__").partition(".")[0]
        is_script = package == "__main__" or not _spec_of(package)
        return not (is_script or self._files(package))

    def _sources(self, modules: set[str]) -> list[bytes]:
        """Those of the user's own among these modules, and of all that they import in turn."""
        sources: dict[Path, bytes] = {}
        while files := {file for module in modules for file in self._files(module)} - sources.keys():
            modules = set()
            for file in files:
                sources[file] = file.read_bytes()
                with suppress(SyntaxError, ValueError):
                    modules |= _names_in(compile(sources[file], file, "exec"), "IMPORT_NAME")
        return [sources[file] for file in sorted(sources)]

    def _parts(self, value: object) -> Iterator[object]:
        if isinstance(value, bytes):
            yield value
        elif isinstance(value, np.ndarray):
            yield from (value.dtype, value.shape)
            yield (
                value.tolist()
                if value.dtype == object
                else np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
            )
        elif sparse.issparse(value):
            rows = sparse.csr_array(value)
            yield from (rows.shape, rows.data, rows.indices.astype(np.int64), rows.indptr.astype(np.int64))
        elif isinstance(value, list | tuple):
            yield from value
        elif isinstance(value, Mapping | set | frozenset):
            yield sorted(map(self.digest, value.items() if isinstance(value, Mapping) else value))
        elif isinstance(value, CodeType | FunctionType | ModuleType | type):
            yield from self._code(value)
        elif wrapped := [
            own for name in _WRAPPED if isinstance(own := getattr(value, name, None), FunctionType)
        ]:
            yield from (wrapped, getattr(value, "__self__", None))
        elif type(value).__module__.startswith("cvxpy.") and hasattr(value, "args"):
            yield from self._expression(value)
        else:
            yield from (type(value), self._state(value))

    def _code(self, value: CodeType | FunctionType | ModuleType | type) -> Iterator[object]:
        if isinstance(value, CodeType):
            yield from (value.co_code, value.co_consts, value.co_names)
        elif isinstance(value, ModuleType):
            yield from (value.__name__, self._sources({value.__name__}))
        elif self._is_installed(value.__module__) and "<" not in value.__qualname__:
            yield from (value.__module__.partition(".")[0], value.__qualname__)
        elif isinstance(value, type):
            skipped = (name for name in vars(value) if name in _BOOKKEEPING or name.startswith("__dataclass"))
            yield from (
                value.__name__,
                value.__bases__,
                {name: vars(value)[name] for name in vars(value).keys() - skipped},
            )
        else:
            is_own = not self._is_installed(value.__module__)
            names = _names_in(value.__code__, "LOAD_GLOBAL", "LOAD_NAME") if is_own else set()
            yield self._sources(_names_in(value.__code__, "IMPORT_NAME") if is_own else set())
            yield from (value.__code__, value.__defaults__, value.__kwdefaults__)
            yield [cell.cell_contents for cell in value.__closure__ or ()]
            yield {name: value.__globals__[name] for name in names if name in value.__globals__}

    def _expression(self, node: object) -> Iterator[object]:
        """A node of a CVXPY tree. Variables go by the order in which they are met."""
        kind, data = type(node).__name__, getattr(node, "get_data", lambda: None)() or []
        if kind == "Variable":
            data = [self.unknowns.setdefault(id(node), len(self.unknowns)), getattr(node, "attributes", None)]
        elif not getattr(node, "args", None):
            data = [getattr(node, "value", None)]
        elif hasattr(node, "dual_variables"):  # a constraint's data end with its number
            data = data[:-1]
        yield from (kind, getattr(node, "shape", None), data, getattr(node, "args", None))

    def _state(self, value: object) -> object:
        if isinstance(value, Dataset):
            return value.X, value.y, value.weights, value.positions, value.feature_names
        if isinstance(value, Model) and hasattr(value, "problem"):  # its own copy of a CVXPY problem
            return value.sense, [
                getattr(value, name, None) for name in ("composite", "scale", "constant", "own")
            ]
        if is_dataclass(value) and not isinstance(value, Solver):
            parts = (getattr(value, part.name, None) for part in fields(value))
            # C=1 is the same model as C=1.0.
            return [float(part) if type(part) is int and abs(part) < 2**53 else part for part in parts]
        if hasattr(value, "__dict__") and type(value).__reduce__ is object.__reduce__:
            kept = (
                name
                for name in vars(value)
                if not isinstance(getattr_static(type(value), name, None), cached_property)
            )
            return {name: vars(value)[name] for name in kept}
        try:
            return [[*part] if isinstance(part, Iterator) else part for part in value.__reduce_ex__(4)]
        except TypeError:  # such as a lock or an open file
            return None


def _names_in(code: CodeType, *operations: str) -> set[str]:
    """What these operations name, in the code and in the functions within it."""
    names = {step.argval for step in dis.get_instructions(code) if step.opname in operations and step.argval}
    return names.union(
        *(_names_in(inner, *operations) for inner in code.co_consts if isinstance(inner, CodeType))
    )


def _spec_of(package: str) -> ModuleSpec | None:
    with suppress(ImportError, ValueError):
        return find_spec(package)
    return None


def _is_library(place: str) -> bool:
    return place.startswith(_INSTALLED) or "site-packages" in place
