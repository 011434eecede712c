import re

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import novikov_opt as no
from novikov_opt.composite.statement import Statement, latex

DATA = no.generate.blobs(20, 4)
LOSSES = [no.Hinge(), no.SquaredHinge(), no.HuberHinge(1e-5), no.Pinball(), no.Logistic()]
PENALTIES = [no.Smoothness(), no.L1(), no.TotalVariation(), no.GroupLasso([[0, 1], [2, 3]])]
PRIORS = [no.LogPrior(1e-6), no.Selective(1), no.Ordered(1, 2), no.NormBall(1.5)]
MODELS = [
    *(no.SVM(DATA.replace(weights=np.arange(20)), loss=loss) for loss in LOSSES),
    *(no.SVM(DATA, penalty=no.Ridge() + 1e-7 * penalty) for penalty in PENALTIES),
    no.SVM(DATA, penalty=no.CustomPenalty(cp.norm1), constraints=lambda a, b: [a >= 0]),
    no.SVM(DATA, C=np.inf, kernel=no.RBF() + no.Polynomial(2)),
    no.Separation(DATA),
    no.Separation(DATA, no.Potential()),
    *(no.Fusion(DATA, prior=prior) for prior in PRIORS),
    no.Fusion(DATA, kernels=[no.RBF(), no.Laplacian()]),
]


def assert_well_formed(source):
    assert source[:2] == source[-2:] == "$$"
    assert not any(re.search(r"[\\{$&#^_%~]", words) for words in re.findall(r"\\text\{(.*?)\}", source))
    bare = re.sub(r"\\[^a-zA-Z]", "", source[2:-2])
    depths = np.cumsum([(sign == "{") - (sign == "}") for sign in bare])
    assert depths.min() == depths[-1] == 0
    assert not set(bare) & set("$%#<>`\n")


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("½‖a‖²", r"\tfrac12\Verta\Vert^{2}"),
        ("xⱼᵀQ⁻¹xₖ", "x_{j}^{T}Q^{-1}x_{k}"),
        ("Σᵢ~ₖ rᵢ", r"\sum_{i\simk}r_{i}"),
        ("max(0, 1 − m)", r"\max(0,1-m)"),
        ("‖s‖∞ ≤ 1e-07", r"\Verts\Vert_\infty\le\text{1e-07}"),
        ("r minimises h*(s)", r"r\text{minimises}h^\ast(s)"),
    ],
)
def test_formulas(formula, expected):
    assert latex(formula).replace(" ", "") == expected


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_every_sign_of_every_statement_has_its_latex(model):
    duals = [model.dual(), model.dual("factored")] if isinstance(model, no.SVM) else []
    for shown in (model, *duals, model.lagrangian(), model.kkt()):
        source = shown._repr_latex_()
        assert_well_formed(source)
        assert source.isascii() and len(source) < 2000


@given(st.text(st.sampled_from("\\{}$&#^_%~<>`'-a \n\x1bλⱼ²é")))
@example(r"}\href{x}{y}$$<b>")
def test_a_note_stays_text(note):
    statement = Statement("Title", [("minimise", "γ")], [note])
    assert_well_formed(statement._repr_latex_())
    assert len(str(statement).splitlines()) == 3 and "\x1b" not in str(statement)


def test_special_signs_are_shown_as_themselves():
    source = Statement("a_b<5%", [("", "γ")])._repr_latex_()
    assert r"\text{a}{\_}\text{b}{\lt }\text{5}{\%}" in source
