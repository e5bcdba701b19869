"""Input that would give a wrong result is refused or put right."""

import numpy as np
import pandas as pd
import pytest
from helpers import values
from numpy.testing import assert_allclose
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from outfold import OutfoldWarning, StackRegressor


@pytest.mark.parametrize(
    "fitted",
    [
        make_pipeline(StandardScaler(), Ridge()),
        GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [1]}),
    ],
)
def test_a_frozen_model_is_refused_however_it_is_wrapped(fitted):
    X, y = values()
    frozen = FrozenEstimator(fitted.fit(X, y))
    for member in (frozen, make_pipeline(frozen), FrozenEstimator(make_pipeline(frozen))):
        with pytest.raises(ValueError, match="already fitted"):
            StackRegressor([("old", member)]).fit(X, y)


def test_frozen_steps_that_saw_no_labels_are_allowed():
    X, y = values()
    scaler = FrozenEstimator(make_pipeline(StandardScaler()).fit(X))
    assert StackRegressor([("new", make_pipeline(scaler, Ridge()))]).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize(
    "names",
    [
        [2023, 2024],
        pd.to_datetime(["2023-01-01", "2024-01-01"]),
        pd.MultiIndex.from_tuples([("price", "min"), ("price", "max")]),
    ],
    ids=["numbers", "dates", "tuples"],
)
def test_names_that_are_no_strings_are_never_read_by_position_in_silence(names):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=names)
    model = StackRegressor([("ridge", Ridge())]).fit(X, 3 * X.iloc[:, 0] - X.iloc[:, 1])

    assert_allclose(model.predict(X.iloc[0, ::-1].to_dict()), model.predict(X[:1]))
    with pytest.raises(ValueError, match="in that order"):
        model.predict(X.iloc[:, ::-1])
    with pytest.warns(OutfoldWarning, match="read by position"):
        model.predict(X.to_numpy())
