"""Every public name is in the reference, with its arguments and an example that runs."""

import doctest
import inspect
import re
from importlib.metadata import version
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import novikov_opt as no

MODULES = [no, no.solvers, no.estimators, no.plot, no.generate, no.theorems]
PUBLIC = {
    thing: f"{module.__name__.rpartition('.')[2]}.{name}"
    for module in MODULES
    for name in module.__all__
    if not inspect.ismodule(thing := getattr(module, name))
}
TOLD_OF_ELSEWHERE = {
    no.estimators.SVMClassifierCV,
    no.estimators.SVMRegressorCV,
    no.Status,
    no.solvers.Context,
}


@pytest.mark.parametrize("thing", PUBLIC, ids=PUBLIC.get)
def test_a_public_name_explains_its_arguments_and_its_example_runs(thing, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(thing.__doc__, {"no": no, "np": np}, PUBLIC[thing], None, 0)
    assert example.examples and doctest.DocTestRunner().run(example).failed == 0
    pyplot.close("all")
    is_given = inspect.isclass(thing) and issubclass(thing, no.Solution | no.Comparison | no.QP | Exception)
    if not (is_given or thing in TOLD_OF_ELSEWHERE):
        arguments = inspect.signature(thing).parameters
        assert [
            name for name in arguments if not re.search(rf"^ +\**{name}:", thing.__doc__, re.MULTILINE)
        ] == []


def test_every_public_method_has_a_signature_although_some_types_are_imported_late():
    for thing in filter(inspect.isclass, PUBLIC):
        for name, method in inspect.getmembers(thing, inspect.isfunction):
            assert name.startswith("_") or isinstance(inspect.signature(method), inspect.Signature)


def test_the_package_lists_its_public_names_and_its_version():
    assert dir(no) == sorted(no.__all__) and no.__version__ == version("novikov-opt")
    page = (Path(__file__).parents[1] / "docs" / "reference.md").read_text("utf-8")
    listed = {*re.findall(r"^ +- (\w+)$", page, re.MULTILINE)}
    assert listed == {name for name in no.__all__ if not inspect.ismodule(getattr(no, name))}
