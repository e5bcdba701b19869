import numpy as np
import pytest
from helpers import Column, classes
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize, nnls
from scipy.special import softmax
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, make_scorer, mean_absolute_error
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from outfold import Average, GreedySelection, NonNegative, StackClassifier, StackRegressor, Vote

CLASSIFIERS = [
    ("logistic", LogisticRegression()),
    ("bayes", GaussianNB()),
    ("tree", DecisionTreeClassifier(max_depth=3, random_state=0)),
]


def combine(columns, y, combiner, **fit_params):
    """Fit a combiner on given out-of-fold predictions, named z, y, x and so on."""
    members = [(chr(ord("z") - at), Column(at)) for at in range(columns.shape[1])]
    return StackRegressor(members, combiner, cv=2).fit(columns, y, **fit_params)


@pytest.mark.parametrize("voting", ["hard", "soft"])
@pytest.mark.parametrize("weights", [None, [1, 2, 3], [0.1, 0.2, 0.3]])
def test_votes_equal_scikit_learns(voting, weights):
    X, y = classes(n_classes=3)
    whole = weights and [1, 2, 3]
    expected = VotingClassifier(CLASSIFIERS, voting=voting, weights=whole).fit(X, y)

    stack = StackClassifier(CLASSIFIERS, Vote(voting, weights), refit=True).fit(X, y)

    assert_array_equal(stack.predict(X), expected.predict(X))


def test_a_tied_vote_goes_to_the_first_class():
    X, codes = classes()
    members = [(label, DummyClassifier(strategy="constant", constant=label)) for label in "ba"]
    stack = StackClassifier(members, Vote()).fit(X, np.array(["a", "b"])[codes])
    assert set(stack.predict(X)) == {"a"}


def test_average_weights_go_by_name():
    columns = np.random.default_rng(0).normal(size=(20, 3))
    stack = combine(columns, columns[:, 0], Average({"x": 5, "y": 3, "z": 2}))
    assert_allclose(stack.predict(columns), columns @ [0.2, 0.3, 0.5])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**31), st.integers(1, 6), st.sampled_from([1e-6, 1, 1e9]))
def test_unshrunk_weights_equal_non_negative_least_squares(seed, n_members, scale):
    random = np.random.default_rng(seed)
    columns = random.normal(size=(60, n_members))
    y = columns @ random.normal(size=n_members) + random.normal(size=60)
    expected = nnls(columns - y.mean(), y - y.mean())[0]

    stack = combine(scale * (columns + 50), scale * (y + 50), NonNegative(shrinkage=0))

    assert_allclose(list(stack.weights_.values()), expected, atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_class_weights_minimise_the_documented_objective(n_classes):
    X, y = classes(300, n_classes)
    row_weights = np.random.default_rng(0).uniform(0.5, 3, 300)
    stack = StackClassifier(CLASSIFIERS, NonNegative(5), random_state=0).fit(X, y, row_weights)
    prior = np.log(np.bincount(y, row_weights) / row_weights.sum())
    logs = np.log(np.clip(list(stack.oof_predictions_.values()), np.exp(prior) / 1000, 1)) - prior

    def objective(weights):
        pooled = softmax(prior + np.tensordot(weights, logs, 1), axis=1)
        return 300 * log_loss(y, pooled, sample_weight=row_weights) + 2.5 * sum(
            (weights - 1 / 3) ** 2
        )

    expected = minimize(objective, np.ones(3) / 3, bounds=[(0, None)] * 3, tol=1e-12).x
    assert_allclose(list(stack.weights_.values()), expected, atol=2e-3)


def test_when_no_member_has_skill_the_prediction_is_the_baseline():
    y = np.arange(20.0)
    assert_allclose(combine(-y[:, None], y, NonNegative()).predict([[3.0], [8.0]]), [9.5, 9.5])


def test_heavy_shrinkage_gives_equal_weights():
    stack = StackClassifier(CLASSIFIERS, NonNegative(1e9)).fit(*classes())
    assert_allclose(list(stack.weights_.values()), 1 / 3, atol=1e-3)


def test_a_faulty_member_gets_little_weight():
    members = [*CLASSIFIERS, ("faulty", DummyClassifier(strategy="stratified"))]
    assert StackClassifier(members, random_state=0).fit(*classes(600)).weights_["faulty"] < 0.03


def test_greedy_selection_finds_the_mix_that_cancels_the_errors():
    y = np.arange(12.0)
    stack = combine(np.column_stack([y - 1, y + 3, y + 50]), y, GreedySelection())
    assert stack.weights_ == {"z": 0.75, "y": 0.25, "x": 0}


@pytest.mark.parametrize(
    ("metric", "winner"),
    [
        ("rmse", "y"),
        ("mae", "z"),
        ("neg_median_absolute_error", "z"),
        (make_scorer(mean_absolute_error, greater_is_better=False), "z"),
    ],
)
def test_greedy_selection_follows_its_metric(metric, winner):
    y = np.arange(20.0)
    one_big_error, all_small_errors = y + 10 * (y == 0), y + 1
    columns = np.column_stack([one_big_error, all_small_errors])
    assert combine(columns, y, GreedySelection(metric, max_members=1)).weights_[winner] == 1


@pytest.mark.parametrize("combiner", [NonNegative(), GreedySelection()])
def test_a_row_of_weight_zero_counts_as_absent(combiner):
    random = np.random.default_rng(0)
    y = random.normal(size=60)
    columns = y[:, None] + random.normal(size=(60, 3))
    present = np.arange(60) % 3 > 0

    weighted = combine(columns, np.where(present, y, 1e9), combiner, sample_weight=present)

    assert weighted.weights_ == pytest.approx(
        combine(columns[present], y[present], combiner).weights_
    )


@pytest.mark.parametrize(
    ("combiner", "message"),
    [
        (NonNegative(), "'svm' gives decision values"),
        (Vote("soft"), "'svm' gives decision values"),
        (Vote(weights=[1, 2]), "2 weights for the 1 members"),
        (Vote(weights=[-1]), "not negative"),
    ],
)
def test_a_combiner_that_cannot_work_is_refused(combiner, message):
    with pytest.raises(ValueError, match=message):
        StackClassifier([("svm", SVC())], combiner).fit(*classes())
