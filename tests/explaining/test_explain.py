"""Each row's contributions, against functions and Shapley values that are worked out here."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from helpers import classes, shop
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import logit
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

from outfold import (
    AutoStackClassifier,
    AutoStackRegressor,
    Average,
    BlendRegressor,
    Custom,
    StackClassifier,
    StackRegressor,
    Vote,
    load,
)

pytestmark = pytest.mark.xdist_group("explain")  # so that its fixtures are fitted once
RANDOM = np.random.default_rng(0)
NUMBERS = RANDOM.normal(size=(400, 5))


class Known(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, X):
        return 3 * X[:, 0] + X[:, 1] * X[:, 2]


def exact_shapley(predict, row, background):
    count = len(row)
    values = np.zeros(count)
    for kept in itertools.product([False, True], repeat=count):
        worth, size = predict(np.where(kept, row, background)).mean(), sum(kept)
        for column in range(count):
            before = size - kept[column]
            values[column] += (2 * kept[column] - 1) * worth / count / math.comb(count - 1, before)
    return values


def total(found):
    return found.base_values + found.values.sum(axis=1)


@pytest.fixture(scope="module")
def sales():
    columns, y = shop(600)
    return AutoStackRegressor(None, max_models=4).fit(pd.DataFrame(columns), y)


def test_a_sum_and_a_product_get_their_known_contributions():
    model = StackRegressor([("known", Known())], Average()).fit(NUMBERS, Known().predict(NUMBERS))
    X, B = NUMBERS[:7], NUMBERS[100:120]

    found = model.explain(X, background=B)

    own, mean, cross = X[:, 1] * X[:, 2], B.mean(axis=0), (B[:, 1] * B[:, 2]).mean()
    tilt = X[:, 1] * mean[2] - X[:, 2] * mean[1]
    halves = [(own - cross + tilt) / 2, (own - cross - tilt) / 2]
    assert_allclose(
        found.values.T, [3 * (X[:, 0] - mean[0]), *halves, *np.zeros((2, 7))], atol=1e-12
    )


def test_with_no_background_a_linear_model_is_measured_from_the_training_means():
    X = RANDOM.uniform(size=(2000, 3)) * [1, 10, 100]
    model = BlendRegressor([("line", LinearRegression())]).fit(X, X @ [5, -1, 0.1])
    assert_allclose(model.explain(X[:9]).values, (X[:9] - X.mean(0)) * [5, -1, 0.1], atol=0.02)


def test_a_search_agrees_with_exact_shapley_values():
    y = np.sin(NUMBERS[:, 0] * NUMBERS[:, 1]) + NUMBERS[:, 2] * (NUMBERS[:, 3] > 0) + NUMBERS[:, 4]
    model, background = AutoStackRegressor(None, max_models=4).fit(NUMBERS, y), NUMBERS[:32]
    exact = np.array([exact_shapley(model.predict, row, background) for row in NUMBERS[50:60]])

    def error(**options):
        found = model.explain(NUMBERS[50:60], background=background, **options).values
        return np.sqrt(np.mean((found - exact) ** 2)) / exact.std()

    assert error() < 0.05
    assert error(n_permutations=4096) < 0.01


def test_every_kind_of_column_adds_up_in_any_form_and_after_loading(sales, make_frame, tmp_path):
    columns = shop(12, seed=1)[0]
    found = sales.explain(make_frame(columns))

    assert found.columns == list(columns) and found.values.shape == (12, 7)
    assert_allclose(total(found), sales.predict(make_frame(columns)), rtol=1e-9)
    sizes = np.abs(found.values).mean(axis=0)
    assert (sizes[:5] > 0.1).all() and not sizes[5:].any()
    sales.save(tmp_path / "model")
    record = {name: cells[3] for name, cells in reversed(columns.items())}
    assert_allclose(load(tmp_path / "model").explain(record).values[0], found.values[3], atol=1e-5)


def test_a_text_is_credited_with_what_its_words_change(sales):
    rows = pd.DataFrame(shop(40, seed=1)[0])
    of_review, is_great = sales.explain(rows).values[:, 4], rows["review"].str.contains("great")
    assert of_review[is_great].mean() - of_review[~is_great].mean() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        AutoStackClassifier(None, max_models=2),
        StackClassifier([[("a", GaussianNB())], [("b", LogisticRegression())]], passthrough=True),
    ],
)
def test_classes_add_up_on_the_log_odds(model, n_classes):
    X, y = classes(200, n_classes)
    found, chances = model.fit(X, y).explain(X[:9]), model.predict_proba(X[:9])
    assert found.values.shape == ((9, 6) if n_classes == 2 else (9, 6, 3))
    assert_allclose(total(found), logit(chances[:, 1] if n_classes == 2 else chances), rtol=1e-6)


@pytest.mark.parametrize(
    ("combiner", "scale", "method"),
    [(SVC(), "decision value", "decision_function"), (Vote(), "share of votes", "predict_proba")],
)
def test_a_stack_without_probabilities_is_explained_on_what_it_has(combiner, scale, method):
    X, y = classes()
    model = StackClassifier([("a", GaussianNB()), ("b", LogisticRegression())], combiner).fit(X, y)
    found = model.explain(X[:5])
    assert found.scale == scale
    assert_allclose(total(found), getattr(model, method)(X[:5]).reshape(5, -1)[:, -1], atol=1e-9)


def test_the_users_pipelines_get_frames_with_their_dtypes(make_frame):
    towns = RANDOM.choice(["Ur", "Kish", "Uruk"], 300)
    X = make_frame({"size": NUMBERS[:300, 0].tolist(), "town": towns.tolist()})
    y = NUMBERS[:300, 0] + 2 * (towns == "Ur")
    encoder = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    line = make_pipeline(encoder, LinearRegression())
    for model in (
        StackRegressor([("line", line)]),
        AutoStackRegressor(
            None, max_models=1, extra_candidates=[("line", Custom(line, raw=True))], n_jobs=1
        ),
    ):
        found = model.fit(X, y).explain(X[:20])
        assert_allclose(
            found.values[:, 1], 2 * ((towns[:20] == "Ur") - np.mean(towns == "Ur")), atol=0.05
        )


def test_a_categorical_column_stays_one_when_new_rows_have_fewer_levels():
    X = pd.DataFrame({"size": NUMBERS[:, 0], "town": pd.Categorical(np.resize(["a", "b"], 400))})
    model = StackRegressor([("trees", HistGradientBoostingRegressor())]).fit(
        X, 4.0 * (X["town"] == "a")
    )
    row = pd.DataFrame({"size": [0.0], "town": pd.Categorical(["a"])})
    assert_allclose(model.explain(row).values, [[0, 2]], atol=0.01)


@pytest.mark.parametrize(
    "model", [StackRegressor([("r", Ridge())]), AutoStackRegressor(None, max_models=1)]
)
def test_sparse_input_is_measured_from_zero(model):
    X = sparse.random(300, 400, density=0.02, format="csr", random_state=0)
    found = model.fit(X, X @ np.arange(400) / 100).explain(X[:5])
    assert_allclose(total(found), model.predict(X[:5]), rtol=1e-6)
    assert not found.values[X[:5].toarray() == 0].any()
    assert len(found.reasons(2)["reason_1"].iloc[0]) > 10


def test_reasons_are_the_largest_contributions_in_words():
    X = pd.DataFrame(
        {"income": 1e5 * RANDOM.uniform(1, 2, 900), "owns": RANDOM.integers(2, size=900)}
    )
    y = np.where(X["income"] / 1e4 - 15 + X["owns"] + RANDOM.logistic(size=900) > 0, "good", "bad")
    model = AutoStackClassifier(None, max_models=1, include=["linear"]).fit(X, y)
    rows = pd.DataFrame({"income": [100_180.0, 190_000], "owns": [1, 1]}, index=["Ann", "Bo"])

    reasons, refusals = (model.explain(rows).reasons(toward=each) for each in (None, "bad"))

    assert reasons.loc["Ann", "reason_1"].startswith("income is 100,180: against good (-")
    assert reasons.loc["Ann", "reason_2"].startswith("owns is 1: for good (+")
    assert refusals.loc["Ann", "reason_1"].startswith("income is 100,180: for bad (+")
    assert [refusals.loc["Ann", "reason_2"], *refusals.loc["Bo"]] == ["", "", ""]
    with pytest.raises(ValueError, match="no class 'fair'"):
        model.explain(rows).reasons(toward="fair")


def test_shap_gets_the_same_values(sales):
    shap = pytest.importorskip("shap")
    found = sales.explain(pd.DataFrame(shop(12, seed=1)[0]))
    assert isinstance(found.to_shap(), shap.Explanation)
    assert_allclose(found.to_shap()[:, "member"].values, found.values[:, 2])


def test_the_commands_write_contributions_and_reasons(sales, outfold):
    sales.save("model")
    (rows := pd.DataFrame(shop(6, seed=1)[0])).to_csv("rows.csv", index=False)
    assert outfold("explain", "model", "rows.csv", "--keep", "id", "--out", "why.csv")[0] == 0
    assert outfold("predict", "model", "rows.csv", "--reasons", "2", "--out", "reasons.csv")[0] == 0

    why, reasons = pd.read_csv("why.csv"), pd.read_csv("reasons.csv")
    assert_allclose(
        why.filter(regex="base_value|contribution_").sum(axis=1), sales.predict(rows), rtol=1e-6
    )
    assert list(reasons) == ["prediction", "reason_1", "reason_2"]
    largest = (
        why.filter(like="contribution_").abs().idxmax(axis=1).str.removeprefix("contribution_")
    )
    assert all(map(str.startswith, reasons["reason_1"], largest, strict=True))
