"""Leak guards: what they name, and what they leave alone."""

import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import classes, values
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from outfold import AutoStackClassifier, AutoStackRegressor, BlendRegressor, StackRegressor, compare

QUICK = {"time_budget": None, "max_models": 1}


def table(n_rows=400, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 2)), columns=["a", "b"])
    return X.assign(shop=random.choice(list("pqr"), n_rows)), X["a"] + random.normal(size=n_rows)


def fit_quietly(model, *arguments, **keywords):
    with warnings.catch_warnings(action="error"):
        return model.fit(*arguments, **keywords)


@pytest.mark.parametrize("leak", ["rescaled", "word", "blank"])
def test_a_column_that_gives_away_the_target_is_named_before_the_search(leak):
    X, y = table()
    X["leak"] = {
        "rescaled": np.exp(-y),
        "word": np.where(y > 1.5, "refund", "none"),
        "blank": X["b"].where(y > 1.5) ** 2,
    }[leak]
    kind, y = (AutoStackRegressor, y) if leak == "rescaled" else (AutoStackClassifier, y > 1.5)
    with pytest.raises(UserWarning, match="given away by 'leak' alone"):
        fit_quietly(kind(3600), X, y)


@pytest.mark.parametrize("dataset", [load_iris, load_breast_cancer])
def test_an_ordinary_easy_table_gets_no_warning(dataset):
    X, y = dataset(return_X_y=True, as_frame=True)
    assert fit_quietly(AutoStackClassifier(**QUICK), X, y).warnings_ == []


def test_identifiers_are_ignored_but_a_count_of_years_or_a_shuffled_dose_is_not():
    X, y = table()
    random = np.random.default_rng(0)
    codes = random.choice(10**6, (2, 400), replace=False)
    X = X.assign(n=np.sort(random.permutation(600)[:400]), customerID=codes[0], price=codes[1])
    X = X.assign(year=1600 + np.arange(400), dose=random.permutation(400))
    with pytest.warns(UserWarning, match="Ignored 'n', whose values only count"):
        kinds = AutoStackRegressor(**QUICK).fit(X, y).column_kinds_
    assert [name for name in kinds if kinds[name] == "ignored"] == ["n", "customerID"]
    model = AutoStackRegressor(**QUICK, column_kinds={"n": "number", "b": "ignored"}).fit(X, y)
    assert (model.column_kinds_["n"], model.column_kinds_["b"]) == ("number", "ignored")


def test_rows_in_time_order_are_noticed_only_when_the_folds_are_shuffled():
    X, y = table()
    dated = X.assign(day=pd.date_range("2020-01-01", periods=100).repeat(4))
    assert not fit_quietly(AutoStackRegressor(**QUICK), dated, y).estimate_.scope
    with pytest.warns(UserWarning, match="Neighbouring rows have like targets"):
        AutoStackRegressor(**QUICK).fit(X, y + 2 * np.sin(np.arange(400) / 20))
    fit_quietly(AutoStackRegressor(**QUICK, time_column="day"), dated, y)
    fit_quietly(AutoStackRegressor(**QUICK), X.iloc[np.argsort(y)], np.sort(y))


def walk(n_rows=600):
    X, _ = table(n_rows)
    level = np.random.default_rng(1).normal(size=n_rows).cumsum()
    return X.assign(day=pd.date_range("2020-01-01", periods=n_rows)), level


@pytest.mark.parametrize("layout", ["forward", "backward", "panel", "years"])
def test_a_series_sorted_by_date_is_validated_in_time_order(layout):
    X, y = walk()
    if layout == "backward":
        X, y = X[::-1], y[::-1]
    elif layout == "panel":  # neighbours are different shops, so only periods are alike
        X["day"], y = X["day"][:300].repeat(2).array, y + 8 * (-1) ** np.arange(600)
    elif layout == "years":
        X["day"] = 1400 + np.arange(600)
    with pytest.warns(UserWarning, match="validated in time order|Nothing clearly|given away"):
        model = AutoStackRegressor(**QUICK).fit(X, y)
    days = X["day"].to_numpy()
    assert all(days[train].max() < days[held_out].min() for train, held_out in model.folds_)
    assert str(model.estimate_).endswith("for rows that are later in 'day'")


@pytest.mark.filterwarnings("ignore:.*(given away|Nothing clearly)")
@pytest.mark.parametrize("cv", ["auto", "shuffle", 4])
def test_the_estimate_of_shuffled_dates_is_said_to_be_for_the_same_period(cv):
    X, y = walk()
    rows = np.random.default_rng(0).permutation(600) if cv == "auto" else np.arange(600)
    model = AutoStackRegressor(**QUICK, cv=cv).fit(X.iloc[rows], y[rows])
    assert sum(len(held_out) for _, held_out in model.folds_) == 600
    assert "same period of 'day'" in str(model.estimate_)
    assert "same period" in model.report().html


@pytest.mark.parametrize("width", [20, 5000])
@pytest.mark.parametrize("kind", ["stack", "automatic"])
def test_copies_in_sparse_input_stay_in_one_fold(kind, width):
    random = np.random.default_rng(0)
    X = sparse.random(150, width, density=12 / width, format="csr", rng=random)
    rows, y = np.arange(600) % 150, random.normal(size=150)
    tree = StackRegressor([("tree", DecisionTreeRegressor())])
    with pytest.warns(UserWarning, match="450 of 600 rows are copies|Nothing clearly"):
        model = (tree if kind == "stack" else AutoStackRegressor(**QUICK)).fit(X[rows], y[rows])
    assert not any(np.isin(rows[held_out], rows[train]).any() for train, held_out in model.folds_)


@pytest.mark.parametrize("cv", ["auto", 3])
def test_copies_of_a_record_stay_in_one_fold_and_no_skill_is_claimed(cv):
    X, _ = table(200)
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(200), 5))
    y = np.random.default_rng(1).integers(2, size=200)
    model = AutoStackClassifier(None, max_models=2, include=["extra_trees", "lightgbm"], cv=cv)
    with pytest.warns(UserWarning, match="800 of 1,000 rows are copies|Nothing clearly beat"):
        model.fit(X.iloc[rows].assign(id=np.arange(1000)), y[rows])
    assert not model.estimate_.beats_baseline
    assert model.leaderboard()["accuracy"].max() < 0.62
    assert len(model.warnings_) == 2


@pytest.mark.parametrize("n_columns", [3, 10])
def test_a_table_with_few_possible_rows_is_not_duplicated(n_columns):
    X = np.random.default_rng(0).integers(2, size=(2000, n_columns))
    y = X[:, 0] + np.random.default_rng(1).normal(size=2000)
    model = fit_quietly(AutoStackRegressor(**QUICK), np.hstack([X, 1 - X]), y)
    assert model.assessment_.stack.combining.table.target.groups is None
    assert model.evaluate(np.hstack([X, 1 - X])[:50], y[:50] + 1).rows_seen == 0


def test_evaluate_says_when_rows_were_used_in_training():
    X, y = table()
    model = AutoStackRegressor(**QUICK, keep_rows=True)
    model.fit(X[:200], y[:200], validation=(X[200:300], y[200:300]))
    with pytest.warns(UserWarning, match="120 of these 220 rows were used in training"):
        model.evaluate(X[180:], y[180:])


def test_compare_says_when_test_rows_were_used_in_training():
    X, y = classes()
    with pytest.warns(UserWarning, match="20 of these 70 rows were used in training"):
        compare([("bayes", GaussianNB())], X[:100], y[:100], X[80:], y[80:])


@pytest.mark.parametrize(
    ("column", "change", "message"),
    [
        ("a", lambda a: a * 1000, "far outside the training range"),
        ("a", lambda a: a + 2, "higher than in training"),
        ("b", lambda b: b.where(b > 0), "blank, against 0% in training"),
        ("shop", lambda shop: "new " + shop, "100% of its values were never seen"),
        ("shop", lambda shop: "p", "very different shares"),
    ],
)
def test_drift_is_named(column, change, message):
    model, (X, y) = AutoStackRegressor(**QUICK).fit(*table()), table(seed=1)
    with pytest.warns(UserWarning, match=f"'{column}': .*{message}"):
        assert list(model.evaluate(X.assign(**{column: change(X[column])}), y).drift) == [column]


@pytest.mark.parametrize("kind", [StackRegressor, BlendRegressor])
def test_a_hand_built_ensemble_finds_no_skill_in_copies_of_noise(kind):
    random = np.random.default_rng(0)
    X, y = np.tile(random.normal(size=(200, 4)), (3, 1)), np.tile(random.normal(size=200), 3)
    with pytest.warns(UserWarning, match="400 of 600 rows are copies"):
        model = kind([("tree", DecisionTreeRegressor())]).fit(X, y)
    assert not model.estimate_.beats_baseline


def test_validation_rows_that_were_trained_on_are_not_scored():
    X, y = table()
    model = AutoStackRegressor(**QUICK)
    with pytest.warns(UserWarning, match="100 of 200 validation rows are copies of training rows"):
        model.fit(X[:300], y[:300], validation=(X[200:], y[200:]))
    assert model.oof_predictions_["linear"].isna().tolist() == [True] * 100 + [False] * 100
    with pytest.raises(ValueError, match="Validate on other rows"):
        model.fit(X, y, validation=(X[:80], y[:80]))


def test_a_frozen_member_on_its_own_training_rows_is_named():
    X, y = values()
    members = [("tree", FrozenEstimator(DecisionTreeRegressor().fit(X, y)))]
    with pytest.raises(ValueError, match=r"'tree' looks in-fold.*trusted"):
        BlendRegressor(members).fit(X, y)
    assert fit_quietly(BlendRegressor(members, trusted=["tree"]), X, y).estimate_.value < 1e-6


def test_a_frozen_forest_that_only_leans_toward_its_labels_is_refused():
    X, y = load_diabetes(return_X_y=True)
    forest = FrozenEstimator(RandomForestRegressor(30, random_state=0).fit(X, y))
    with pytest.raises(ValueError, match="'forest' looks in-fold"):
        BlendRegressor([("forest", forest), ("ridge", Ridge(0.1))], random_state=0).fit(X, y)


def test_a_meta_learner_that_memorises_gives_noise_no_importance():
    X, y = values(400)
    y = np.random.default_rng(1).permutation(y)
    stack = StackRegressor([("ridge", Ridge())], DecisionTreeRegressor()).fit(X, y)
    assert stack.importance()["importance"].mean() < 0.25 * y.std()  # by heart, it is about 1.3


def test_an_index_that_is_a_quantity_is_a_feature():
    X, y = table()
    distinct = np.random.default_rng(0).choice(10**5, len(X), replace=False)
    X = X.assign(price_index=distinct, order_no=X.index + 5000, customer_id=distinct)
    kinds = AutoStackRegressor(**QUICK).fit(X, y).column_kinds_
    assert list(kinds.values())[3:] == ["number", "ignored", "ignored"]


def test_rows_that_differ_only_in_their_text_are_no_copies():
    X, y = table(60)
    X, y = X.iloc[np.arange(300) % 60].copy(), y.iloc[np.arange(300) % 60]
    X["review"] = [f"this is review number {row}" for row in range(300)]
    member = make_pipeline(make_column_transformer(("passthrough", ["a"])), Ridge())
    fit_quietly(StackRegressor([("ridge", member)]), X, y)


def test_repeated_documents_are_copies_and_members_get_no_groups_for_them():
    documents = [f"this is document number {row % 60}" for row in range(180)]
    words = make_pipeline(CountVectorizer(), Ridge())
    inner = StackRegressor([("words", words)], cv=KFold(2))
    with pytest.warns(UserWarning, match="120 of 180 rows are copies"):
        StackRegressor([("inner", inner)], cv=2).fit(documents, np.arange(180) % 60)
