"""The verdict, diversity, explanations and conformal prediction."""

import numpy as np
import pandas as pd
import pytest
from helpers import Column, classes, values
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from outfold import (
    AutoStackClassifier,
    AutoStackRegressor,
    Average,
    BlendRegressor,
    StackClassifier,
    StackRegressor,
    Vote,
    load,
)
from outfold.assessment.diversity import measure_diversity
from outfold.target import Target


def noisy_copies(noises, n_rows=2000, seed=0):
    """Column i is the target plus its own noise, and member i predicts column i."""
    random = np.random.default_rng(seed)
    y = random.normal(scale=5, size=n_rows)
    X = y[:, None] + random.normal(size=(n_rows, len(noises))) * noises
    return [(f"m{at}", Column(at)) for at in range(len(noises))], X, y


def test_the_gain_over_the_best_single_model_is_a_paired_interval():
    members, X, y = noisy_copies([1, 1.2])
    gain = StackRegressor(members, Average()).fit(X, y).verdict_.over_best_single

    ours, theirs = (X.mean(axis=1) - y) ** 2, (X[:, 0] - y) ** 2
    paired = stats.ttest_rel(theirs, ours).confidence_interval(0.9)
    to_roots = ours.mean() ** 0.5 + theirs.mean() ** 0.5
    assert_allclose([gain.low, gain.high], np.array(paired) / to_roots, rtol=1e-3)
    assert str(gain).startswith("The stack beats its best single model, m0: it gains 0.2")


def test_a_stack_that_does_not_help_says_so():
    members, X, y = noisy_copies([1, 5])
    stack = StackRegressor(members, Average()).fit(X, y)
    assert "is worse than its best single model" in str(stack.verdict_)
    twins = StackRegressor([("a", Column()), ("b", Column())], Average()).fit(X, y)
    assert "scores the same as its best single" in str(twins.verdict_)


def test_the_rival_is_the_best_single_model_on_the_same_rows():
    members, X, y = noisy_copies(np.ones(20), 50)
    verdict = StackRegressor(members, cv=2).fit(X, y).verdict_
    errors = np.sqrt(((X - y[:, None]) ** 2).mean(axis=0))
    assert verdict.best_single == f"m{errors.argmin()}"
    assert verdict.over_best_single.rivals_score == pytest.approx(errors.min())


def test_a_perfect_accuracy_still_has_a_wide_interval():
    X, y = np.repeat([[0.0], [1.0]], 20, axis=0), np.repeat([0, 1], 20)
    estimate = StackClassifier([("svm", SVC())], Vote()).fit(X, y).estimate_
    expected = stats.binomtest(40, 40).proportion_ci(0.9, "wilson")
    assert_allclose([estimate.low, estimate.high], expected, atol=1e-3)


def test_the_variance_formula_meets_what_is_observed():
    members, X, y = noisy_copies([1, 1, 1, 1], 20_000)
    X += np.random.default_rng(1).normal(size=(20_000, 1))  # shared, so σ² is 2 and ρ is 0.5

    diversity = StackRegressor(members, Average()).fit(X, y).diversity()

    variance = diversity.variance
    assert_allclose(
        [variance.sigma_squared, variance.rho, variance.predicted], [2, 0.5, 1.25], rtol=0.03
    )
    assert variance.observed == pytest.approx(np.var(X.mean(axis=1) - y))
    assert_allclose(diversity.correlation, np.corrcoef((X - y[:, None]).T))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 2**32 - 1), st.sampled_from([1, 2, 4]), st.integers(1, 5), st.booleans())
def test_the_decomposition_sums_to_the_ensembles_loss(seed, width, n_members, is_soft):
    random = np.random.default_rng(seed)
    row_weights, weights = random.random(30) + 0.1, random.random(n_members)
    if width == 1:
        y, outputs = random.normal(size=30), random.normal(size=(n_members + 1, 30, 1))
        expected = mean_squared_error(y, outputs[-1], sample_weight=row_weights)
    else:
        y, outputs = np.arange(30) % width, random.dirichlet(np.ones(width), (n_members + 1, 30))
        expected = np.average(outputs[-1].argmax(axis=1) != y, weights=row_weights)
        expected = log_loss(y, outputs[-1], sample_weight=row_weights) if is_soft else expected
    target = Target(y, np.arange(width) if width > 1 else None, row_weights)
    members = {str(at): each for at, each in enumerate(outputs[:-1])}

    parts = measure_diversity(members, weights, outputs[-1], target, is_soft, weights).decomposition

    assert parts.mean_member_loss - parts.diversity + parts.combiner_effect == pytest.approx(
        expected
    )
    assert parts.diversity >= -1e-12


def test_a_plain_average_has_no_third_term_and_near_duplicates_add_nothing():
    members, X, y = noisy_copies([1, 1, 1])
    X[:, 2] = X[:, 1] + 1e-3 * X[:, 2]
    stack = StackRegressor(members, Average()).fit(X, y)
    assert stack.diversity().decomposition.combiner_effect == pytest.approx(0, abs=1e-12)

    diversity = stack.recombine().diversity()
    assert diversity.near_duplicates == [["m1", "m2"]]
    assert_allclose(diversity.contributions, [1 - 0.5**0.5, 0, 0], atol=0.04)


def test_disagreement_and_double_faults():
    X, y = classes(300, 3)
    stack = StackClassifier([("a", GaussianNB()), ("b", LogisticRegression())], Vote()).fit(X, y)
    a, b = (stack.oof_predictions_[name].argmax(axis=1) for name in "ab")
    assert stack.diversity().disagreement.loc["a", "b"] == pytest.approx(np.mean(a != b))
    assert stack.diversity().double_fault.loc["a", "b"] == pytest.approx(
        np.mean((a != y) & (b != y))
    )


def test_importance_and_dependence_are_by_the_users_own_columns(make_frame, tmp_path):
    random = np.random.default_rng(0)
    size, noise = random.normal(size=(2, 3000))
    shop = random.choice(["p", "q"], 3000)
    X = make_frame({"noise": noise, "shop": shop.tolist(), "size": size, "same": [1] * 3000})
    model = AutoStackRegressor(None, max_models=1).fit(X, 3 * size + 2 * (shop == "q"))

    importance, by_size = model.importance(), model.partial_dependence("size")
    model.save(tmp_path / "model")

    # Shuffling a term of variance v adds 2v to a squared error of 0.
    assert importance.index.tolist() == ["size", "shop", "noise"]
    assert_allclose(importance["importance"], [18**0.5, 2**0.5, 0], rtol=0.1, atol=0.01)
    assert_allclose(np.diff(by_size["prediction"]) / np.diff(by_size.index), 3, rtol=0.01)
    loaded = load(tmp_path / "model")
    by_shop = loaded.partial_dependence("shop")["prediction"]
    assert by_shop["q"] - by_shop["p"] == pytest.approx(2, rel=0.01)
    loaded.save(tmp_path / "again")
    pd.testing.assert_frame_equal(load(tmp_path / "again").importance(), importance)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_a_column_that_was_only_memorised_has_no_importance(container):
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 2))
    stack = StackRegressor([("trees", ExtraTreesRegressor(20))], refit=True, random_state=0)
    importance = stack.fit(container(X), X[:, 0] + random.normal(size=1000)).importance()
    assert importance.loc["x1", "low"] < 0 < 0.3 < importance.loc["x0", "low"]


def test_of_many_columns_the_promising_ones_are_measured():
    X = np.random.default_rng(0).normal(size=(1500, 260))
    importance = BlendRegressor([("ridge", Ridge())]).fit(X, X[:, 255]).importance()
    assert (len(importance), importance.index[0]) == (200, "x255")


@pytest.mark.parametrize("cv", [5, TimeSeriesSplit(4)])
@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_new_rows_and_widen_with_the_noise(cv, coverage):
    random = np.random.default_rng(0)
    X = random.uniform(1, 10, (40_000, 1))
    y = X[:, 0] * (1 + 0.1 * random.exponential(size=40_000))
    stack = StackRegressor([("line", LinearRegression())], cv=cv).fit(X[:20_000], y[:20_000])

    low, high = stack.predict_interval(X[20_000:], coverage).T

    is_inside, is_large = (low <= y[20_000:]) & (y[20_000:] <= high), X[20_000:, 0] > 5
    assert_allclose([is_inside[is_large].mean(), is_inside[~is_large].mean()], coverage, atol=0.035)


def test_sets_cover_new_rows_after_saving(tmp_path):
    X, y = classes(8000, 4)
    y = np.array(list("abcd"))[y]
    AutoStackClassifier(None, max_models=1).fit(X[:2000], y[:2000]).save(tmp_path / "model")
    model = load(tmp_path / "model")

    sets = model.predict_set(X[2000:])

    assert np.mean(
        [label in each for label, each in zip(y[2000:], sets, strict=True)]
    ) == pytest.approx(0.9, abs=0.02)
    assert [each[0] for each in sets] == model.predict(X[2000:]).tolist()


def test_a_coverage_that_the_rows_cannot_promise_is_refused():
    X, y = values(50)
    stack = StackRegressor([("ridge", Ridge())]).fit(X, y)
    with pytest.raises(ValueError, match="needs 199 held-out rows"):
        stack.predict_interval(X, 0.99)
    with pytest.raises(ValueError, match="between 0 and 1"):
        stack.predict_interval(X, 90)


def test_evaluate_scores_as_scikit_learn_does():
    X, y = classes(600)
    model = AutoStackClassifier(None, max_models=1).fit(X[:300], y[:300])
    evaluation = model.evaluate(X[300:], y[300:])
    assert evaluation.score.value == pytest.approx(log_loss(y[300:], model.predict_proba(X[300:])))
    assert evaluation.scores["accuracy"] == pytest.approx(model.score(X[300:], y[300:]))
    assert (evaluation.rows_seen, evaluation.drift) == (0, {})


@pytest.mark.parametrize("final", [None, Vote(), RandomForestClassifier(5), SVC()])
def test_any_hand_built_stack_has_a_report(final):
    layers = [[("svm", SVC()), ("bayes", GaussianNB())], [("a", GaussianNB()), ("b", SVC())]]
    page = StackClassifier(layers, final, cv=2).fit(*classes()).report().html
    assert all(part in page for part in ("Layer 1", "Confusion matrix", "Importance", "error rate"))
