"""A solver of your own is a generator of candidates. The package certifies it, stops it and compares it."""

import numpy as np

import novikov_opt as no


class ProjectedGradient(no.solvers.Solver):
    """Gradient ascent on the dual of an SVM without an intercept, clipped to the box."""

    def refusal(self, model):
        plain = isinstance(model, no.SVM) and not (model.intercept or model.kernel)
        return None if plain else "it takes linear SVMs without an intercept"

    def candidates(self, model, context):
        V = model.data.signs[:, None] * model.data.X
        multipliers, step = np.zeros(len(V)), 1 / np.linalg.norm(V, 2) ** 2
        while True:
            multipliers = np.clip(multipliers + step * (1 - V @ (multipliers @ V)), 0, model.costs)
            yield no.Candidate(multipliers=multipliers)


model = no.SVM(no.generate.blobs(60, 3), C=0.1, intercept=False)
print(no.compare([model], solvers=["auto", ProjectedGradient()]))

assert np.isclose(no.solve(model, ProjectedGradient()).objective, no.solve(model).objective, rtol=1e-6)
