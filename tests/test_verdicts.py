"""No verdict or bound may be false of the data as given. Each case stands for a kind."""

import math
import subprocess
import sys
from dataclasses import replace
from decimal import Decimal, getcontext
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_breast_cancer

import novikov_opt as no
from novikov_opt.numerics.equations import Equations, solution_near
from novikov_opt.optimality.certificate import Witness, judge
from novikov_opt.terms.penalties import NormPenalty

LINE = no.Dataset([[0], [1], [2], [3]], [0, 0, 1, 1])
BLOBS = no.generate.blobs(60, 4, distance=1.5)
GENERAL = ["auto", "clarabel", "osqp", "scs"]


def not_negative(a, b):
    return [a >= 0]


def with_outlier(far):
    """Twenty points from ±1 outwards, and one more on its own side."""
    x = np.append(np.outer([-1, 1], np.linspace(1, 2, 10)), far)
    return no.Dataset(x[:, None], x > 0)


def assert_true_of(solution, optimum):
    proof = solution.certificate
    assert proof.lower <= optimum + 1e-9 * abs(optimum) and optimum - 1e-9 * abs(optimum) <= proof.upper
    assert solution.status not in ("infeasible", "unbounded")
    assert solution.status != "optimal" or solution.objective == pytest.approx(optimum, rel=2e-6, abs=1e-8)


def test_large_columns_do_not_make_a_feasible_model_infeasible():
    X, y = load_breast_cancer(return_X_y=True)
    model = no.SVM(no.Dataset(1e5 * X, y), constraints=not_negative)
    solution = no.solve(model)
    free = no.solve(no.SVM(no.Dataset(X, y), penalty=None, constraints=not_negative))
    assert (solution.status, solution.coef.min()) == ("optimal", 0)
    # At this scale the ridge is negligible.
    assert solution.objective == pytest.approx(free.objective, rel=1e-5)
    assert_true_of(no.solve(model, "clarabel", warn=False), solution.objective)


@pytest.mark.parametrize("solver", GENERAL)
def test_an_objective_that_is_never_negative_is_not_unbounded(solver):
    steep = no.solve(no.SVM(LINE.replace(X=1e7 * LINE.X), constraints=not_negative), solver, warn=False)
    assert_true_of(steep, 0.5 * 2e-7**2)
    assert steep.status == "optimal" or solver != "auto"


def test_an_infimum_of_zero_is_not_unbounded():
    solution = no.solve(no.SVM(LINE, loss=no.CustomLoss(lambda m: cp.exp(-m)), penalty=None), warn=False)
    assert_true_of(solution, 0)


@pytest.mark.parametrize("solver", GENERAL)
@pytest.mark.parametrize("constraints", [None, lambda a, b: [b <= 100]])
def test_a_signal_between_nearly_equal_columns_is_not_overlooked(solver, constraints):
    x, y = np.random.default_rng(0).normal(size=20), np.arange(20) % 2
    data = no.Dataset(np.column_stack([x, x + 1e-8 * (2 * y - 1)]), y)
    solution = no.solve(no.SVM(data, penalty=None, constraints=constraints), solver, warn=False)
    assert_true_of(solution, 0)
    assert solution.status == "optimal" or solver != "auto"


@pytest.mark.parametrize("solver", GENERAL)
@pytest.mark.parametrize("far", [1e13, 1e15])
@pytest.mark.parametrize(
    ("build", "optimum"),
    [(lambda data: no.SVM(data, penalty=None), 0), (lambda data: no.SVM(data, math.inf), 0.5)],
)
def test_an_outlier_does_not_hide_the_other_rows(build, optimum, far, solver):
    solution = no.solve(build(with_outlier(far)), solver, warn=False)
    assert_true_of(solution, optimum)
    assert solution.status == "optimal" or solver != "auto"


def test_an_outlier_does_not_hide_a_separation():
    solution = no.solve(no.Separation(with_outlier(1e13)))
    assert (solution.status, solution.separable) == ("optimal", True)
    assert_true_of(solution, -1)


def test_a_solvers_own_bound_proves_nothing():
    points = np.random.default_rng(0).normal(size=(8, 2))
    model, part = no.Bisection(points), np.arange(8) < 3
    value = no.certify(model, no.Candidate(partition=part)).lower

    class Boastful(no.solvers.Solver):
        def candidates(self, model, context):
            yield no.Candidate(partition=part, bound=value)
            yield from (replace(c, partition=part) for c in no.Bisection(points[:, :1]).search())

    solution = no.solve(model, Boastful(), warn=False)
    assert (solution.status, solution.certificate.upper) == ("stopped", math.inf)


def test_a_solvers_own_bound_on_a_separation_proves_nothing():
    class Boastful(no.solvers.Solver):
        def candidates(self, model, context):
            yield no.Candidate(coef=[0, 0], intercept=1, multipliers=[1] * 4, bound=1.0)

    xor = no.Dataset([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    assert no.solve(no.Separation(xor), Boastful(), warn=False).certificate.lower <= 17**-0.5


@pytest.mark.parametrize("solver", GENERAL)
def test_a_subclass_is_what_its_numbers_say(solver):
    class Rounded(no.Hinge):
        curvature = 0.5

    model, same = no.SVM(BLOBS, loss=Rounded()), no.SVM(BLOBS, loss=no.HuberHinge(0.5))
    assert_true_of(no.solve(model, solver), same.to_cvxpy().solve("CLARABEL", tol_gap_rel=1e-11))
    assert (str(model), str(model.dual())) == (str(same), str(same.dual()))


@pytest.mark.parametrize("base", [no.Hinge, no.Logistic])
def test_a_subclass_that_contradicts_itself_is_refused(base):
    class Doubled(base):
        def value(self, v):
            return 2 * super().value(v)

    with pytest.raises(ValueError, match="Doubled"):
        no.SVM(BLOBS, loss=Doubled())


def test_labels_and_weights_are_the_data_sets_own():
    y, weights = BLOBS.y.copy(), np.ones(60)
    data = no.Dataset(BLOBS.X, y, weights)
    first = no.solve(no.SVM(data))
    np.random.default_rng(0).shuffle(y)
    weights[:] = 3
    assert np.array_equal(data.y, BLOBS.y) and no.solve(no.SVM(data)).objective == pytest.approx(
        first.objective
    )
    with pytest.raises(ValueError, match="read-only"):
        np.random.default_rng(0).shuffle(data.y)


@pytest.mark.parametrize("change", [np.random.default_rng(0).shuffle, lambda X: X.__setitem__((777, 1), 5.0)])
def test_rows_that_were_changed_in_place_are_refused(change):
    X = no.generate.blobs(3000, 4).X
    model = no.SVM(no.Dataset(X, np.arange(3000) % 2), kernel=no.RBF())
    no.solve(model)
    change(X)
    with pytest.raises(ValueError, match="changed in place"):
        no.solve(model)


@pytest.mark.parametrize("M", [np.diag([1e6, -1]), np.diag([1e20, -1e-3]), [[1e6, 1e6 + 1], [1e6 + 1, 1e6]]])
def test_a_large_entry_hides_no_negative_eigenvalue(M):
    with pytest.raises(ValueError, match="not positive semidefinite"):
        no.SVM(no.generate.blobs(10), penalty=no.Quadratic(M))


def test_a_large_entry_hides_no_negative_eigenvalue_of_a_kernel():
    with pytest.raises(ValueError, match="not positive semidefinite"):
        no.SVM(no.Dataset(np.diag([1e6, -1]), [0, 1]), kernel=no.Precomputed())


def test_crossed_bounds_are_never_reported():
    for maximises in (False, True):
        proof = judge(
            Witness(2.0, no.Candidate()), Witness(1.9999999, no.Candidate()), 1e-6, maximises=maximises
        )
        assert proof.status == "stopped" and proof.lower <= proof.upper


@pytest.mark.parametrize(
    "constraints",
    [
        lambda a, b: [a >= 0.3, b == 1],
        lambda a, b: [cp.diff(a) >= 0, cp.sum(a) == 1, a >= 0],
        lambda a, b: [cp.abs(a[0] - 3 * a[1] + b) <= 0.1, cp.norm_inf(a) <= 0.4],
        lambda a, b: [cp.sum(a) == 0.3, 2 * cp.sum(a) == 0.6],
        lambda a, b: [cp.norm1(a) <= 0.5, a[0] + a[1] >= 0.4],
        lambda a, b: [cp.sum_squares(a - 1) <= 0.5],
    ],
)
@pytest.mark.parametrize("penalty", [no.Ridge(), no.L1(), None], ids=repr)
def test_constraints_get_a_duality_bound_and_cvxpys_multipliers(constraints, penalty):
    a, b = cp.Variable(4), cp.Variable()
    cost = {no.Ridge(): cp.sum_squares(a) / 2, no.L1(): cp.norm1(a), None: 0}[penalty]
    rules = constraints(a, b)
    loss = cp.sum_squares(cp.pos(1 - cp.multiply(BLOBS.signs, BLOBS.X @ a + b)))
    optimum = cp.Problem(cp.Minimize(cost + loss), rules).solve("CLARABEL")
    model = no.SVM(BLOBS, loss=no.SquaredHinge(), penalty=penalty, constraints=constraints)
    solution = no.solve(model, tol=1e-7)
    assert (solution.status, solution.certificate.basis) == ("optimal", "duality")
    assert (
        solution.objective == pytest.approx(optimum, rel=1e-6) == no.solve(model.dual(), "clarabel").objective
    )
    if not all(isinstance(rule, cp.constraints.Equality) for rule in rules):  # else they are not unique
        for ours, rule in zip(solution.constraint_multipliers, rules, strict=True):
            assert np.ravel(ours) == pytest.approx(np.ravel(rule.dual_value), rel=1e-2, abs=1e-2)


def test_a_constraint_that_is_not_recognised_is_stationary_at_best():
    solution = no.solve(no.SVM(BLOBS, constraints=lambda a, b: [cp.log_sum_exp(a) <= 1.5]))
    assert (solution.status, solution.certificate.lower) == ("stationary", 0)
    assert solution.constraint_multipliers[0] > 0


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_columns_that_depend_on_each_other_exactly_are_no_obstacle(layout):
    rng = np.random.default_rng(0)
    hot = np.eye(4)[rng.integers(4, size=300)]
    X = np.column_stack([hot, (hot - 0.3) / 0.7, np.full(300, 0.1), x := rng.normal(size=300), 2 * x])
    data = no.Dataset(layout(X), x + rng.normal(size=300) > 0)
    few = no.solve(no.SVM(data.replace(X=X[:, [0, 1, 2, 9]]), penalty=None))
    assert no.solve(no.SVM(data, penalty=None)).objective == pytest.approx(few.objective, rel=2e-6)
    assert no.solve(no.SVM(data, math.inf)).status == "infeasible"


@given(st.integers(0, 999), st.integers(1, 4), st.sampled_from([0, 8, 15]))
def test_an_enclosed_solution_exists_in_exact_arithmetic(seed, size, closeness):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(size, 1)) + 10.0**-closeness * rng.normal(size=(size, size))
    v = rng.uniform(0.2, 0.8, size)
    found = solution_near(Equations(A, v @ A, np.zeros(size)), v, 0 * v, 0 * v + 1, 0 * v + 1)
    assert found is not None or closeness == 15
    if found is not None:  # Gauss–Jordan elimination on fractions
        M = np.vectorize(Fraction, otypes=[object])(np.column_stack([A.T, v @ A]))
        for i in range(size):
            if not M[i, i]:
                return  # there are many solutions
            M = np.array(
                [row / row[i] if k == i else row - row[i] / M[i, i] * M[i] for k, row in enumerate(M)]
            )
        assert all(
            0 <= x <= 1 and abs(x - Fraction(y)) <= e for x, y, e in zip(M[:, -1], *found, strict=True)
        )


def decimal_kernel(kernel, x, y):
    squares = sum((p - q) ** 2 for p, q in zip(x, y, strict=True))
    product = sum(p * q for p, q in zip(x, y, strict=True))
    if isinstance(kernel, no.RBF):
        return (-Decimal(kernel.gamma) * squares).exp()
    if isinstance(kernel, no.Potential):
        return 1 / (1 + Decimal(kernel.alpha) * squares)
    if isinstance(kernel, no.Laplacian):
        return (-Decimal(kernel.gamma) * sum(abs(p - q) for p, q in zip(x, y, strict=True))).exp()
    if isinstance(kernel, no.Polynomial):
        return (Decimal(kernel.gamma) * product + Decimal(kernel.coef0)) ** kernel.degree
    if hasattr(kernel, "centre"):
        m, plain = [Decimal(value) for value in kernel.centre], kernel.kernel
        return sum(
            sign * decimal_kernel(plain, p, q)
            for sign, p, q in [(1, x, y), (-1, x, m), (-1, m, y), (1, m, m)]
        )
    if hasattr(kernel, "parts"):
        first, second = (decimal_kernel(part, x, y) for part in kernel.parts)
        return first + second if "Sum" in type(kernel).__name__ else first * second
    return (
        Decimal(kernel.multiple) * decimal_kernel(kernel.kernel, x, y)
        if hasattr(kernel, "multiple")
        else product
    )


@pytest.mark.parametrize(
    "kernel",
    [
        no.RBF(),
        no.RBF(40),
        no.Potential(),
        no.Laplacian(),
        no.Polynomial(3),
        0.3 * no.Linear() + no.RBF() * no.Polynomial(2),
    ],
    ids=str,
)
@given(
    st.integers(0, 99), st.sampled_from([2, 60]), st.sampled_from([0, 30, 1e7]), st.booleans(), st.booleans()
)
def test_the_certificates_kernel_values_are_within_their_bounds(
    kernel, seed, width, offset, outlier, is_sparse
):
    getcontext().prec = 80
    X = np.random.default_rng(seed).normal(size=(5, width)) + offset
    X[1], X[0] = X[2] + 1e-3, X[0] * (1 + 30 * outlier)
    model = no.SVM(no.Dataset(sparse.csr_array(X) if is_sparse else X, [0, 1, 0, 1, 0]), kernel=kernel)
    rows = [[Decimal(value) for value in row] for row in X]
    for precise in (False, True):
        block, error = model.kernel.bounded(model.data.X, precise)
        for (i, k), value in np.ndenumerate(block(np.arange(5), np.arange(5))):
            assert abs(Decimal(value) - decimal_kernel(model.kernel, rows[i], rows[k])) <= math.sqrt(
                error[i] * error[k]
            )


MODELS = """[
    no.SVM(no.generate.blobs(270, 13)),
    no.SVM(no.generate.blobs(900, 5), loss=no.SquaredHinge()),
    no.SVM(no.generate.blobs(3000, 5)),
    no.SVM(no.generate.blobs(900, 3), kernel=no.RBF()),
    no.SVM(no.generate.blobs(100, 4), penalty=no.L1()),
    no.SVM(no.Dataset(sparse.random_array((900, 2000), density=0.01, rng=0), np.arange(900) % 2)),
    no.Separation(no.generate.separable(80, 3)),
    no.Regression(no.generate.wave(60)),
]"""


def test_a_solve_is_the_same_on_the_first_call_on_later_ones_and_in_steps():
    code = f"""
import numpy as np, novikov_opt as no
from scipy import sparse
for way in (no.solve, no.solve, lambda model: [*no.iterate(model)][-1]):
    print([(s.routes, s.iterations, str(s.status), round(s.objective, 8)) for s in map(way, {MODELS})])
"""
    first, *later = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, check=True
    ).stdout.splitlines()
    assert later == [first, first] and first.count(b"optimal") == 8


@pytest.mark.parametrize("penalty", [no.L1(), no.Ridge(), no.Ridge() + no.L1(), None], ids=repr)
@pytest.mark.parametrize("gap", [1e-5, 1e-8, 1e-10])
def test_a_thin_hard_margin_is_never_infeasible(penalty, gap):
    model = no.SVM(no.Dataset([[0], [1], [1 + gap], [2]], [0, 0, 1, 1]), math.inf, penalty=penalty)
    assert no.solve(model, warn=False).status != "infeasible"
    near_ray = no.Candidate(coef=[0.0], intercept=0.0, multipliers=[0, 1, 1, 0])
    assert no.certify(model, near_ray).status != "infeasible"


def test_an_affine_expression_with_no_gradient_is_not_read_as_zero():
    # By hand: at a = 0.1 the rows' losses sum to 4 − 0.4.
    limited = no.solve(no.SVM(LINE, constraints=lambda a, b: [a**1 <= 0.1]))
    assert limited.objective == pytest.approx(3.605, rel=1e-5)
    assert no.solve(no.SVM(LINE, constraints=lambda a, b: [a**1 >= 0.1])).objective == pytest.approx(1.5)


@pytest.mark.parametrize("stiffness", [1, 1e6, 1e10, 1e14, 1e15])
def test_a_quadratic_is_judged_by_its_matrix_and_not_by_a_rounded_root(stiffness):
    # The best a is (½, ½), on which the stiff part is zero.
    data, M = no.Dataset([[-1, -1], [1, 1]], [0, 1]), np.eye(2) + stiffness * np.array([[1, -1], [-1, 1]])
    solution = no.solve(no.SVM(data, 10, penalty=no.Quadratic(M)), warn=False)
    assert_true_of(solution, 0.25)
    assert solution.status == "optimal" or stiffness > 1e6
    tilted = no.SVM(data, penalty=no.Quadratic(M) + no.CustomPenalty(lambda a: -cp.sum(a)))
    assert no.solve(tilted, warn=False).status != "unbounded"


def test_the_floor_of_the_gap_follows_the_scale_of_the_problem():
    x = np.linspace(-1, 1, 40)
    timestamps = no.Regression(no.Dataset(x[:, None], 1.7e12 + x))
    assert no.certify(timestamps, no.Candidate(coef=[0.0], multipliers=np.zeros(40))).status == "stopped"
    wide = no.Dataset(1e6 * LINE.X, LINE.y)  # the hard margin has a = 2e-6
    own = no.SVM(wide, math.inf, penalty=no.CustomPenalty(lambda a: cp.sum_squares(a) / 2))
    solution = no.solve(own, warn=False)
    assert solution.status != "optimal" or solution.objective == pytest.approx(2e-12, rel=1e-5, abs=0)


def test_a_subclass_of_a_kernel_is_solved_and_tested_by_its_own_values():
    class Fourfold(no.RBF):
        def blocks(self, A, B, dtype=float):
            block = super().blocks(A, B, dtype)
            return lambda i, j: 4 * block(i, j)

    class Sigmoid(no.Polynomial):
        def blocks(self, A, B, dtype=float):
            return lambda i, j: np.tanh(0.3 * A[i] @ B[j].T)

    own, plain = (no.solve(no.SVM(LINE, kernel=kernel)) for kernel in (Fourfold(0.5), 4 * no.RBF(0.5)))
    assert own.objective == pytest.approx(plain.objective)
    with pytest.raises(ValueError, match="semidefinite"):
        no.SVM(BLOBS, kernel=Sigmoid())


def test_a_point_outside_the_domain_of_a_constraint_gives_no_bound():
    model = no.SVM(no.Dataset(LINE.X, [1, 1, 0, 0]), constraints=lambda a, b: [cp.inv_pos(a[0]) <= 1])
    assert no.certify(model, no.Candidate(coef=[-1.0], intercept=1.5)).upper == math.inf


def test_a_loss_may_be_negative():
    class Lowered(no.Logistic):
        def value(self, v):
            return super().value(v) - math.log(2)

        def dual_value(self, slopes):
            return super().dual_value(slopes) - math.log(2)

    solution = no.solve(no.SVM(LINE, loss=Lowered()))
    assert solution.status == "optimal"
    assert_true_of(
        solution, no.solve(no.SVM(LINE, loss=no.Logistic()), tol=1e-12).objective - 4 * math.log(2)
    )


def test_a_piecewise_loss_cannot_have_values_of_its_own():
    class Ramp(no.Hinge):
        def value(self, v):
            return np.clip(1 - v, 0, 10)

    with pytest.raises(ValueError, match="CustomLoss"):
        no.SVM(LINE, loss=Ramp())


def test_the_pieces_of_a_norm_may_skip_a_number():
    class Skipping(NormPenalty):
        def operator(self, data):
            return np.eye(4)

        def pieces(self, rows):
            return np.array([0, 0, 2, 3])

    own, groups = (no.SVM(BLOBS, penalty=term) for term in (Skipping(), no.GroupLasso([[0, 1], [2], [3]])))
    assert no.solve(own).objective == pytest.approx(no.solve(groups).objective, rel=1e-5)


LINEAR_SPELLINGS = {
    "NonNeg": lambda a, b: [cp.NonNeg(-a)],
    "Zero": lambda a, b: [cp.Zero(a[0])],
    "max": lambda a, b: [cp.max(a) <= 0.1],
    "min": lambda a, b: [cp.min(a) >= 0.3],
    "abs": lambda a, b: [cp.abs(a) <= np.array([0.1, 0.2, 0.05, 9])],
    "abs under a variable": lambda a, b: [cp.abs(a[:2] - 0.1) <= a[3]],
    "norm_inf": lambda a, b: [cp.norm(a, "inf") <= 0.2],
}


@pytest.mark.parametrize("name", LINEAR_SPELLINGS)
def test_each_spelling_of_a_linear_constraint_is_proved(name):
    a, b = cp.Variable(4), cp.Variable()
    rules = LINEAR_SPELLINGS[name](a, b)
    loss = cp.sum(cp.pos(1 - cp.multiply(BLOBS.signs, BLOBS.X @ a + b)))
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(a) / 2 + loss), rules).solve("CLARABEL")
    solution = no.solve(no.SVM(BLOBS, constraints=LINEAR_SPELLINGS[name]), tol=1e-9)
    assert solution.status == "optimal" and solution.objective == pytest.approx(optimum, rel=1e-7)
    assert solution.constraint_multipliers[0] == pytest.approx(rules[0].dual_value, abs=1e-3)


def test_constraints_at_the_edge_of_feasibility():
    def status(constraints):
        return no.solve(no.SVM(BLOBS, constraints=constraints), warn=False).status

    assert status(lambda a, b: [cp.norm(a) <= 0]) == "optimal"
    assert status(lambda a, b: [cp.abs(a) <= -1]) == "infeasible"
    # In floats 0.1 + 0.2 is not 0.3, so no point meets these exactly.
    assert status(lambda a, b: [a[0] == 0.1, a[1] == 0.2, a[0] + a[1] == 0.3]) == "stationary"


def test_a_lone_free_variable_is_not_ignored():
    with pytest.raises(ValueError, match="both intercept and rho"):
        no.certify(no.NuSVM(BLOBS), no.Candidate(coef=np.ones(4), rho=50.0))
