"""A scikit-learn estimator behind preprocessing that is chosen with it and fitted in the fold.

The estimators are in `classic_families.py`. Neither file imports them before they are used,
because a default search would pay for that.
"""

import warnings
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, ClassVar

import numpy as np

from outfold.arrays import Array, softmax
from outfold.columns.dense import DenseInputs
from outfold.columns.table import N_QUANTILES, Table
from outfold.learners.builtin import BuiltIn, Job
from outfold.learners.costs import FEWEST_ROWS, MOST_CELLS, Experience, Shape, Sized
from outfold.learners.link import Link

_LONGEST_BLIND_FIT = 200  # seconds
MOST_NUMBERS = 300
MOST_LEVELS = {"one_hot": 32, "target": 2}
MOST_LANDMARKS = 500
MOST_POLYNOMIAL_INPUTS = 24
_SMALLEST = 2e-3
_MOST_SPREADS = 100
# These models' scores are seldom calibrated. Their sharpness and the prior's pull are chosen.
_CALIBRATIONS = list(product((0.15, 0.3, 0.5, 0.75, 1, 1.4, 2, 3, 4.5), (0.0, 0.4, 0.8)))


@dataclass
class ClassicModel:
    numbers: Array
    scaler: Any  # of the numbers
    levels: DenseInputs
    steps: list[Any]
    estimator: Any  # None if the training rows had one class
    log_prior: Array
    link: Link
    sharpness: float = 1.0
    prior_pull: float = 0.0

    def predict(self, features: Table) -> Array:
        return self.finish(self.scores(features))

    def scores(self, table: Table) -> Array:
        if self.estimator is None:
            return np.tile(self.log_prior, (len(table), 1))
        matrix = self.levels.encode(table).astype(float)
        if len(self.numbers):
            numbers = self.scaler.transform(_bounded(table, self.numbers))
            matrix = np.hstack([numbers, matrix])
        for step in self.steps:
            matrix = step.transform(matrix)
        if self.link.is_regression:
            return self.estimator.predict(matrix)[:, None]
        if hasattr(self.estimator, "predict_proba"):
            seen = np.log(self.estimator.predict_proba(matrix) + _SMALLEST)
        else:
            seen = self.estimator.decision_function(matrix)
            seen = np.outer(seen, [0, 1]) if seen.ndim == 1 else seen
        scores = np.repeat(seen.min(axis=1, keepdims=True) - 1, len(self.log_prior), axis=1)
        scores[:, self.estimator.classes_] = seen
        return scores

    def finish(self, scores: Array) -> Array:
        if self.link.is_regression:
            return self.link.rescale(scores)
        return softmax(self.sharpness * scores + self.prior_pull * self.log_prior)


@dataclass(frozen=True, kw_only=True)
class Classic(BuiltIn):
    imputation: str = "median"  # or "mean"; either way, missing cells are also flagged
    encoding: str = "one_hot"  # or "target"
    scaling: str = "standard"  # or "robust", "quantile"
    features: str = "all"  # or "selected", "pca", "kernel", "polynomial"
    feature_share: float = 0.5  # of the inputs, the variance, the landmarks or the factors
    most_refits: ClassVar[int] = 1
    foreign: ClassVar[bool] = True

    def estimator(self, job: Job, matrix: Array) -> Any:
        raise NotImplementedError

    def fit_seconds(self, rows: int, inputs: float, outputs: int) -> float:
        """Roughly, on one core."""
        raise NotImplementedError

    def sized_for(self, shape: Shape, seconds: float, experience: Experience) -> Sized:
        encoded = shape.dense_inputs(MOST_NUMBERS, MOST_LEVELS[self.encoding])
        factors = min(encoded, 2 + self.feature_share * MOST_POLYNOMIAL_INPUTS)
        inputs = {
            "selected": max(1, self.feature_share * encoded),
            "kernel": self.feature_share * MOST_LANDMARKS,
            "polynomial": factors * (factors + 3) / 2,
        }.get(self.features, encoded)

        def cost(rows: int) -> float:
            preparing = 0.01 + rows * (encoded * 2e-7 + inputs * (2e-8 + inputs * 5e-11))
            return preparing + self.fit_seconds(rows, inputs, shape.outputs)

        rows = min(shape.rows, int(MOST_CELLS / 4 / max(inputs, encoded)))
        # These fits cannot watch a clock, so even an untimed one is held to a few minutes.
        while rows > FEWEST_ROWS and cost(rows) > min(seconds, _LONGEST_BLIND_FIT):
            rows = int(rows * 0.8)
        sized = replace(self, most_rows=shape.row_limit(rows))
        return Sized(sized, cost(rows), shape.share_used(rows, 20_000) ** 0.5)

    def train(self, job: Job) -> ClassicModel:
        target, link = job.target, job.link
        log_prior = np.zeros(1) if target.is_regression else np.log(target.baseline())
        numbers = job.screen.numbers(MOST_NUMBERS)
        levels, matrix = job.dense_inputs(most_levels=MOST_LEVELS[self.encoding], most_numbers=0)
        model = ClassicModel(numbers, None, levels, [], None, log_prior, link)
        # Constant columns and slow convergence show in the score, and a search meets many.
        with warnings.catch_warnings(action="ignore"):
            if target.is_regression or np.ptp(target.values):
                self._fit_steps(model, matrix.astype(float), job)
            held_out = job.checkpoints.table
            scores = model.scores(held_out) if len(held_out) else np.empty(0)
        options = [(1.0, 0.0)] if target.is_regression else _CALIBRATIONS
        models = [replace(model, sharpness=sharp, prior_pull=pull) for sharp, pull in options]
        return job.checkpoints.choose(models, lambda each: each.finish(scores))

    def _fit_steps(self, model: ClassicModel, matrix: Array, job: Job) -> None:
        labels = job.link.labels(job.target)
        if len(model.numbers):
            model.scaler = self._scaler(len(matrix))
            numbers = _bounded(job.table, model.numbers)
            matrix = np.hstack([model.scaler.fit_transform(numbers), matrix])
        model.steps = self._feature_steps(matrix, job)
        for step in model.steps:
            matrix = step.fit_transform(matrix, labels)
        weights = {} if job.target.weights is None else {"sample_weight": job.target.unit_weights}
        model.estimator = self.estimator(job, matrix).fit(matrix, labels, **weights)

    def _scaler(self, n_rows: int) -> Any:
        from sklearn import impute, pipeline, preprocessing

        scalers = {
            "standard": preprocessing.StandardScaler(),
            "robust": preprocessing.RobustScaler(quantile_range=(10, 90), unit_variance=True),
            "quantile": preprocessing.QuantileTransformer(
                n_quantiles=min(n_rows, 200), output_distribution="normal", random_state=self.seed
            ),
        }
        imputer = impute.SimpleImputer(
            strategy=self.imputation, add_indicator=True, keep_empty_features=True
        )
        return pipeline.make_pipeline(imputer, scalers[self.scaling])

    def _feature_steps(self, matrix: Array, job: Job) -> list[Any]:
        from sklearn import decomposition, feature_selection, kernel_approximation, preprocessing

        def best(count: float) -> Any:
            is_regression = job.target.is_regression
            test = feature_selection.f_regression if is_regression else feature_selection.f_classif
            return feature_selection.SelectKBest(test, k=int(np.clip(count, 1, matrix.shape[1])))

        share = self.feature_share
        if self.features == "selected":
            return [best(share * matrix.shape[1])]
        if self.features == "pca":
            return [decomposition.PCA(0.8 + 0.199 * share, svd_solver="covariance_eigh")]
        if self.features == "kernel":
            landmarks = int(np.clip(share * MOST_LANDMARKS, 1, len(matrix)))
            kernel = kernel_approximation.Nystroem(
                gamma=0.5 * usual_gamma(matrix), n_components=landmarks, random_state=self.seed
            )
            return [kernel, preprocessing.StandardScaler(with_std=False)]
        if self.features == "polynomial":
            terms = preprocessing.PolynomialFeatures(include_bias=False)
            return [best(2 + share * MOST_POLYNOMIAL_INPUTS), terms, preprocessing.StandardScaler()]
        return []


def _bounded(table: Table, numbers: Array) -> Array:
    """One far value would squeeze all others together in a scaler, or overflow after it."""
    middle = table.profile.quantiles[N_QUANTILES // 2, numbers].astype(float)
    reach = _MOST_SPREADS * table.profile.scales[numbers].astype(float)
    return np.clip(table.numbers[:, numbers], middle - reach, middle + reach)


def usual_gamma(matrix: Array) -> float:
    """For a radial kernel, one over the rows' mean squared distance from their centre."""
    return 1 / max(float(matrix.var(axis=0).sum()), 1e-12)
