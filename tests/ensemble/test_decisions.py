"""Decision rules, the stack's own held-out predictions, and scores by subgroup."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import classes, values
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, precision_score, recall_score, root_mean_squared_error
from sklearn.model_selection import TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from outfold import AutoStackClassifier, Average, StackClassifier, StackRegressor, Vote, load

pytestmark = pytest.mark.xdist_group("decisions")  # so that its fixtures are fitted once


def loans(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 2)), columns=["debt", "age"])
    return X, pd.Series(
        np.where(random.random(n_rows) < expit(2 * X["debt"] - 1.5), "bad", "good"), name="loan"
    )


NEW, TRUTH = loans(100_000, seed=1)


@pytest.fixture(scope="module")
def model():
    return AutoStackClassifier(None, max_models=2).fit(*loans(4000))


@pytest.mark.parametrize(
    ("name", "score"), [("precision", precision_score), ("recall", recall_score)]
)
def test_a_least_precision_or_recall_holds_on_new_rows(model, name, score):
    chosen = model.with_decision(**{name: 0.8}, positive="bad")

    named, point = chosen.predict(NEW), chosen.decision_
    assert 0.79 < score(TRUTH, named, pos_label="bad") < 0.85
    for expected, found in [
        (point.precision, precision_score(TRUTH, named, pos_label="bad")),
        (point.recall, recall_score(TRUTH, named, pos_label="bad")),
        (point.flagged, np.mean(named == "bad")),
    ]:
        assert expected.high - expected.low < 0.08
        assert found == pytest.approx(expected.value, abs=expected.high - expected.low)
    assert_array_equal(named == "bad", model.predict_proba(NEW)[:, 0] > point.threshold)
    assert model.threshold_ == 0.5


def test_a_precision_that_cannot_be_met_names_one_that_can():
    X, y = loans(1000)
    weak = StackClassifier([("line", LogisticRegression())], random_state=0).fit(X[["age"]], y)
    with pytest.raises(ValueError, match=r"best that can be asked is [\d.]+%") as refusal:
        weak.with_decision(precision=0.9, positive="bad")
    best = float(str(refusal.value).split("asked is ")[1].split("%")[0]) / 100
    assert best < 0.6 and weak.with_decision(precision=best, positive="bad").decision_.flagged


def test_a_combiner_that_learns_its_rows_by_heart_promises_no_precision():
    X, y = loans(600)
    stack = StackClassifier(
        [("line", LogisticRegression())], ExtraTreesClassifier(20), random_state=0
    )
    with pytest.raises(ValueError, match="No threshold"):
        stack.fit(X[["age"]], y).with_decision(precision=0.8, positive="bad")


@pytest.mark.parametrize(
    "costs",
    [
        [[0, 5], [1, 0]],
        {"good": {"bad": 1}, "bad": {"good": 5}},
        pd.DataFrame([[-1, 0], [5, 0]], ["good", "bad"], ["good", "bad"]),
    ],
)
def test_costs_give_the_threshold_of_bayes_and_the_cost_of_new_rows(model, costs):
    chosen = model.with_decision(costs=costs, positive="bad")
    assert chosen.decision_.threshold == pytest.approx(1 / 6)
    expected, found = chosen.decision_.cost, chosen.evaluate(NEW, TRUTH).decision.cost.value
    named = chosen.predict(NEW)
    paid = np.mean(
        5 * ((TRUTH == "bad") & (named == "good")) + ((TRUTH == "good") & (named == "bad"))
    )
    assert found == pytest.approx(paid - isinstance(costs, pd.DataFrame) * np.mean(TRUTH == "good"))
    assert found == pytest.approx(expected.value, abs=expected.high - expected.low)


def test_costs_allow_for_probabilities_that_are_off():
    skewed = LogisticRegression(class_weight={"bad": 20})
    model = StackClassifier([("line", skewed)], Average(), random_state=0).fit(*loans(4000))
    named = model.with_decision(costs=1 - np.eye(2)).predict(NEW)
    assert np.mean(named == TRUTH) > np.mean(model.predict(NEW) == TRUTH) + 0.2


def test_costs_serve_three_classes_in_python_and_in_onnx(tmp_path):
    X, y = classes(300, 3)
    costs = np.array([[0, 1, 1], [1, 0, 1], [20, 3, 0]])
    model = AutoStackClassifier(None, max_models=1).fit(X, y).with_decision(costs=costs)
    assert_array_equal(model.predict(X), (model.predict_proba(X) @ costs).argmin(axis=1))
    runtime = pytest.importorskip("onnxruntime")
    model.to_onnx(tmp_path / "model.onnx")
    feed = {str(at): X[:, [at]] for at in range(6)}
    named = runtime.InferenceSession(tmp_path / "model.onnx").run(["prediction"], feed)[0]
    assert_array_equal(named[:, 0], model.predict(X))


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ({}, "Give one of"),
        ({"precision": 0.8, "recall": 0.5}, "Give one of"),
        ({"precision": 80}, "at most 1"),
        ({"threshold": 0.3, "positive": "Bad"}, "no class 'Bad'"),
        ({"costs": [1, 5]}, "2 by 2"),
        ({"costs": [[1, 0], [0, 1]]}, "less than being right"),
    ],
)
def test_a_bad_rule_is_refused(model, wanted, message):
    with pytest.raises(ValueError, match=message):
        model.with_decision(**wanted)


def test_votes_take_no_rule():
    with pytest.raises(ValueError, match="needs probabilities"):
        StackClassifier([("a", GaussianNB())], Vote()).fit(*classes()).with_decision(0.3)


def test_the_rule_is_saved_pickled_recombined_and_carried_by_a_recipe(model, tmp_path):
    chosen = model.with_decision(recall=0.9, positive="bad")
    chosen.save(tmp_path / "model")
    for again in (load(tmp_path / "model"), pickle.loads(pickle.dumps(chosen))):
        assert_array_equal(again.predict(NEW[:500]), chosen.predict(NEW[:500]))
        assert again.decision_ == chosen.decision_
    recipe = load(tmp_path / "model").recipe()
    for again in (
        AutoStackClassifier(from_recipe=recipe).fit(*loans(3000, 2)),
        chosen.recombine(Average()),
    ):
        assert recall_score(TRUTH, again.predict(NEW), pos_label="bad") == pytest.approx(
            0.91, abs=0.03
        )


def test_a_loaded_model_takes_a_threshold_and_keeps_no_figure_of_the_old_one(model, tmp_path):
    model.save(tmp_path / "model")
    chosen = load(tmp_path / "model").with_decision(threshold=0.9)
    assert_array_equal(
        chosen.predict(NEW[:500]) == "good", model.predict_proba(NEW[:500])[:, 1] > 0.9
    )
    assert chosen.decision_.precision is None and "Confusion matrix" not in chosen.report().charts
    with pytest.raises(ValueError, match="only be given a `threshold`"):
        chosen.with_decision(precision=0.8)


def test_the_commands_choose_and_show_the_rule(outfold):
    pd.concat(loans(1500), axis=1).to_csv("loans.csv", index=False)
    fit = ["fit", "loans.csv", "--target", "loan", "--max-models", "1", "--positive", "bad"]
    said = "It predicts bad when its probability is above 16.7%, for the lowest cost."
    assert said in outfold(*fit, "--costs", "0,5;1,0")[1]
    assert said in outfold("show", "loans.outfold")[1]
    assert (
        json.loads(outfold("show", "loans.outfold", "--json")[1])["decision"]["cost"]["value"] > 0
    )
    outfold("predict", "loans.outfold", "loans.csv", "--threshold", "0.7", "--out", "named.csv")
    named = pd.read_csv("named.csv")
    assert_array_equal(named["prediction"] == "bad", named["probability_bad"] > 0.7)
    code, _, said = outfold(*fit, "--precision", "1", "--out", "kept")
    assert code == 1 and "kept holds the model without that rule" in said and load("kept")


def test_cross_val_predictions_are_out_of_fold_and_give_the_estimate(tmp_path):
    X, y = loans(400)
    X.index = y.index = X.index[::-1] + 1000
    y[:] = np.random.permutation(y)
    model = StackClassifier([("near", KNeighborsClassifier(1))], Average()).fit(X, y)

    found = model.cross_val_predictions_
    assert found.index.equals(X.index) and list(found) == ["bad", "good"]
    assert np.mean(found.idxmax(axis=1) == y) < 0.7
    model = model.recombine()
    assert log_loss(y, model.cross_val_predictions_) == pytest.approx(model.estimate_.value)
    model.export(tmp_path, X[:5], names=["stack_chosen", "near"])
    written = [
        pd.read_parquet(tmp_path / f"stack_chosen.{each}.parquet") for each in ("oof", "test")
    ]
    assert_allclose(written[0]["probability_bad"], model.cross_val_predictions_["bad"])
    assert_allclose(written[1]["probability_bad"], model.predict_proba(X[:5])[:, 0])


def test_rows_that_no_earlier_model_could_predict_have_no_cross_val_prediction():
    X, y = values()
    model = StackRegressor([("ridge", Ridge())], cv=TimeSeriesSplit(3)).fit(X, y)
    is_known = ~np.isnan(found := model.cross_val_predictions_)
    assert not is_known[:30].any() and is_known[60:].all()
    assert root_mean_squared_error(y[is_known], found[is_known]) == pytest.approx(
        model.estimate_.value
    )


def test_each_subgroup_gets_its_own_scores(model):
    X, y = NEW[:3000].assign(sex=np.resize(["f", "m", None], 3000)), TRUTH[:3000]
    hand_built = StackClassifier([("line", LogisticRegression())]).fit(*loans(500))
    for each in (model, hand_built):
        found = each.evaluate(X, y, by="sex").subgroups
        assert list(found.index) == ["f", "m", "(blank)"] and list(found["rows"]) == [1000] * 3
        men, truth = NEW[1:3000:3], y[1::3]
        assert found.loc["m", "log_loss"] == pytest.approx(log_loss(truth, each.predict_proba(men)))
        assert found.loc["m", "recall"] == pytest.approx(
            recall_score(truth, each.predict(men), pos_label="good")
        )
        assert (found["low"] < found["log_loss"]).all() and (
            found["log_loss"] < found["high"]
        ).all()
    with pytest.raises(ValueError, match="did you mean 'sex'"):
        model.evaluate(X, y, by="Sex")


def test_numbers_are_grouped_in_ranges_and_their_column_is_not_called_drifted(
    model, outfold, recwarn
):
    old = NEW[:2000].assign(age=np.repeat(np.arange(20, 60), 50))
    found = model.evaluate(old, TRUTH[:2000], by="age")
    assert list(found.subgroups.index) == ["20 to 29", "30 to 39", "40 to 49", "50 to 59"]
    assert not found.drift and not recwarn.list
    model.save("model")
    old.assign(loan=TRUTH, years=old["age"]).to_csv("old.csv", index=False)
    groups = json.loads(outfold("evaluate", "model", "old.csv", "--by", "years", "--json")[1])[
        "subgroups"
    ]
    assert_allclose([each["log_loss"] for each in groups], found.subgroups["log_loss"])
    assert "50 to 59" in outfold("evaluate", "model", "old.csv", "--by", "age")[1]
