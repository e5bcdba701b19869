"""Figures on the digits table that plain scikit-learn code also gives."""

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from outfold import BlendClassifier, StackClassifier, compare, ensemble_variance

pytestmark = pytest.mark.slow
X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(
    X, y, test_size=0.2, random_state=42, stratify=y
)
MEMBERS = [
    ("logistic", make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))),
    ("forest", RandomForestClassifier(100, random_state=42)),
    ("neighbours", make_pipeline(StandardScaler(), KNeighborsClassifier(3))),
]
META = LogisticRegression(C=0.1, max_iter=3000)


def test_comparison_table():
    table = compare(
        MEMBERS, X_train, y_train, X_test, y_test, final_estimator=META, random_state=42
    )

    assert table["accuracy"].round(4).to_dict() == {
        "logistic": 0.9722,
        "forest": 0.9611,
        "neighbours": 0.9667,
        "majority vote": 0.9806,
        "blend": 0.9861,
        "stack": 0.9861,
    }
    assert table["fits"].tolist() == [1, 1, 1, 3, 3, 15]
    assert (table["seconds"] > 0).all()


def test_stack_of_fold_models():
    stack = StackClassifier(MEMBERS, META, cv=5, random_state=42)

    meta_features = stack.fit_transform(X_train, y_train)

    assert round(stack.score(X_test, y_test), 4) == 0.9861
    assert [len(held_out) for _, held_out in stack.folds_] == [288, 288, 287, 287, 287]
    assert meta_features.shape == (1437, 30)
    assert stack.transform(X_test).shape == (360, 30)
    assert stack.final_estimator_.coef_.shape == (10, 30)


def test_refitted_stack_equals_scikit_learns():
    folds = StratifiedKFold(5, shuffle=True, random_state=42)
    expected = StackingClassifier(MEMBERS, META, cv=folds).fit(X_train, y_train)

    stack = StackClassifier(MEMBERS, META, cv=5, refit=True, random_state=42).fit(X_train, y_train)

    assert round(stack.score(X_test, y_test), 4) == 0.9833
    assert_allclose(stack.predict_proba(X_test), expected.predict_proba(X_test), atol=1e-9)


def test_blend():
    _, meta_rows = train_test_split(range(1437), test_size=0.2, random_state=42, stratify=y_train)

    blend = BlendClassifier(MEMBERS, META, random_state=42).fit(X_train, y_train)

    assert round(blend.score(X_test, y_test), 4) == 0.9861
    assert len(blend.holdout_rows_) == 288
    assert_array_equal(blend.holdout_rows_, meta_rows)


@pytest.mark.parametrize(
    ("correlation", "expected"), [(0, 0.020), (0.3, 0.044), (0.5, 0.060), (0.9, 0.092), (1, 0.100)]
)
def test_ensemble_variance(correlation, expected):
    assert ensemble_variance(0.10, correlation, 5) == pytest.approx(expected)


def test_ensemble_variance_refuses_an_impossible_correlation():
    assert ensemble_variance(0.10, -0.25, 5) == pytest.approx(0)
    with pytest.raises(ValueError, match=r"between -0\.25 and 1"):
        ensemble_variance(0.10, -0.26, 5)
