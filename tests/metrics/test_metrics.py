"""Metrics against scikit-learn's, and what they drive: objective, blend and threshold."""

from functools import partial

import numpy as np
import pytest
from helpers import classes, values, with_boosters
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import metrics

from outfold import AutoStackClassifier, AutoStackRegressor, load
from outfold.combiners.for_metric import ForMetric
from outfold.metrics.lookup import find_metric
from outfold.target import Target, read_target

FAST = {"time_budget": None, "max_models": 2}


def on_labels(function, **settings):
    return lambda y, p, **weights: function(y, p.argmax(axis=1), **settings, **weights)


def on_column(function, column):
    return lambda y, p, **weights: function(y == column, p[:, column], **weights)


def by_class(function):
    return lambda y, p, **weights: function(np.eye(3)[y], p, **weights)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "width", "reference"),
    [
        ("log_loss", 3, metrics.log_loss),
        ("accuracy", 3, on_labels(metrics.accuracy_score)),
        ("balanced_accuracy", 3, on_labels(metrics.balanced_accuracy_score)),
        ("mcc", 2, on_labels(metrics.matthews_corrcoef)),
        ("mcc", 3, on_labels(metrics.matthews_corrcoef)),
        ("f1", 2, on_labels(metrics.f1_score)),
        ("f1:0", 2, on_labels(metrics.f1_score, pos_label=0)),
        ("f1", 3, on_labels(metrics.f1_score, average="macro")),
        ("roc_auc", 2, on_column(metrics.roc_auc_score, 1)),
        ("roc_auc", 3, by_class(metrics.roc_auc_score)),
        ("average_precision", 2, on_column(metrics.average_precision_score, 1)),
        ("average_precision:2", 3, on_column(metrics.average_precision_score, 2)),
        ("average_precision", 3, by_class(metrics.average_precision_score)),
        ("recall", 2, on_labels(metrics.recall_score)),
        ("rmse", 0, metrics.root_mean_squared_error),
        ("mae", 0, metrics.mean_absolute_error),
        ("rmsle", 0, metrics.root_mean_squared_log_error),
        ("r2", 0, metrics.r2_score),
        ("poisson", 0, metrics.mean_poisson_deviance),
        ("tweedie:1.3", 0, partial(metrics.mean_tweedie_deviance, power=1.3)),
        ("pinball:0.9", 0, partial(metrics.mean_pinball_loss, alpha=0.9)),
        ("neg_median_absolute_error", 0, metrics.median_absolute_error),
    ],
)
def test_a_metric_equals_scikit_learns(name, width, reference, is_weighted):
    random = np.random.default_rng(0)
    y = random.integers(width or 6, size=200)
    predictions = random.integers(1, 6, size=(200, width or 1)).astype(float)  # with ties
    if width:
        predictions /= predictions.sum(axis=1, keepdims=True)
    weights = random.random(200) if is_weighted else None
    target = read_target(y, 200, classify=bool(width), sample_weight=weights)

    score = find_metric(name, target).score(target, predictions)

    assert score == pytest.approx(reference(y, predictions, sample_weight=weights))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("pinbal", "did you mean 'pinball'"),
        ("rmsle", "never negative"),
        ("pinball:90", "between 0 and 1"),
        ("mae:2", "takes no parameter"),
        ("f1", "does not apply to regression"),
        ("recall", "cannot score this target"),
        (metrics.mean_squared_error, "make_scorer"),
    ],
)
def test_a_metric_that_cannot_work_is_refused(name, message):
    with pytest.raises(ValueError, match=message):
        AutoStackRegressor(metric=name).fit(*values())


def skewed(n_rows=3000):
    """log(y) is normal around the first column, so every functional of y is known."""
    random = np.random.default_rng(0)
    X = random.uniform(4, 6, size=(n_rows, 2))
    return X, np.exp(X[:, 0] + random.normal(size=n_rows))


@pytest.mark.parametrize(
    "family", ["linear", "lightgbm", "mlp", *map(with_boosters, ["xgboost", "catboost"])]
)
@pytest.mark.parametrize(
    ("metric", "log_ratio"),
    [("mae", 0), ("rmsle", 0), ("poisson", 0.5), ("tweedie", 0.5), ("pinball:0.9", 1.2816)],
)
def test_the_metric_sets_what_members_and_blend_predict(metric, log_ratio, family):
    X, y = skewed()
    model = AutoStackRegressor(None, max_models=1, include=[family], metric=metric, cv=2).fit(X, y)
    for predictions in (model.oof_predictions_[family], model.predict(X)):
        assert np.median(np.log(predictions) - X[:, 0]) == pytest.approx(log_ratio, abs=0.17)


def test_the_blend_moves_a_member_that_predicts_the_mean_to_the_quantile():
    X, y = values(2000)
    model = AutoStackRegressor(None, max_models=1, include=["kernel_ridge"], metric="pinball:0.8")
    model.fit(X[:1000], y[:1000])
    assert np.mean(y[1000:] < model.predict(X[1000:])) == pytest.approx(0.8, abs=0.05)


def rare(n_rows, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 2))
    chance = expit(1.5 * X[:, 0] - 4)
    return X, np.where(random.random(n_rows) < chance, "yes", "no"), chance


@pytest.mark.parametrize(
    ("metric", "judge"),
    [
        ("f1", partial(metrics.f1_score, pos_label="yes")),
        ("mcc", metrics.matthews_corrcoef),
        ("balanced_accuracy", metrics.balanced_accuracy_score),
        (
            metrics.make_scorer(metrics.fbeta_score, beta=2, pos_label="yes"),
            partial(metrics.fbeta_score, beta=2, pos_label="yes"),
        ),
    ],
)
def test_the_threshold_follows_the_metric_and_probabilities_stay_calibrated(
    metric, judge, tmp_path
):
    (X, y, _), (new, truth, chance) = rare(6000, 0), rare(20_000, 1)
    AutoStackClassifier(metric=metric, **FAST).fit(X, y).save(tmp_path / "model")
    model = load(tmp_path / "model")

    probabilities, labels = model.predict_proba(new)[:, 1], model.predict(new)

    assert np.abs(probabilities - chance).mean() < 0.01
    assert_array_equal(labels == "yes", probabilities > model.threshold_)
    best = max(
        judge(truth, np.where(chance > cut, "yes", "no")) for cut in (0.04, 0.08, 0.15, 0.25)
    )
    assert judge(truth, labels) > best - 0.025
    assert model.estimate_.value == pytest.approx(judge(truth, labels), abs=0.06)


@pytest.mark.parametrize("metric", ["f1", "balanced_accuracy", "pinball:0.9", "rmsle"])
def test_on_noise_no_metric_claims_skill(metric):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1500, 3)), random.exponential(size=1500) ** 2
    kind = AutoStackRegressor if metric in ("pinball:0.9", "rmsle") else AutoStackClassifier
    with pytest.warns(UserWarning, match="Nothing clearly beat"):
        kind(metric=metric, **FAST).fit(X, y if kind is AutoStackRegressor else y > 1)


def test_a_ranking_metric_moves_the_weights_and_keeps_their_sum():
    X, y = classes(400)
    model = AutoStackClassifier(None, max_models=4).fit(X, y)
    usual, ranked = (
        model.recombine(ForMetric(find_metric(metric, Target(y, np.arange(2))))).weights_
        for metric in (None, "roc_auc")
    )
    assert_allclose(sum(ranked.values()), sum(usual.values()))
    assert not np.allclose(list(ranked.values()), list(usual.values()), atol=0.01)
