import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import NEEDS_BOOSTERS, Spy, classes, numbered, values
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

from outfold import BlendClassifier, BlendRegressor, Gate, Vote, compare


def test_members_and_meta_learner_get_the_rows_of_train_test_split_in_its_order():
    X, y = numbered(50)
    X_members, _, _, y_meta = train_test_split(X, y, test_size=0.2, random_state=3)

    blend = BlendRegressor([("spy", Spy())], Spy(), random_state=3).fit(X, y)

    (member,) = blend.named_estimators_["spy"]
    assert_array_equal(member.X_, X_members)
    assert_array_equal(blend.final_estimator_.y_, y_meta)
    assert np.isnan(blend.oof_predictions_["spy"]).sum() == 40


def test_gated_blending_equals_the_same_steps_by_hand():
    X, y = classes(400)
    forest = RandomForestClassifier(20, random_state=0)
    X_half, X_meta, y_half, y_meta = train_test_split(
        X, y, test_size=0.5, random_state=1, stratify=y
    )
    X_fit, X_gate, y_fit, y_gate = train_test_split(
        X_half, y_half, test_size=0.2, random_state=1, stratify=y_half
    )
    passing = [LogisticRegression().fit(X_fit, y_fit), SVC().fit(X_fit, y_fit)]

    def labels(rows):
        return np.column_stack([member.predict(rows) for member in passing])

    meta = clone(forest).fit(labels(X_meta), y_meta)

    reserves = [("weak", DummyClassifier()), ("svm", SVC()), ("unused", SVC(C=-1))]
    blend = BlendClassifier(
        [("logistic", LogisticRegression()), ("constant", DummyClassifier())],
        forest,
        holdout=0.5,
        stack_method="predict",
        gate=Gate(min_score=0.6, reserves=reserves),
        random_state=1,
    ).fit(X, y)

    report = blend.gate_
    assert report.passed == ["logistic", "svm"]
    assert report.failed == ["constant", "weak"]
    assert report.replaced == {"constant": "svm"}
    assert report.scores["svm"] == passing[1].score(X_gate, y_gate)
    assert report.validation_score == meta.score(labels(X_gate), y_gate)
    assert "also chose the members" in str(report)
    assert_allclose(blend.predict_proba(X), meta.predict_proba(labels(X)))
    assert blend.leaderboard().loc["constant", "state"] == "failed"


def test_a_gate_takes_any_scorer_and_goes_on_without_reserves():
    gate = Gate(-20, scoring="neg_root_mean_squared_error")
    members = [("ridge", Ridge()), ("mean", DummyRegressor())]

    blend = BlendRegressor(members, gate=gate, random_state=0).fit(*values())

    assert list(blend.weights_) == blend.gate_.passed == ["ridge"]
    assert blend.gate_.replaced == {}


def test_if_nobody_passes_the_error_lists_the_scores():
    gate = Gate(1.5, reserves=[("mean", DummyRegressor())])
    with pytest.raises(ValueError, match=r"min_score of 1.5: ridge 0\.9\d+, mean -0\.\d+"):
        BlendRegressor([("ridge", Ridge())], gate=gate, random_state=0).fit(*values())


@NEEDS_BOOSTERS
@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize("method", ["predict_proba", "predict"])
def test_catboost_keeps_its_own_order_of_classes_and_its_categories(is_frozen, method):
    from catboost import CatBoostClassifier

    X = pd.DataFrame({"shop": list("abc") * 40})
    y = X["shop"].map({"a": "9", "b": "10", "c": "2"})
    member = CatBoostClassifier(
        20, 0.5, cat_features=["shop"], one_hot_max_size=3, verbose=0, allow_writing_files=False
    )
    members = [("trees", FrozenEstimator(member.fit(X, y)) if is_frozen else member)]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        blend = BlendClassifier(
            members, Vote(), stack_method=method, trusted=["trees"], n_jobs=1
        ).fit(X, y)
    assert_array_equal(blend.predict(X), y)


def test_compare_leaves_out_a_dropped_member():
    X, y = values()
    table = compare([("gone", "drop"), ("ridge", Ridge())], X[:90], y[:90], X[90:], y[90:])
    assert list(table.index) == ["ridge", "average", "blend", "stack"]
