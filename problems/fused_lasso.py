"""The fused-lasso SVM finds flat bands in spectra."""

import numpy as np

import novikov_opt as no

data, planted = no.generate.planted_bands(300, 200, width=20, shift=0.3)
model = no.SVM(data, C=0.05, penalty=no.L1() + 5 * no.TotalVariation())
solution = no.solve(model)
kept = solution.coef != 0
print(model, solution, sep="\n")
print(
    f"kept {kept[planted].sum()} of the {planted.sum()} planted features, and {kept[~planted].sum()} others,"
)
print(f"at {len(np.unique(solution.coef[kept].round(8)))} distinct levels")

assert kept[planted].mean() >= 0.9 and kept[~planted].mean() <= 0.05
