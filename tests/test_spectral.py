import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import savgol_filter
from sklearn.svm import SVC

import novikov_opt as no
from novikov_opt.cli import main
from novikov_opt.estimators import SpectralClassifier


def spectra(rows, size=40, seed=0):
    rng, axis, y = np.random.default_rng(seed), np.linspace(0, 1, size), np.arange(rows) % 3
    peaks = np.exp(-(((axis - 0.3 - 0.03 * y[:, None]) / 0.1) ** 2))
    return peaks + rng.normal(size=(rows, 1)) + 0.05 * rng.normal(size=(rows, size)), y


@pytest.mark.parametrize("derivatives", [1, 2])
def test_it_is_the_svm_on_the_mean_of_the_views_kernels(derivatives):
    X, y = spectra(90)
    kernels = []
    for view in [X, *(savgol_filter(X, 11, 2, order + 1) for order in range(derivatives))]:
        view = view - view[:45].mean(0)
        kernels += [(view / scale) @ (view[:45] / scale).T for scale in (view[:45].std(0), view[:45].std())]
    gram = np.mean(kernels, axis=0)
    peer = SVC(kernel="precomputed", tol=1e-10, decision_function_shape="ovo").fit(gram[:45], y[:45])
    ours = SpectralClassifier(derivatives=derivatives, tol=1e-10).fit(X[:45], y[:45])
    assert np.allclose(X[45:] @ ours.coef_.T + ours.intercept_, peer.decision_function(gram[45:]), atol=1e-5)
    assert [proof.status for proof in ours.certificates_] == ["optimal"] * 3
    assert "Savitzky–Golay" in str(ours.models(X, y)[0])


@given(st.integers(1, 30), st.integers(0, 100), st.sampled_from([1e-9, 1, 1e9]))
def test_units_the_order_of_the_columns_and_flat_features_change_nothing(size, seed, unit):
    (X, y), order = spectra(24, size, seed), np.random.default_rng(seed).permutation(size)
    X[:, size // 2 + 1 :] = 0.1
    frame = pd.DataFrame(X, columns=[f"{900 + k * k} nm" for k in range(size)])
    plain, moved = SpectralClassifier(tol=1e-9).fit(frame, y), unit * frame.iloc[:, order]
    scores = SpectralClassifier(tol=1e-9).fit(moved, y).decision_function(moved)
    assert np.allclose(scores, plain.decision_function(frame), atol=1e-3)
    assert not plain.coef_[:, size // 2 + 12 :].any()  # no window reaches from these to a feature that varies


def test_the_command_saves_planes_on_the_spectrums_own_axis(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = spectra(60)
    pd.DataFrame(X, columns=range(900, 940)).assign(label=y).to_csv("f.csv", index=False)
    assert (
        main(["fit", "f.csv", "--method", "spectral", "--probability", "-o", "m", "--report", "r.html"]) == 0
    )
    saved = no.load_classifier("m")
    assert np.allclose(saved.rule.decisions[0].coef.T, SpectralClassifier().fit(X, y).coef_, atol=1e-4)
    assert (saved.predict_proba(X).argmax(1) == y).mean() > 0.9
