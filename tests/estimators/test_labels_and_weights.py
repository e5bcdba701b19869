import numpy as np
import pandas as pd
import pytest
from helpers import Column, Spy, classes, numbered, values, with_boosters, xgboost_model
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from outfold import (
    AutoStackClassifier,
    AutoStackRegressor,
    Average,
    BlendClassifier,
    StackClassifier,
    StackRegressor,
)

LOGISTIC = [("logistic", LogisticRegression())]
XGBOOST = xgboost_model("XGBClassifier", n_estimators=5)
CLASSIFIERS = [
    StackClassifier(LOGISTIC),
    BlendClassifier(LOGISTIC),
    AutoStackClassifier(None, max_models=2),
]


@pytest.mark.parametrize(
    "model",
    [
        with_boosters(StackClassifier([("xgboost", XGBOOST), *LOGISTIC])),
        with_boosters(StackClassifier([("svm", SVC())], XGBOOST)),
        with_boosters(BlendClassifier([("xgboost", XGBOOST)])),
        AutoStackClassifier(None, max_models=9),
    ],
)
def test_a_class_with_one_row(model):
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = np.where(X[:, 0] > 0, 30, 10)
    y[5] = 20

    probabilities = model.fit(X, y).predict_proba([[-2.0, 0.0], [2.0, 0.0]])

    assert_array_equal(model.classes_, [10, 20, 30])
    assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-6)
    assert_array_equal(probabilities.argmax(axis=1), [0, 2])


def test_a_fold_that_trains_on_one_class_predicts_that_class():
    X, _ = classes(50)
    y = np.arange(50) == 3

    stack = StackClassifier(LOGISTIC, random_state=0).fit(X, y)

    assert_array_equal(stack.oof_predictions_["logistic"][3], [1, 0])


def test_a_member_sees_the_users_own_labels():
    X, codes = classes()
    y = np.array(["ham", "spam"])[codes]
    member = LogisticRegression(class_weight={"spam": 5})

    stack = StackClassifier([("weighted", member)], random_state=0).fit(X, y)

    for train, test in stack.folds_:
        expected = member.fit(X[train], y[train]).predict_proba(X[test])
        assert_allclose(stack.oof_predictions_["weighted"][test], expected)


@pytest.mark.parametrize("model", CLASSIFIERS)
@pytest.mark.parametrize(
    ("labels", "dtype"),
    [
        ([False, True], bool),
        ([2.0, -1.0], float),
        (["yes", "no"], pd.CategoricalDtype(["yes", "unused", "no"])),
        ([7, 3], "Int64"),
        ([7, 3], object),
    ],
)
def test_predictions_are_the_users_own_labels(model, labels, dtype):
    codes = np.arange(60) % 2
    y = pd.Series([labels[code] for code in codes], dtype=dtype)

    predicted = clone(model).fit(10.0 * codes[:, None], y).predict([[0.0], [10.0]]).tolist()

    assert predicted == labels
    assert [type(label) for label in predicted] == [type(label) for label in labels]


def test_weights_and_fit_parameters_follow_their_rows():
    X, y = numbered(40)
    weights = 1 + X[:, 0]
    member = make_pipeline(FunctionTransformer(), Spy())

    stack = StackRegressor([("piped", member)], Spy(), random_state=0)
    stack.fit(X, y, sample_weight=weights, piped__spy__extra=list(-X[:, 0]))

    for fitted in stack.named_estimators_["piped"]:
        rows = fitted[-1].X_[:, 0]
        assert len(rows) == 32
        assert_array_equal(fitted[-1].weights_, 1 + rows)
        assert_array_equal(fitted[-1].extra_, -rows)
    assert_array_equal(stack.final_estimator_.weights_, weights)


def test_reported_scores_are_weighted():
    X, y = values()
    weights = np.random.default_rng(0).exponential(size=len(y))

    stack = StackRegressor([("column", Column())], Average()).fit(X, y, sample_weight=weights)

    expected = root_mean_squared_error(y, X[:, 0], sample_weight=weights)
    assert stack.leaderboard().loc["column", "rmse"] == pytest.approx(expected)
    assert stack.estimate_.value == pytest.approx(expected)


def test_a_member_that_cannot_take_weights_is_named():
    X, y = values()
    members = [("ridge", Ridge()), ("nearest", make_pipeline(KNeighborsRegressor()))]
    with pytest.raises(ValueError, match="'nearest' cannot take sample_weight"):
        StackRegressor(members).fit(X, y, sample_weight=np.ones(len(y)))


def test_the_automatic_stack_treats_a_row_of_weight_zero_as_absent():
    X, y = values(200)
    present = np.arange(200) % 4 > 0
    model = AutoStackRegressor(None, max_models=5)

    weighted = clone(model).fit(X, np.where(present, y, 1e6), sample_weight=present)
    without = clone(model).fit(X[present], y[present], sample_weight=np.ones(150))

    assert_allclose(weighted.predict(X), without.predict(X))
    assert weighted.estimate_ == without.estimate_


@pytest.mark.filterwarnings("ignore:Nothing clearly beat")
@pytest.mark.parametrize("family", ["linear", "extra_trees", "lightgbm", "kernel_ridge", "mlp"])
def test_every_family_learns_from_weights(family):
    random = np.random.default_rng(0)
    X, y = random.integers(3, size=(900, 1)), random.integers(2, size=900)
    y_given_x = 10.0 * X[:, 0] + y  # weighted 9 to 1, y has mean 0.9

    model = AutoStackRegressor(None, max_models=1, include=[family])
    model.fit(X, y_given_x, sample_weight=np.where(y, 9, 1))

    assert_allclose(
        model.recombine(Average()).predict([[0], [1], [2]]), [0.9, 10.9, 20.9], atol=0.15
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_member_with_only_decision_values_stacks(n_classes):
    X, y = classes(n_classes=n_classes)

    stack = StackClassifier([("svm", SVC())], random_state=0).fit(X, y)

    expected = cross_val_predict(SVC(), X, y, cv=stack.folds_, method="decision_function")
    assert_allclose(stack.oof_predictions_["svm"], expected)
    assert stack.score(X, y) > 0.8


@pytest.mark.parametrize(
    "model", [StackClassifier([("spy", LogisticRegression())]), *CLASSIFIERS[1:]]
)
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a"] * 20, "only one class, 'a'"),
        ([0, 1] * 9 + [np.nan, 1], "NaN or missing values: 1 of them, first at row 18"),
        (["a", "b"] * 9 + [np.nan, "a"], "NaN or missing"),
        (pd.array([0, 1] * 9 + [None, 1], "Int64"), "NaN or missing"),
        ([0, 1] * 9 + [np.inf, 1], "infinity"),
        ([0, 1] * 9, "y has 18 values, but X has 20 rows"),
        (np.linspace(0, 1, 20), "Use a regressor"),
        (["a", 1] * 10, "mixes strings and numbers"),
    ],
)
def test_a_bad_target_is_named(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(numbered(20)[0], y)


def test_a_bad_target_is_found_before_any_fit():
    before = Spy.fits
    with pytest.raises(ValueError, match="infinity"):
        StackRegressor([("spy", Spy())]).fit(numbered(20)[0], [1.0] * 19 + [np.inf])
    assert Spy.fits == before
