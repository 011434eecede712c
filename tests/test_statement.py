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


THREE = no.Dataset([[0.0, 0], [1, 0], [2, 1]], [0, 1, 1])
HINGE = "gⱼ(a·xⱼ + b) ≥ 1 − δⱼ,  δⱼ ≥ 0"
BALANCE, BOX = "Σⱼ gⱼλⱼ = 0", "0 ≤ λⱼ ≤ C"
# Each primal with its dual, as they follow by hand from the Lagrangian.
WORKED = [
    (no.SVM(THREE), ["½‖a‖² + C Σⱼ δⱼ", HINGE], ["Σⱼ λⱼ − ½‖p‖²", BOX, BALANCE, "Σⱼ gⱼλⱼxⱼ = p"]),
    (
        no.SVM(THREE, C=np.inf, intercept=False),
        ["½‖a‖²", "gⱼ a·xⱼ ≥ 1"],
        ["Σⱼ λⱼ − ½‖p‖²", "λⱼ ≥ 0", "Σⱼ gⱼλⱼxⱼ = p"],
    ),
    (
        no.SVM(THREE, loss=no.SquaredHinge()),
        ["½‖a‖² + C Σⱼ ℓ(gⱼ(a·xⱼ + b))", "ℓ(m) = max(0, 1 − m)²"],
        ["C Σⱼ ψ(λⱼ/C) − ½‖p‖²", "λⱼ ≥ 0", BALANCE, "Σⱼ gⱼλⱼxⱼ = p", "ψ(s) = s − ¼ s²"],
    ),
    (
        no.SVM(THREE, penalty=no.L1()),
        ["‖a‖₁ + C Σⱼ δⱼ", HINGE],
        ["Σⱼ λⱼ", BOX, BALANCE, "‖s‖∞ ≤ 1", "Σⱼ gⱼλⱼxⱼ = s"],
    ),
    (
        no.NuSVM(THREE, 0.5),
        ["½‖a‖² − νWρ + Σⱼ δⱼ", "gⱼ(a·xⱼ + b) ≥ ρ − δⱼ,  δⱼ ≥ 0"],
        ["−½‖p‖²", "0 ≤ λⱼ ≤ 1", BALANCE, "Σⱼ λⱼ = νW", "Σⱼ gⱼλⱼxⱼ = p"],
    ),
    (
        no.OneClassSVM(THREE, 0.5, no.RBF(1)),
        ["½‖f‖² − νWρ + Σⱼ δⱼ", "f(xⱼ) ≥ ρ − δⱼ,  δⱼ ≥ 0"],
        ["−½ ΣⱼΣₖ λⱼλₖ K(xⱼ, xₖ)", "0 ≤ λⱼ ≤ 1", "Σⱼ λⱼ = νW"],
    ),
    (
        no.Regression(THREE),
        ["½‖a‖² + C Σⱼ ℓ(yⱼ − a·xⱼ − b)", "ℓ(r) = max(0, |r| − 0.1)"],
        ["Σⱼ yⱼλⱼ − 0.1 Σⱼ |λⱼ| − ½‖p‖²", "−C ≤ λⱼ ≤ C", "Σⱼ λⱼ = 0", "Σⱼ λⱼxⱼ = p"],
    ),
]


def formulas(statement):
    return [formula for _, formula in statement.lines]


@pytest.mark.parametrize(("model", "primal", "dual"), WORKED)
def test_the_printed_mathematics_is_the_worked_one(model, primal, dual):
    assert (formulas(model.statement()), formulas(model.dual().statement())) == (primal, dual)


def test_the_solution_meets_the_printed_optimality_conditions():
    model = no.SVM(DATA, C=2)
    assert formulas(model.lagrangian())[0] == "½‖a‖² + C Σⱼ δⱼ + Σⱼ λⱼ(1 − δⱼ − gⱼ(a·xⱼ + b)) − Σⱼ νⱼδⱼ"
    solution, g = no.solve(model), DATA.signs
    multipliers, m = solution.multipliers, solution.margins
    slacks = np.maximum(0, 1 - m)
    remainders = {
        "a = Σⱼ gⱼλⱼxⱼ": solution.coef - (g * multipliers) @ DATA.X,
        BALANCE: g @ multipliers,
        f"mⱼ = {HINGE}": m - g * (DATA.X @ solution.coef + solution.intercept),
        BOX: multipliers - multipliers.clip(0, 2),
        "λⱼ(mⱼ − 1 + δⱼ) = 0,  (C − λⱼ) δⱼ = 0": [multipliers * (m - 1 + slacks), (2 - multipliers) * slacks],
    }
    assert formulas(model.kkt()) == [*remainders] and all(np.allclose(own, 0) for own in remainders.values())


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
