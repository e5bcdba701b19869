import pickle

import pytest
from helpers import classes, values
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import estimator_checks

import outfold

CLASSIFIERS = [("linear", LogisticRegression()), ("tree", DecisionTreeClassifier(max_depth=3))]
REGRESSORS = [("linear", Ridge()), ("tree", DecisionTreeRegressor(max_depth=3))]
STACKS = [outfold.StackClassifier(CLASSIFIERS), outfold.StackRegressor(REGRESSORS)]
ESTIMATORS = [
    *STACKS,
    outfold.BlendClassifier(CLASSIFIERS),
    outfold.BlendRegressor(REGRESSORS),
    outfold.AutoStackClassifier(time_budget=None, max_models=2, cv=2),
    outfold.AutoStackRegressor(time_budget=None, max_models=2),
]
REPEATED_ROWS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "repeating a row changes the folds"
    for kind in ("dense", "sparse")
}
CLASSES_BY_LABEL = {
    "check_classifier_multioutput": "classes_ is a list by label, as in scikit-learn's own stacks"
}

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Nothing clearly beat")]


@estimator_checks.parametrize_with_checks(
    ESTIMATORS, expected_failed_checks=lambda _: REPEATED_ROWS | CLASSES_BY_LABEL
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_methods_sample_order_invariance,
        estimator_checks.check_methods_subset_invariance,
        estimator_checks.check_pipeline_consistency,
    ],
)
def test_checks_that_the_stacks_non_deterministic_tag_would_leave_out(stack, check):
    class Untagged(type(stack)):
        def __sklearn_tags__(self):
            tags = super().__sklearn_tags__()
            tags.non_deterministic = False
            return tags

    check(type(stack).__name__, Untagged(stack.estimators))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_pipeline_clone_search_and_pickle(estimator):
    X, y = classes(400) if is_classifier(estimator) else values()
    pipeline = make_pipeline(StandardScaler(), clone(estimator))
    name = pipeline.steps[-1][0]
    grid = {f"{name}__tree__max_depth": [1, 4]}
    if "max_models" in estimator.get_params():
        grid = {f"{name}__max_models": [1, 2]}

    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y)

    assert search.best_score_ > 0.6
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_a_combiners_settings_can_be_searched():
    stack = outfold.StackRegressor(REGRESSORS, outfold.NonNegative(), random_state=0)
    search = GridSearchCV(stack, {"final_estimator__shrinkage": [1e9, 1]}, cv=2).fit(*values())
    assert search.best_params_ == {"final_estimator__shrinkage": 1}  # the data is linear
