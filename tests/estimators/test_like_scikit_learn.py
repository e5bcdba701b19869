"""What programs that were written for scikit-learn's stacks rely on."""

import pickle

import numpy as np
import pytest
from helpers import Spy, classes, values
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn import config_context
from sklearn.ensemble import StackingClassifier, StackingRegressor
from sklearn.inspection import permutation_importance
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from outfold import AutoStackClassifier, BlendClassifier, StackClassifier, StackRegressor, load

FOLDS = KFold(3, shuffle=True, random_state=0)


def test_the_fitted_members_answer_by_scikit_learns_names_and_stay_lists():
    (X, y), members = (
        classes(),
        [("line", LogisticRegression()), ("gone", "drop"), ("b", GaussianNB())],
    )
    model = pickle.loads(pickle.dumps(StackClassifier(members).fit(X, y)))

    line = model.named_estimators_.line
    assert (
        model.named_estimators.line.C == members[0][1].C and model.named_estimators_.gone == "drop"
    )
    assert (len(model.estimators_), model.stack_method_) == (2, ["predict_proba"] * 2)
    assert isinstance(line, list) and len(model.named_estimators_["line"]) == 5
    assert_allclose(line.coef_, np.mean([each.coef_ for each in line], axis=0))
    assert_allclose(line.predict_proba(X)[:, 1], model.transform(X)[:, 0])
    assert line.score(X, y) == np.mean(line.predict_proba(X).argmax(axis=1) == y)
    assert permutation_importance(model.estimators_[0], X, y).importances_mean.max() > 0.05
    refitted = model.set_params(refit=True).fit(X, y).estimators_[0]
    assert_allclose(refitted.coef_, LogisticRegression().fit(X, y).coef_)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_regressor_among_classifiers_gives_what_it_does_in_scikit_learn(n_classes, tmp_path):
    X, y = classes(300, n_classes)
    y, members = np.array(["a", "b", "c"])[y], [("ridge", Ridge()), ("bayes", GaussianNB())]
    free = LogisticRegression(C=1e6, tol=1e-8, max_iter=5000)
    StackClassifier(members, free, cv=FOLDS, refit=True).fit(X, y).save(tmp_path / "model")
    model, theirs = load(tmp_path / "model"), StackingClassifier(members, free, cv=FOLDS).fit(X, y)
    assert_allclose(model.predict_proba(X), theirs.predict_proba(X), atol=2e-3)
    assert model.stack_method_ == theirs.stack_method_


def test_predict_parameters_go_to_the_meta_learner():
    (X, y), members = values(), [("ridge", Ridge())]
    ours = StackRegressor(members, BayesianRidge(), cv=FOLDS, refit=True).fit(X, y)
    theirs = StackingRegressor(members, BayesianRidge(), cv=FOLDS).fit(X, y)
    assert_allclose(ours.predict(X, return_std=True), theirs.predict(X, return_std=True))


def test_the_default_combiner_gives_the_deviation_of_its_errors():
    X, y = values(3000)  # whose noise has a deviation of 10
    model = StackRegressor([("ridge", Ridge())]).fit(X, y)
    assert np.median(model.predict(X, return_std=True)[1]) == pytest.approx(10, rel=0.06)
    with pytest.raises(TypeError, match="only a meta-learner"):
        model.predict(X, return_cov=True)


@pytest.mark.parametrize(
    "model", [StackClassifier([("b", GaussianNB())]), AutoStackClassifier(None, max_models=1)]
)
def test_the_default_combiners_decision_values_are_log_odds_about_the_threshold(model):
    X, y = classes()
    chances = model.fit(X, y).predict_proba(X)[:, 1]
    assert_allclose(model.decision_function(X), logit(chances), rtol=1e-6)
    assert_array_equal(model.with_decision(0.2).decision_function(X) > 0, chances > 0.2)


@pytest.mark.parametrize("kind", [StackClassifier, BlendClassifier])
def test_two_fits_of_seeded_members_are_the_same(kind):
    X, y = classes()
    one, other = (
        kind([("b", GaussianNB()), ("l", LogisticRegression())]).fit(X, y) for _ in range(2)
    )
    assert_array_equal(one.predict_proba(X), other.predict_proba(X))


@config_context(enable_metadata_routing=True)
def test_each_member_gets_the_metadata_that_it_asks_for():
    (X, y), weights = values(), np.arange(120.0) + 1
    scaler = StandardScaler().set_fit_request(sample_weight=False)
    members = [
        ("none", Spy().set_fit_request(sample_weight=False, extra=False)),
        ("alias", Spy().set_fit_request(sample_weight="other", extra=True)),
        ("piped", make_pipeline(scaler, Spy().set_fit_request(sample_weight=True, extra=False))),
    ]
    final = Spy().set_fit_request(sample_weight=False)

    model = StackRegressor(members, final).fit(X, y, weights, other=-weights, extra="word")

    none, alias, piped = (each[0] for each in model.named_estimators_.values())
    train = model.folds_[0][0]
    assert none.weights_ is None and model.final_estimator_.weights_ is None
    assert_array_equal([-alias.weights_, piped[-1].weights_], [weights[train]] * 2)
    assert alias.extra_ == "word"


@pytest.mark.parametrize("is_routed", [False, True])
def test_groups_reach_a_search_that_splits_by_them(is_routed):
    (X, y), groups = values(), np.arange(120) // 6
    stack = StackRegressor(
        [("search", GridSearchCV(Ridge(), {"alpha": [0.1, 1e6]}, cv=GroupKFold(3)))], cv=2
    )
    with config_context(enable_metadata_routing=is_routed):
        found = (
            cross_validate(stack, X, y, cv=2, params={"groups": groups}, error_score="raise")
            if is_routed
            else None
        )
        assert stack.fit(X, y, groups=groups).named_estimators_.search.best_params_ == {
            "alpha": 0.1
        }
    assert found is None or found["test_score"].min() > 0.9
