"""Any estimator as the combiner."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw

from outfold.arrays import Array
from outfold.combiners.features import meta_features
from outfold.deferred import config_context
from outfold.execution.tasks import fit_config
from outfold.folds import refit_fold
from outfold.learners.contract import Allowance, Dataset
from outfold.learners.estimator import EstimatorLearner, EstimatorModel
from outfold.oof import OutOfFold

_MOST_LEVELS = 50


@dataclass
class MetaModel:
    model: EstimatorModel
    members: list[str]
    classes: Array | None

    def combine(self, outputs: Mapping[str, Array], X: Any = None, method: str = "") -> Array:
        return self.model.predict(meta_features(outputs, self.classes, X), method)


def fit_meta_learner(learner: EstimatorLearner, table: OutOfFold, rows: Array, X: Any) -> MetaModel:
    classes = table.target.classes
    data = Dataset(meta_features(table.predictions, classes, X), table.target)
    with config_context(**fit_config()):
        model = learner.fit(data, refit_fold(rows, table.ordered), Allowance(threads=None)).model
    assert isinstance(model, EstimatorModel)
    return MetaModel(model, list(table.predictions), classes)


def default_meta_learner(is_regression: bool, X: Any = None) -> Any:
    """A regularised linear model that copes with any passthrough columns in `X`."""
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    linear = Ridge() if is_regression else LogisticRegression(max_iter=1000)
    if X is None:
        return linear
    is_sparse = hasattr(X, "tocsr")
    numbers = make_pipeline(
        SimpleImputer(keep_empty_features=True), StandardScaler(with_mean=not is_sparse)
    )
    if not nw.dependencies.is_into_dataframe(X):
        return make_pipeline(numbers, linear)
    words = OneHotEncoder(handle_unknown="ignore", max_categories=_MOST_LEVELS, sparse_output=False)
    columns = make_column_transformer((numbers, _number_columns), (words, _word_columns))
    return make_pipeline(columns, linear)


def _number_columns(X: Any) -> list[int]:
    dtypes = nw.from_native(X, eager_only=True).schema.dtypes()
    return [at for at, dtype in enumerate(dtypes) if dtype.is_numeric()]


def _word_columns(X: Any) -> list[int]:
    dtypes = nw.from_native(X, eager_only=True).schema.dtypes()
    return [
        at for at, dtype in enumerate(dtypes) if not (dtype.is_numeric() or dtype.is_temporal())
    ]
