import highspy
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import novikov_opt as no

DATA = no.generate.blobs(40, 3)


@pytest.mark.parametrize("form", ["gram", "factored"])
def test_a_narrow_rbf_dual_is_written_and_solved_outside(form, tmp_path):
    model = no.SVM(DATA, kernel=no.RBF(10.0)).dual(form)
    qp = no.export_qp(model)
    assert np.abs(np.append(qp.A.data, qp.P.data)).min() < 1e-12
    qp.write_mps(tmp_path / "dual.mps")
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.readModel(str(tmp_path / "dual.mps"))
    highs.run()
    assert -highs.getObjectiveValue() == pytest.approx(no.solve(model).objective, rel=1e-5)
    assert no.certify(model, qp.candidate(highs.getSolution().col_value), 1e-5).status == "optimal"


def test_the_file_keeps_every_digit_of_small_values(tmp_path):
    qp = no.export_qp(no.SVM(DATA.replace(X=1e-14 * DATA.X)))
    qp.write_mps(tmp_path / "small.mps")
    A = np.zeros(qp.A.shape)
    for column, *entry in map(str.split, (tmp_path / "small.mps").read_text().splitlines()):
        if column.startswith("c") and entry[0].startswith("r"):
            A[int(entry[0][1:]), int(column[1:])] = float(entry[1])
    assert_array_equal(A, qp.A.toarray())
