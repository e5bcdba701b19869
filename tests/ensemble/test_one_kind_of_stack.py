"""What automatic stacks can do, hand-built stacks and blends can do too."""

import numpy as np
import pandas as pd
import pytest
from helpers import Spy, classes, values
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, f1_score, root_mean_squared_error
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

import outfold
from outfold import BlendRegressor, StackClassifier, StackRegressor, load
from outfold.ensemble import latency
from outfold.oof import Bag

MEMBERS = [("ridge", Ridge()), ("trees", ExtraTreesRegressor(10, random_state=0))]
KINDS = pytest.mark.parametrize("kind", [StackRegressor, BlendRegressor])


@pytest.mark.parametrize(
    "name", [n for n in outfold.__all__ if n.endswith(("Classifier", "Regressor"))]
)
def test_a_public_estimator_has_a_short_ancestry(name):
    ancestry = getattr(outfold, name).__mro__
    assert sum(each.__module__.startswith("outfold.") for each in ancestry) <= 4


@KINDS
def test_evaluate_gives_scikit_learns_score_before_and_after_saving(kind, tmp_path):
    X, y = values(200)
    model = kind(MEMBERS, random_state=0).fit(X[:150], y[:150])
    model.save(tmp_path / "model")
    expected = root_mean_squared_error(y[150:], model.predict(X[150:]))
    for each in (model, load(tmp_path / "model")):
        assert each.evaluate(X[150:], y[150:]).score.value == pytest.approx(expected)


def test_a_stack_without_probabilities_is_evaluated_by_accuracy(tmp_path):
    X, y = classes(200)
    StackClassifier([("svm", SVC())], SVC()).fit(X[:150], y[:150]).save(tmp_path / "model")
    model = load(tmp_path / "model")
    expected = accuracy_score(y[150:], model.predict(X[150:]))
    assert model.evaluate(X[150:], y[150:]).scores == {"accuracy": pytest.approx(expected)}


def test_a_metric_moves_the_threshold():
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 2))
    y = X[:, 0] + random.logistic(size=6000) > 2.5
    members = [("logistic", LogisticRegression()), ("bayes", GaussianNB())]
    plain, tuned = (
        StackClassifier(members, metric=m).fit(X[:3000], y[:3000]) for m in (None, "f1")
    )

    scores = [f1_score(y[3000:], each.predict(X[3000:])) for each in (plain, tuned)]
    assert scores[1] > scores[0] + 0.1
    assert (tuned.estimate_.metric, plain.threshold_) == ("f1", 0.5) and tuned.threshold_ < 0.3
    with pytest.raises(ValueError, match="needs probabilities"):
        StackClassifier([("svm", SVC())], metric="log_loss").fit(X, y)


@KINDS
def test_a_member_can_be_extracted(kind):
    X, y = values()
    model = kind(MEMBERS, random_state=0).fit(X, y)
    expected = np.mean([each.predict(X) for each in model.named_estimators_["trees"]], axis=0)
    assert_allclose(model.extract("trees").predict(X), expected)


def test_a_latency_limit_keeps_fewer_models(monkeypatch):
    def one_ms_for_each_model(function, _):
        owner = function.__self__
        if function.__name__ == "encode":
            return 0
        if isinstance(owner, Bag):
            return len(owner.models)
        return sum(len(owner.members.bags[name].models) for name in owner.combination.members)

    monkeypatch.setattr(latency, "median_ms", one_ms_for_each_model)
    X, y = values()
    whole = StackRegressor(MEMBERS, random_state=0).fit(X, y)
    limited = StackRegressor(MEMBERS, max_latency_ms=3, random_state=0).fit(X, y)

    assert limited.latency_ms_ <= 3 < whole.latency_ms_
    assert_array_equal(limited.predict(X), whole.recombine(max_latency_ms=3).predict(X))
    assert whole.frontier()["latency_ms"].iloc[[0, -1]].tolist() == [1, whole.latency_ms_]


def test_a_latency_limit_that_cannot_apply_says_why_and_costs_no_fits():
    X, y = values()
    with pytest.raises(ValueError, match="Give X as an array or a frame"):
        StackRegressor([("spy", Spy())], max_latency_ms=1).fit(X.tolist(), y)
    with pytest.warns(outfold.OutfoldWarning, match="cannot be cut down"):
        model = StackRegressor(MEMBERS, outfold.Average([1, 3]), max_latency_ms=1e-6).fit(X, y)
    assert model.weights_ == {"ridge": 0.25, "trees": 0.75}


@pytest.mark.filterwarnings("ignore:No stack predicts")
def test_transform_gives_what_a_cut_down_meta_learner_takes():
    X, y = values()
    model = StackRegressor(MEMBERS, Ridge(), max_latency_ms=1e-6).fit(X, y)
    assert_allclose(model.final_estimator_.predict(model.transform(X)), model.predict(X))


@KINDS
def test_warnings_are_kept_and_saved(kind, tmp_path):
    X, y = values(60)
    with pytest.warns(outfold.OutfoldWarning) as caught:
        kind(MEMBERS).fit(np.tile(X, (3, 1)), np.tile(y, 3)).save(tmp_path / "model")
    assert load(tmp_path / "model").warnings_ == [str(each.message) for each in caught]


def test_the_command_evaluates_a_hand_built_stack(outfold, tmp_path):
    X, y = values(200)
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    model = StackRegressor(MEMBERS).fit(table[:150].drop(columns="y"), table["y"][:150])
    model.save(tmp_path / "model")
    table[150:].to_csv(tmp_path / "new.csv", index=False)

    expected = root_mean_squared_error(y[150:], model.predict(table[150:].drop(columns="y")))
    assert f"rmse {expected:.5g}" in outfold("evaluate", "model", "new.csv")[1]


def test_importance_does_not_change_what_is_saved(tmp_path):
    model = StackRegressor(MEMBERS, random_state=0).fit(*values(2000))
    model.save(tmp_path / "before")
    full = model.importance()
    model.save(tmp_path / "after")
    model.save(tmp_path / "full", full_importance=True)

    before, after, asked = (
        load(tmp_path / each).importance() for each in ("before", "after", "full")
    )
    assert before.equals(after) and asked.equals(full)
