import numpy as np
import pandas as pd
import pytest
from helpers import Spy, classes, numbered, values
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from outfold import (
    AutoStackClassifier,
    AutoStackRegressor,
    Average,
    BlendClassifier,
    StackClassifier,
    StackRegressor,
)

NEAREST = [("nearest", KNeighborsClassifier(1))]
no_skill = pytest.mark.filterwarnings("ignore:Nothing clearly beat")


def random_labels(n_rows=200):
    random = np.random.default_rng(0)
    return random.normal(size=(n_rows, 5)), random.integers(2, size=n_rows)


def grouped_random_labels():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 10)
    X = random.normal(size=(100, 5))[groups] + random.normal(scale=0.01, size=(1000, 5))
    return X, random.permutation(np.arange(100) % 2)[groups], groups


def test_each_row_is_predicted_by_the_model_that_held_it_out():
    X, y = values()
    cv = model_selection.KFold(3, shuffle=True, random_state=7)

    stack = StackRegressor([("ridge", Ridge())], cv=3, random_state=7).fit(X, y)

    expected = model_selection.cross_val_predict(Ridge(), X, y, cv=cv)
    assert_allclose(stack.oof_predictions_["ridge"], expected)
    fold_models = [Ridge().fit(X[train], y[train]) for train, _ in cv.split(X)]
    assert_allclose(stack.transform(X)[:, 0], np.mean([m.predict(X) for m in fold_models], axis=0))


def test_a_memorising_member_shows_no_skill_on_random_labels():
    X, y = random_labels()

    stack = StackClassifier(NEAREST, random_state=0).fit(X, y)

    assert np.mean(stack.oof_predictions_["nearest"].argmax(axis=1) == y) == pytest.approx(
        0.5, abs=0.1
    )
    assert not stack.estimate_.beats_baseline


def test_a_later_pipeline_step_learns_from_out_of_fold_features():
    X, y = random_labels()

    pipeline = make_pipeline(StackClassifier(NEAREST, random_state=0), Spy()).fit(X, y)

    assert np.mean(pipeline[-1].X_[:, 0] == y) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("as_lists", [False, True])
def test_time_order(as_lists):
    X, y = numbered(120)
    cv = model_selection.TimeSeriesSplit(3)
    if as_lists:
        cv = [(train.tolist(), test.tolist()) for train, test in cv.split(X)]

    stack = StackRegressor([("latest", Spy())], Spy(), cv=cv).fit(X, y)

    latest_row_seen = np.repeat([np.nan, 29, 59, 89], 30)
    assert_array_equal(stack.oof_predictions_["latest"], latest_row_seen)
    assert_array_equal(stack.final_estimator_.y_, y[30:])
    assert_array_equal(stack.transform(X[:1]), [[119]])  # refitted on all rows


def test_time_order_is_recognised_when_rows_are_not_sorted():
    X, y = numbered(120)
    order = np.random.default_rng(0).permutation(120)
    position = np.argsort(order)
    cv = [(position[a], position[b]) for a, b in model_selection.TimeSeriesSplit(3).split(X)]

    stack = StackRegressor([("latest", Spy())], cv=cv).fit(X[order], y[order])

    (refitted,) = stack.named_estimators_["latest"]
    assert_array_equal(refitted.X_[:, 0] // 30, np.repeat([0, 1, 2, 3], 30))  # oldest first
    assert_array_equal(stack.transform(X[:1]), [[119]])


def test_a_second_layer_in_time_order_uses_only_covered_rows():
    X, y = numbered(120)
    layers = [[("first", Spy())], [("second", Spy())]]

    stack = StackRegressor(layers, cv=model_selection.TimeSeriesSplit(3)).fit(X, y)

    assert_array_equal(stack.oof_predictions_["second"], np.repeat([np.nan, np.nan, 29, 59], 30))


@no_skill
def test_the_automatic_stack_in_time_order_predicts_new_rows_from_all_rows():
    X, _ = numbered(400)
    y = np.where(X[:, 0] < 340, 0.0, 10.0) + np.random.default_rng(0).normal(0, 0.1, 400)
    cv = model_selection.TimeSeriesSplit(3)

    model = AutoStackRegressor(None, max_models=1, include=["extra_trees"], cv=cv).fit(X, y)

    (oof,) = model.oof_predictions_.values()
    assert np.isnan(oof[:100]).all()
    assert np.abs(oof[100:]).max() < 1  # no fold saw the jump
    assert model.recombine(Average()).predict([[399.0]])[0] == pytest.approx(10, abs=0.5)


@pytest.mark.parametrize(
    "splitter",
    [
        model_selection.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
        model_selection.ShuffleSplit(4, test_size=0.3, random_state=0),
        model_selection.PredefinedSplit(np.arange(120) % 4 - 1),
    ],
)
@pytest.mark.parametrize("as_generator", [False, True])
def test_a_row_gets_the_mean_of_the_models_that_held_it_out(splitter, as_generator):
    X, y = values()
    each_fold = [
        pd.Series(Ridge().fit(X[train], y[train]).predict(X[test]), test)
        for train, test in splitter.split(X)
    ]
    cv = splitter.split(X) if as_generator else splitter

    stack = StackRegressor([("ridge", Ridge())], cv=cv).fit(X, y)

    expected = pd.concat(each_fold, axis=1).mean(axis=1).reindex(range(120))
    assert_allclose(stack.oof_predictions_["ridge"], expected)


def test_groups_are_kept_whole_in_every_layer():
    X, y, groups = grouped_random_labels()
    layers = [NEAREST, [("second", KNeighborsClassifier(1))]]

    stack = StackClassifier(layers, KNeighborsClassifier(1), passthrough=True, random_state=0)
    stack.fit(X, y, groups=groups)

    assert all(set(groups[train]).isdisjoint(groups[test]) for train, test in stack.folds_)
    for predictions in stack.oof_predictions_.values():
        assert roc_auc_score(y, predictions[:, 1]) == pytest.approx(0.5, abs=0.15)
    assert not stack.estimate_.beats_baseline


def test_a_blend_keeps_groups_whole():
    X, y, groups = grouped_random_labels()

    blend = BlendClassifier(NEAREST, random_state=0).fit(X, y, groups=groups)

    assert set(groups[blend.holdout_rows_]).isdisjoint(np.delete(groups, blend.holdout_rows_))


def test_no_automatic_candidate_finds_skill_in_grouped_random_labels():
    X, y, groups = grouped_random_labels()
    frame = pd.DataFrame(X).assign(group=groups.astype(str))

    with pytest.warns(UserWarning, match="Nothing clearly beat the constant baseline"):
        model = AutoStackClassifier(None, max_models=9).fit(frame, y, groups=groups)

    assert len(model.oof_predictions_) == 9
    for name, predictions in model.oof_predictions_.items():
        assert roc_auc_score(y, predictions[1]) == pytest.approx(0.5, abs=0.17), name


def test_a_splitter_that_ignores_groups_is_refused():
    X, y, groups = grouped_random_labels()
    with pytest.raises(ValueError, match="one group on both sides"):
        StackClassifier(NEAREST, cv=model_selection.KFold(3)).fit(X, y, groups=groups)


@no_skill
def test_a_level_per_row_gives_the_automatic_stack_no_skill():
    X, y = random_labels(1000)
    levels = [f"row {row}" for row in range(998)] + ["twice", "twice"]

    model = AutoStackClassifier(None, max_models=4, keep_rows=True).fit(
        pd.DataFrame({"level": levels, "x": X[:, 0]}), y
    )

    assert model.column_kinds_["level"] == "category"
    for name, predictions in model.oof_predictions_.items():
        assert roc_auc_score(y, predictions[1]) == pytest.approx(0.5, abs=0.07), name


def test_a_table_of_few_distinct_rows_gets_ordinary_folds():
    X = np.random.default_rng(0).integers(2, size=(2000, 3)).astype(bool)
    y = X.sum(axis=1) % 2  # parity cannot be learnt if copies of a row share a fold

    model = AutoStackClassifier(None, max_models=1, include=["extra_trees"]).fit(X, y)

    assert model.estimate_.value < 0.05


@pytest.mark.parametrize("n_rows", [1000, 5000])
def test_no_second_layer_is_kept_for_labels_that_only_a_leak_could_explain(n_rows):
    # Within a level, a row's out-of-fold mean falls as its own fold's labels rise.
    random = np.random.default_rng(0)
    X = pd.DataFrame({"level": random.integers(n_rows // 8, size=n_rows).astype(str)})
    X["x"] = random.normal(size=n_rows)
    y = X["x"] + random.normal(scale=2, size=n_rows)

    model = AutoStackRegressor(None, max_models=2).fit(X, y)

    assert model.correction_ is None


@no_skill
@pytest.mark.parametrize(
    "model",
    [StackClassifier([("linear", LogisticRegression())]), AutoStackClassifier(None, max_models=1)],
)
def test_out_of_fold_rows_keep_the_input_order_and_index(model):
    y = np.random.default_rng(0).permutation([0] * 43 + [1] * 7)
    frame = pd.DataFrame({"signal": 10.0 * y}, index=[f"row {50 - row}" for row in range(50)])

    (predictions,) = model.fit(frame, y).oof_predictions_.values()

    assert predictions.index.equals(frame.index)
    assert_array_equal(predictions.idxmax(axis=1), y)


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ("prefit", "must learn from rows that the members have not seen"),
        ([(np.arange(100), np.arange(50, 150))], "holds out rows that it also trains on"),
        ([(np.arange(100), np.arange(100, 151))], "positions among 150 rows"),
        ([], "no splits"),
    ],
)
def test_splits_that_would_leak_or_cannot_work_are_refused(cv, message):
    with pytest.raises(ValueError, match=message):
        StackClassifier(NEAREST, cv=cv).fit(*classes())


def test_a_fitted_member_is_refused_by_a_stack_but_not_refitted_by_a_blend():
    X, y = classes(300)
    fitted = LogisticRegression().fit(X[:150], y[:150])
    members = [("fitted", FrozenEstimator(fitted))]

    wrapped = [("fitted", CalibratedClassifierCV(FrozenEstimator(fitted)))]
    for stack in (
        StackClassifier(members),
        StackClassifier(wrapped),
        AutoStackClassifier(extra_candidates=wrapped),
    ):
        with pytest.raises(ValueError, match="'fitted' is already fitted"):
            stack.fit(X, y)
    blend = BlendClassifier(members).fit(X[150:], y[150:])

    rows = blend.holdout_rows_
    assert_allclose(blend.oof_predictions_["fitted"][rows], fitted.predict_proba(X[150:][rows]))
