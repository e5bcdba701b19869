"""Linear discriminant analysis: the quickest model of many classes, and a good one of few rows."""

from dataclasses import replace

import numpy as np

from outfold import sparse
from outfold.arrays import Array
from outfold.columns.linear_inputs import LinearInputs
from outfold.learners.builtin import Job
from outfold.learners.ridge import RidgeModel

MOST_LEVELS = 300  # of all categories together; rarer levels are pooled
# What the covariance's diagonal gains, in units of inputs per row.
_SHRINKAGES = (0.01, 1.0, 8.0)
_SHARPNESSES = (1.0, 0.6, 0.3)
_MOST_CELLS_TO_SCORE = 4_000_000  # held-out rows by classes by options


def fit_discriminant(job: Job, inputs: LinearInputs, dense: Array) -> RidgeModel:
    target, held_out = job.target, job.checkpoints.table
    if len(inputs.categories):
        most = max(MOST_LEVELS // len(inputs.categories), 3)
        inputs = replace(inputs, n_levels=np.minimum(inputs.n_levels, most))
        dense = np.hstack([dense, inputs.one_hot(job.table).toarray()])
    weights, rows = target.unit_weights, np.arange(len(target))
    centre = weights @ dense / len(target)
    dense -= centre
    by_class = sparse.csr_array((weights, (target.values, rows)), (target.width, len(target)))
    masses = by_class.sum(axis=1)[:, None]
    means = by_class @ dense / np.maximum(masses, 1e-300)
    total = weights @ dense**2 / len(target)
    dense -= means[target.values]
    dense *= np.sqrt(weights)[:, None]
    spare_rows = max(len(target) - np.count_nonzero(masses), 1)
    within = dense.T @ dense / spare_rows
    # An input that never varies within a class is not trusted to be that exact.
    variances = within.diagonal() + total / len(target) + 1e-12

    def model_for(option: tuple[float, float]) -> RidgeModel:
        sharpness, shrinkage = option
        ridge = np.diag(variances * shrinkage * len(within) / spare_rows + total * 1e-6 + 1e-12)
        coefficients = sharpness * np.linalg.solve(within + ridge, means.T)
        intercept = np.log(target.baseline()) - ((means / 2 + centre) * coefficients.T).sum(axis=1)
        return RidgeModel.of(inputs, coefficients, intercept, job.link)

    options = [(sharpness, each) for sharpness in _SHARPNESSES for each in _SHRINKAGES]
    if len(held_out) * target.width * len(options) > _MOST_CELLS_TO_SCORE:
        options = options[:1]
    return model_for(
        job.checkpoints.choose(options, lambda each: model_for(each).predict(held_out))
    )
