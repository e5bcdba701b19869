"""Scores, parameters and fitted attributes of a model of several targets."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import KFold

from outfold import BlendClassifier, Gate, StackClassifier, StackRegressor

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(120, 3)), columns=["a", "b", "c"])
Y = pd.DataFrame({"p": X["a"], "q": X["b"]}) + RANDOM.normal(0, 0.5, (120, 2))
LABELS, WEIGHTS = (Y > 0).astype(int), RANDOM.random(120)
RIDGE, LINE = [("ridge", Ridge())], [("line", LogisticRegression())]


@pytest.fixture(scope="module")
def stack():
    return StackRegressor(RIDGE, cv=2, keep_rows=True).fit(X, Y)


def with_blanks(targets):
    return targets.assign(p=targets["p"].mask(X.index < 30))


def test_score_matches_values_by_name_and_skips_blanks(stack):
    guesses = stack.predict(X)
    expected = r2_score(Y, guesses, sample_weight=WEIGHTS)
    assert stack.score(X, Y[["q", "p"]], WEIGHTS) == pytest.approx(expected)
    each = r2_score(Y["p"][30:], guesses[30:, 0]), r2_score(Y["q"], guesses[:, 1])
    assert stack.score(X, with_blanks(Y)) == pytest.approx(np.mean(each))


def test_score_matches_labels_by_name_and_skips_blanks():
    stack = StackClassifier(LINE, cv=2).fit(X, LABELS)
    guesses = stack.predict(X)
    expected = accuracy_score(LABELS, guesses, sample_weight=WEIGHTS)
    assert stack.score(X, LABELS[["q", "p"]], WEIGHTS) == pytest.approx(expected)
    filled = LABELS.assign(p=np.r_[guesses[:30, 0], LABELS["p"][30:]])
    assert stack.score(X, with_blanks(LABELS)) == pytest.approx(accuracy_score(filled, guesses))


def test_targets_without_names_are_matched_by_position():
    stack = StackRegressor(RIDGE, cv=2).fit(X, Y.to_numpy())
    assert stack.score(X, Y) == pytest.approx(r2_score(Y, stack.predict(X)))


def test_a_wholly_blank_target_does_not_lose_the_others(stack):
    with pytest.warns(UserWarning, match="not scored: 'q'"):
        found = stack.evaluate(X, Y.assign(q=np.nan))
    assert list(found) == ["p"]
    assert found["p"].scores["r2"] == pytest.approx(r2_score(Y["p"], stack.predict(X)[:, 0]))
    with pytest.raises(ValueError, match="nothing to score"):
        stack.evaluate(X, Y * np.nan)


def test_a_dict_of_columns_is_evaluated_beside_blanks(stack):
    found = stack.evaluate(X.to_dict("list"), with_blanks(Y))["p"]
    assert found.scores["r2"] == pytest.approx(r2_score(Y["p"][30:], stack.predict(X)[30:, 0]))


def test_new_parameters_reach_each_target_of_that_model_alone(stack):
    other = copy.copy(stack).set_params(keep_rows=False, n_jobs=2)
    assert [each.n_jobs for each in other.targets_.values()] == [2, 2]
    assert not hasattr(pickle.loads(pickle.dumps(other)), "oof_predictions_")
    assert stack.targets_["p"].keep_rows


def test_recombine_shows_its_settings(stack):
    other = stack.recombine(meta := Ridge(3), max_latency_ms=1e4)
    assert (other.final_estimator, other.max_latency_ms) == (meta, 1e4)
    assert (stack.final_estimator, stack.max_latency_ms) == (None, None)


def test_the_splits_are_those_of_the_last_fit():
    stack = StackRegressor(RIDGE, cv=KFold(2)).fit(X, Y["p"]).fit(X[:60], Y[:60])
    assert [rows.tolist() for _, rows in stack.folds_["q"]] == [[*range(30)], [*range(30, 60)]]
    blend = BlendClassifier(LINE, holdout=0.25, gate=Gate(0.1)).fit(X, LABELS["p"])
    blend.fit(X[:60], LABELS[:60])
    assert (len(blend.holdout_rows_["q"]), blend.gate_["q"].passed) == (15, ["line"])
    assert not hasattr(blend.set_params(gate=None).fit(X, LABELS), "gate_")
