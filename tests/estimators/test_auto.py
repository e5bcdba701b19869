import datetime

import numpy as np
import pandas as pd
import pytest
from helpers import classes, shop, values
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import get_scorer, log_loss, roc_auc_score

from outfold import AutoStackClassifier, AutoStackRegressor, Average, load

pytestmark = pytest.mark.xdist_group("auto")  # so that its fixtures are fitted once
FAMILIES = {"linear", "extra_trees", "lightgbm", "kernel_ridge", "mlp"}


@pytest.fixture(scope="module")
def fitted():
    columns, y = shop(600)
    return AutoStackRegressor(None, max_models=9).fit(pd.DataFrame(columns), y).recombine(Average())


@pytest.fixture
def new():
    return pd.DataFrame(shop(40, seed=1)[0])


def test_a_raw_frame_is_learnt(make_frame):
    (columns, y), (new_columns, new_y) = shop(1000), shop(300, seed=1)

    model = AutoStackRegressor(None, max_models=2).fit(make_frame(columns), y)

    kinds = ["number", "category", "number", "datetime", "text", "ignored", "ignored"]
    assert model.column_kinds_ == dict(zip(columns, kinds, strict=True))
    assert model.score(make_frame(new_columns), new_y) > 0.93  # missing any column costs 0.1


def test_dates_and_durations_may_have_gaps(make_frame):
    days = [None if row % 7 == 0 else row for row in range(100)]
    columns = {
        "date": [day and datetime.date(2020, 1, 1) + datetime.timedelta(day) for day in days],
        "duration": [day and datetime.timedelta(day) for day in days],
    }
    y = [day or 50 for day in days]
    for name, kind in (("date", "datetime"), ("duration", "number")):
        X = make_frame({name: columns[name]})
        model = AutoStackRegressor(None, max_models=1).fit(X, y)
        assert (model.column_kinds_, model.score(X, y) > 0.99) == ({name: kind}, True)


def test_a_heavy_tail_does_not_hide_a_clear_gain():
    X, y = values(1000)
    y[0] = 5000  # it makes the score itself uncertain, but costs the baseline just as much
    estimate = AutoStackRegressor(None, max_models=1).fit(X, y).estimate_
    assert estimate.high > estimate.baseline
    assert estimate.beats_baseline


def test_the_starting_portfolio_has_all_five_families(fitted):
    board = fitted.leaderboard()
    assert all(any(name.startswith(family) for name in board.index) for family in FAMILIES)
    assert set(board["state"]) == {"finished"}
    assert board["rmse"].is_monotonic_increasing


def test_a_timed_search_gives_an_estimate_near_the_truth():
    X, y = classes(5000)

    model = AutoStackClassifier(4).fit(X[:1500], y[:1500])

    estimate, truth = model.estimate_, log_loss(y[1500:], model.predict_proba(X[1500:]))
    assert estimate.low < estimate.value < estimate.high < estimate.baseline
    assert abs(estimate.value - truth) < estimate.high - estimate.low


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("correction", ["calibration", "second layer"])
def test_a_correction_is_kept_when_it_helps_on_new_rows(correction, n_classes, tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 2))
    # A linear member has the order right and the shape wrong, or else misses an interaction.
    signal = np.sign(X[:, 0]) if correction == "calibration" else X[:, 0] * (1 + np.sign(X[:, 1]))
    y = signal + random.normal(scale=0.5, size=20_000)
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    kind, scorer = (
        (AutoStackClassifier, "neg_log_loss")
        if n_classes
        else (AutoStackRegressor, "neg_mean_squared_error")
    )

    model = kind(None, max_models=1).fit(X[:15_000], y[:15_000])
    model.save(tmp_path / "model")

    assert model.correction_ == correction
    corrected, plain = (
        -get_scorer(scorer)(each, X[15_000:], y[15_000:])
        for each in (load(tmp_path / "model"), model.recombine())
    )
    assert corrected < 0.95 * plain


def test_a_budget_too_small_for_anything_still_gives_a_model():
    X, y = values(500)
    assert AutoStackRegressor(0.001).fit(X, y).score(X, y) > 0.5


def test_the_metric_is_used_for_scores():
    X, y = classes()
    model = AutoStackClassifier(None, max_models=1, metric="roc_auc").fit(X, y)
    ((name, oof),) = model.oof_predictions_.items()
    assert model.leaderboard().loc[name, "roc_auc"] == pytest.approx(roc_auc_score(y, oof[:, 1]))
    assert model.estimate_.metric == "roc_auc"


@pytest.mark.parametrize("metric", ["neg_mean_squared_log_error"])
def test_a_metric_for_positive_values_survives_a_negative_prediction(metric):
    X, y = values(300)
    model = AutoStackRegressor(None, max_models=1, metric=metric).fit(X, np.maximum(y, 0))
    assert model.oof_predictions_["linear"].min() < -1
    assert np.isfinite(model.estimate_.value)


def test_a_metric_of_probabilities_survives_a_class_that_is_never_held_out():
    X, y = classes(300, 3)
    y[0] = 3
    cv = [(np.arange(0, 300, 2), np.arange(1, 300, 2))]
    assert (
        AutoStackClassifier(None, max_models=1, cv=cv, metric="roc_auc").fit(X, y).estimate_.value
        > 0.7
    )


def test_a_meta_learner_without_probabilities_is_refused():
    with pytest.raises(ValueError, match="no predict_proba"):
        AutoStackClassifier(None, max_models=1).fit(*classes()).recombine(RidgeClassifier())


def test_a_row_is_predicted_alike_alone_in_a_batch_and_beside_an_unseen_level(fitted, new):
    batch = fitted.predict(new)
    new.loc[4, 'store, "code"'] = "never seen"
    assert_allclose(fitted.predict(new.iloc[[3]]), batch[3], rtol=1e-6)
    assert_allclose(fitted.predict(new.iloc[3:5])[0], batch[3], rtol=1e-6)
    assert_allclose(fitted.predict(new.iloc[3].to_dict()), batch[3], rtol=1e-6)


def test_columns_are_matched_by_name(fitted, new):
    shuffled = new.iloc[:, ::-1].assign(extra=1).drop(columns="id")
    assert_array_equal(fitted.predict(shuffled), fitted.predict(new))


def test_a_missing_column_is_named_with_a_near_match(fitted, new):
    with pytest.raises(ValueError, match=r"'member' \(did you mean 'Members'\?\)"):
        fitted.predict(new.rename(columns={"member": "Members"}))


def test_a_blank_number_is_missing_and_a_word_is_refused(fitted, new):
    def with_price(cell):
        return fitted.predict(new.assign(**{"price [€]": cell}))

    assert_array_equal(with_price(" "), with_price(np.nan))
    assert not np.allclose(with_price(None), with_price(0))
    with pytest.raises(ValueError, match=r"'price \[€\]' held numbers .* such as 'free'"):
        with_price("free")


def test_one_instant_under_two_offsets_is_one_value(fitted, new):
    spellings = ("2024-03-02T01:00:00+02:00", "2024-03-01T23:00:00Z")
    assert_array_equal(*(fitted.predict(new.assign(day=each)) for each in spellings))


def test_a_code_column_keeps_its_levels_when_later_rows_are_all_digits():
    codes = pd.DataFrame({"code": ["1", "2", "A"] * 30})
    model = AutoStackRegressor(None, max_models=1).fit(codes, [10, 20, 30] * 30)
    assert_allclose(model.predict(pd.DataFrame({"code": [2.0, 1.0]})), [20, 10], atol=0.5)


@pytest.mark.parametrize(("offset", "factor"), [(1e12, 1), (0, 1e200), (0, 1e-60)])
def test_numbers_that_do_not_fit_float32_are_still_learnt(offset, factor):
    X, y = values(300)
    X = offset + factor * X
    assert AutoStackRegressor(None, max_models=2).fit(X, y).score(X, y) > 0.95


def test_wide_sparse_input():
    X = sparse.random(1500, 3000, density=0.01, format="lil", random_state=0)
    y = np.arange(1500) % 2
    X[np.flatnonzero(y), 17] = 1
    X = X.tocsr()
    model = AutoStackClassifier(None, max_models=5, cv=2).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.98


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time_budget": None}, "give max_models"),
        ({"time_budget": -1}, "positive number of seconds"),
        ({"include": ["lightgmb"]}, "did you mean 'lightgbm'"),
        ({"exclude": ["all"]}, "leave no family"),
        ({"metric": "accuracy"}, "does not apply to regression"),
        ({"metric": "roc_auc"}, "does not apply to regression"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        AutoStackRegressor(**settings).fit(*values())


def test_a_target_that_is_never_negative_is_never_predicted_so():
    X, new = np.linspace(0, 1, 100)[:, None], [[-0.5], [0.5]]
    counts, signed = (
        AutoStackRegressor(None, max_models=1).fit(X, 10 * X[:, 0] - n) for n in (0, 1)
    )
    assert counts.predict(new).tolist() == [0, pytest.approx(5, abs=0.1)]
    assert signed.predict(new)[0] < -4


def test_negative_targets_count_though_the_held_out_rows_have_none():
    X = pd.DataFrame({"sun": np.arange(200) % 50 + np.arange(200) // 100 * 50})
    model = AutoStackRegressor(None, max_models=1)
    model.fit(X, X["sun"] - 40, validation=(X[100:], X["sun"][100:] - 40))
    assert model.predict({"sun": 10}) == pytest.approx([-30], abs=1)
