import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge

from outfold import StackClassifier, StackRegressor

dd = pytest.importorskip("dask.dataframe")
X = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 2)), columns=["a", "b"])
y = X["a"] + np.sin(5 * X["b"])
PARTS = dd.from_pandas(X, npartitions=2)


@pytest.fixture(scope="module")
def classifier():
    return StackClassifier([("line", LogisticRegression())], cv=2).fit(X, (y > 0).astype(int))


@pytest.fixture(scope="module")
def regressor():
    return StackRegressor([("ridge", Ridge())], cv=2).fit(X, y)


def test_probabilities_and_quantiles_can_be_written_as_parquet(classifier, regressor, tmp_path):
    for method, names in (
        (classifier.predict_proba, ["0", "1"]),
        (regressor.predict_quantiles, ["0.1", "0.5", "0.9"]),
    ):
        method(PARTS).to_parquet(folder := tmp_path / names[0])
        assert_allclose(pd.read_parquet(folder)[names], method(X))


def test_what_has_no_lazy_form_is_refused(classifier, regressor):
    for method in (classifier.predict_set, classifier.decision_function):
        with pytest.raises(ValueError, match=r"Dask table\. Use `predict_proba`"):
            method(PARTS)
    with pytest.raises(ValueError, match="`return_std` cannot be used on a Dask table"):
        regressor.predict(PARTS, return_std=True)
