"""Drift and subgroups where the rows are few, tied or oddly named."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from outfold import Average, StackClassifier, StackRegressor
from outfold.cli.display import print_table

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(120, 3)), columns=["a", "b", "c"])
y = X["a"] + RANDOM.normal(0, 0.7, 120)
RIDGE = [("ridge", Ridge())]
CLEAR = "\x1b[2J"


@pytest.fixture(scope="module")
def stack():
    return StackRegressor(RIDGE, cv=2).fit(X, y)


@pytest.mark.parametrize(("n_rows", "value"), [(5, 20), (1, 1e4)])
def test_a_hand_built_stack_sees_wild_values_in_a_few_rows(stack, n_rows, value):
    drifted = stack.drift(X[:n_rows].assign(b=value))["drifted"]
    assert drifted[["a", "b", "c"]].tolist() == [False, True, False]


def test_a_long_tail_or_a_rare_value_is_no_drift():
    skewed = np.exp(2 * X).assign(c=(X.index == 3) * 50.0)
    stack = StackRegressor(RIDGE, cv=2).fit(skewed, y)
    for row in skewed.idxmax():
        assert not stack.drift(skewed.loc[[row]])["drifted"].any()


def test_drift_sees_a_rare_class_take_over():
    labels = np.repeat([0, 1, 2], [6, 57, 57])
    rows = X + 10 * np.eye(3)[labels]
    stack = StackClassifier([("line", LogisticRegression())], Average(), cv=2).fit(rows, labels)
    later = X + 10 * np.eye(3)[np.where(labels == 1, 0, labels)]
    assert stack.drift(later).loc["prediction", "drifted"]


@pytest.mark.parametrize(("sign", "names"), [(1, ["0", "1 to 20"]), (-1, ["-20 to -1", "0"])])
def test_a_value_that_most_rows_have_is_a_subgroup(stack, sign, names):
    by = sign * np.r_[np.zeros(100, int), np.arange(1, 21)]
    rows = stack.evaluate(X, y, by=by).subgroups["rows"]
    assert (rows.index.tolist(), rows["0"]) == (names, 100)


def test_a_model_of_an_array_keeps_the_column_to_group_by():
    stack = StackRegressor(RIDGE, cv=2).fit(X.to_numpy(), y)
    with pytest.warns(UserWarning, match="feature names"):
        found = stack.evaluate(X, y, by="a")
    assert found.subgroups["rows"].tolist() == [30] * 4
    assert found.scores["r2"] == pytest.approx(r2_score(y, stack.predict(X.to_numpy())))


def test_a_table_may_have_one_heading_twice(capsys):
    print_table(pd.DataFrame([["north", 60]], columns=["rows", "rows"]), {})
    assert ["north", "60"] in [line.split() for line in capsys.readouterr().out.splitlines()]


def test_no_control_character_is_shown():
    rows, labels = X.add_suffix(CLEAR), pd.Series(np.where(y > 0, f"b{CLEAR}", "a"))
    stack = StackClassifier([(f"line{CLEAR}", LogisticRegression())], cv=2).fit(rows, labels)
    several = StackRegressor(RIDGE, cv=2).fit(X, rows)
    for each in (
        stack.evaluate(rows, labels, by=labels.rename(CLEAR)),
        stack.explain(rows[:1], n_permutations=2),
        stack.decision_,
        stack.verdict_,
        stack.diversity(),
        several.estimate_,
    ):
        assert "\x1b" not in repr(each)


def test_a_pipelines_copies_are_scored_together():
    piped = make_pipeline(StandardScaler(), DecisionTreeRegressor(random_state=0))
    copies = StackRegressor([("piped", piped)], cv=3).fit(X, y).named_estimators_.piped
    mean = np.mean([each.predict(X) for each in copies], axis=0)
    assert copies.score(X, y) == pytest.approx(r2_score(y, mean))
