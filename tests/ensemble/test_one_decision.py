"""Every part of a stack names the classes that its `predict` does."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score, recall_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from outfold import Average, BlendClassifier, Gate, StackClassifier, blend_predictions
from outfold.ensemble.answers import answer
from outfold.ensemble.saved import Model

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(120, 3)), columns=["a", "b", "c"])
VALUE = X["a"] + RANDOM.normal(0, 0.7, 120)
y = (VALUE > 0).astype(int)
LINE = [("line", LogisticRegression())]
EAGER = FixedThresholdClassifier(LogisticRegression(), threshold=0.15)


def fitted(final_estimator=None, labels=y, members=LINE, **settings):
    return StackClassifier(members, final_estimator, cv=2, random_state=0, **settings).fit(
        X, labels
    )


def test_a_meta_learners_own_threshold_counts_everywhere():
    stack = fitted(EAGER, metric="accuracy")
    expected = (stack.predict_proba(X)[:, 1] >= 0.15).astype(int)
    model = Model("StackClassifier", {}, stack.predictor_, stack.assessment_, [])

    assert_array_equal(stack.predict(X), expected)
    assert_array_equal(answer(model, X, None).predictions, expected)
    assert stack.evaluate(X, y).score.value == pytest.approx(accuracy_score(y, expected))
    held_out = stack.cross_val_predictions_[1] >= 0.15
    assert stack.estimate_.value == pytest.approx(accuracy_score(y, held_out))
    assert stack.decision_.threshold is None
    assert not hasattr(stack, "threshold_")
    assert stack.with_decision(threshold=0.4).threshold_ == pytest.approx(0.4)


@pytest.mark.parametrize("form", [np.asarray, pd.Series])
def test_one_unnamed_column_is_the_probability_of_the_second_class(form):
    chances = {"one": form(LogisticRegression().fit(X, y).predict_proba(X)[:, 1])}
    found = blend_predictions(chances, y, chances, final_estimator=Average()).test_predictions_
    assert_array_equal(found["prediction"], chances["one"] > 0.5)


def test_a_blend_of_outside_predictions_follows_its_meta_learners_threshold():
    chances = {"one": LogisticRegression().fit(X, y).predict_proba(X)}
    blended = blend_predictions(chances, y, chances, final_estimator=EAGER)
    found = blended.test_predictions_
    assert_array_equal(found["prediction"], found.iloc[:, -1] >= 0.15)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "meta", [EAGER, SVC(probability=True, class_weight={1: 8}, random_state=0)]
)
def test_onnx_names_the_meta_learners_classes(meta, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    stack = fitted(meta)
    assert (stack.predict(X) != stack.predict_proba(X).argmax(axis=1)).any()

    stack.to_onnx(path := tmp_path / "model.onnx")

    feed = {name: X[[name]].to_numpy() for name in X}
    (named,) = runtime.InferenceSession(path).run(["prediction"], feed)
    assert_array_equal(named.ravel(), stack.predict(X))


def test_a_recall_that_too_few_rows_can_show_is_refused():
    most = np.floor(1000 * y.sum() / (y.sum() + 1)) / 10  # Wilson's bound if none is missed
    with pytest.raises(ValueError, match=rf"recall of 99\.5%.*can be asked is {most:g}%"):
        fitted().with_decision(recall=0.995)
    assert fitted().with_decision(recall=most / 100).threshold_ > 0


@pytest.mark.parametrize("positive", [0, 1])
def test_no_threshold_finds_rows_that_have_no_chance(positive):
    stack = fitted(Average(), members=[("tree", DecisionTreeClassifier(random_state=0))])
    named = stack.oof_predictions_["tree"].to_numpy().argmax(axis=1)
    assert recall_score(y, named, pos_label=positive) < 0.9
    with pytest.raises(ValueError, match="No threshold gives a recall of 95%"):
        stack.with_decision(recall=0.95, positive=positive)


def test_a_member_is_listed_with_the_score_that_it_has_alone():
    rare = (VALUE > 1.3).astype(int)
    stack = fitted(labels=rare, metric="balanced_accuracy")
    listed = stack.leaderboard().loc["line", "balanced_accuracy"]
    assert listed == pytest.approx(stack.extract("line").estimate_.value)
    above_its_share = stack.oof_predictions_["line"][1] > rare.mean()
    assert listed == pytest.approx(balanced_accuracy_score(rare, above_its_share), abs=0.02)


def test_a_rule_also_binds_the_models_that_a_stack_is_compared_with():
    stack = fitted(Average(), metric="accuracy").with_decision(threshold=0.1)
    expected = pytest.approx(accuracy_score(y, stack.oof_predictions_["line"][1] > 0.1))

    assert stack.verdict_.over_best_single.rivals_score == expected
    assert stack.verdict_.over_best_single.value == 0
    assert stack.leaderboard().loc["line", "accuracy"] == expected
    assert stack.frontier()["accuracy"].iloc[-1] == pytest.approx(expected.expected, abs=0.1)


def test_a_new_threshold_keeps_the_positive_class():
    stack = fitted().with_decision(threshold=0.6, positive=0).with_decision(threshold=0.2)
    assert_array_equal(stack.predict(X) == 0, stack.predict_proba(X)[:, 0] > 0.2)


def test_a_pickled_blend_with_a_gate_takes_a_threshold():
    blend = pickle.loads(pickle.dumps(BlendClassifier(LINE, gate=Gate(0.1)).fit(X, y)))
    eager = blend.with_decision(threshold=0.3)
    assert_array_equal(eager.predict(X), blend.predict_proba(X)[:, 1] > 0.3)
    assert np.isnan(eager.gate_.validation_score)
    assert eager.gate_.passed == ["line"]
