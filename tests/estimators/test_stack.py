import lightgbm
import numpy as np
import pandas as pd
import pytest
from helpers import Column, Spy, classes, numbered, values, with_boosters, xgboost_model
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

from outfold import Average, GreedySelection, NonNegative, StackClassifier, StackRegressor, compare

TREE = DecisionTreeRegressor(max_depth=3, random_state=0)
MEMBERS = [("ridge", Ridge()), ("tree", TREE)]


@pytest.mark.parametrize("passthrough", [False, True])
def test_two_layers_equal_the_same_steps_by_hand(passthrough):
    X, y = values()
    cv = KFold(4, shuffle=True, random_state=0)

    def with_columns(*predictions):
        return np.column_stack([*predictions, *([X] if passthrough else [])])

    first = with_columns(*(cross_val_predict(member, X, y, cv=cv) for _, member in MEMBERS))
    meta = Ridge(2).fit(with_columns(cross_val_predict(Ridge(50), first, y, cv=cv)), y)
    new_first = with_columns(Ridge().fit(X, y).predict(X), TREE.fit(X, y).predict(X))
    expected = meta.predict(with_columns(Ridge(50).fit(first, y).predict(new_first)))

    layers = [MEMBERS, [("second", Ridge(50))]]
    stack = StackRegressor(layers, Ridge(2), cv=cv, refit=True, passthrough=passthrough).fit(X, y)

    assert_allclose(stack.predict(X), expected)


def frame_with_words(make_frame):
    random = np.random.default_rng(0)
    size, colour = random.normal(size=90), random.choice(["red", "blue"], 90).tolist()
    y = size + 5 * (np.array(colour) == "red")
    member = make_pipeline(make_column_transformer(("passthrough", ["size"])), Ridge())
    return make_frame({"size": size, "colour": colour}), y, [("by_size", member)]


def test_passthrough_keeps_a_frame_a_frame(make_frame):
    X, y, members = frame_with_words(make_frame)
    by_name = make_column_transformer(("passthrough", ["by_size"]), (OneHotEncoder(), ["colour"]))

    stack = StackRegressor(members, make_pipeline(by_name, Ridge()), passthrough=True).fit(X, y)

    features = stack.transform(X)
    assert type(features) is type(X)
    assert (
        list(features.columns)
        == list(stack.get_feature_names_out())
        == ["by_size", "size", "colour"]
    )
    assert features["colour"].dtype == X["colour"].dtype
    assert stack.score(X, y) > 0.9


def test_the_default_meta_learner_can_use_passthrough_words(make_frame):
    X, y, members = frame_with_words(make_frame)
    stack = StackRegressor(members, passthrough=True, random_state=0).fit(X, y)
    assert stack.estimate_.value < 0.3


def test_passthrough_lines_up_with_a_shuffled_index():
    X, y = values()
    frame = pd.DataFrame(X, index=np.arange(120)[::-1] // 2)
    stack = StackRegressor([("first", Column())], passthrough=True).fit(frame, y)
    features = stack.transform(frame)
    assert_allclose(features["first"], features["0"])


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.coo_array])
def test_sparse_input_stays_sparse(container):
    X, y = values()
    stack = StackRegressor(MEMBERS, passthrough=True).fit(container(X), y)
    features = stack.transform(container(X))
    assert sparse.issparse(features)
    assert_allclose(features.toarray()[:, 2:], X)


def test_members_may_take_a_list_of_documents():
    texts, y = ["good film", "bad film", "good play", "bad play"] * 10, [1, 0] * 20
    member = make_pipeline(CountVectorizer(), LogisticRegression())
    assert StackClassifier([("words", member)]).fit(texts, y).predict(["good", "bad"]).tolist() == [
        1,
        0,
    ]


def test_a_precomputed_kernel_is_cut_on_both_axes():
    X, y = classes()
    on_kernel = StackClassifier([("svm", SVC(kernel="precomputed"))], random_state=0).fit(
        X @ X.T, y
    )
    on_rows = StackClassifier([("svm", SVC(kernel="linear"))], random_state=0).fit(X, y)
    assert_allclose(on_kernel.predict_proba(X[:9] @ X.T), on_rows.predict_proba(X[:9]), atol=1e-6)


def test_hard_labels_become_indicator_columns():
    X, y = classes(n_classes=3)
    stack = StackClassifier([("svm", SVC())], stack_method="predict", random_state=0).fit(X, y)
    expected = np.eye(3)[cross_val_predict(SVC(), X, y, cv=stack.folds_)]
    assert_array_equal(stack.oof_predictions_["svm"], expected)


def test_columns_in_another_order_are_refused():
    X, y = values()
    frame = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match="feature names should match"):
        StackRegressor(MEMBERS).fit(frame, y).predict(frame[list("dcba")])


def test_changing_the_combiner_fits_no_member():
    X, y = values()
    stack = StackRegressor([("spy", Spy()), *MEMBERS], random_state=0).fit(X, y)
    fits, before = Spy.fits, stack.predict(X)

    others = [
        stack.recombine(each) for each in (Average(), NonNegative(1), GreedySelection(), Ridge())
    ]

    assert Spy.fits == fits
    assert_array_equal(stack.predict(X), before)
    fresh = StackRegressor([("spy", Spy()), *MEMBERS], Ridge(), random_state=0).fit(X, y)
    assert_allclose(others[-1].predict(X), fresh.predict(X))


def test_the_seed_reaches_only_members_without_their_own():
    X, y = values()
    members = [(name, make_pipeline(RandomForestRegressor(3))) for name in "ab"]
    members.append(("seeded", RandomForestRegressor(3, random_state=5)))

    first, again = (StackRegressor(members, random_state=1).fit(X, y) for _ in range(2))

    assert_array_equal(first.predict(X), again.predict(X))
    assert not np.allclose(first.oof_predictions_["a"], first.oof_predictions_["b"])
    assert first.named_estimators_["seeded"][0].random_state == 5
    assert members[0][1][-1].random_state is None


@pytest.mark.parametrize(
    ("booster", "fit_params"),
    [
        with_boosters(xgboost_model("XGBRegressor", n_estimators=500, early_stopping_rounds=3), {}),
        (lightgbm.LGBMRegressor(n_estimators=500, early_stopping_rounds=3, verbose=-1), {}),
        (
            lightgbm.LGBMRegressor(n_estimators=500, verbose=-1),
            {"callbacks": [lightgbm.early_stopping(3)]},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_booster_stops_early_without_seeing_held_out_labels(booster, fit_params):
    X, y = values(300)
    member = make_pipeline(StandardScaler(), booster)
    params = {f"boosted__{member.steps[-1][0]}__{key}": each for key, each in fit_params.items()}
    stack = StackRegressor([("boosted", member)], cv=3, n_jobs=1, random_state=0)
    weights = np.linspace(1, 2, 300)

    honest = stack.fit(X, y, weights, **params).oof_predictions_["boosted"]

    for fitted in stack.named_estimators_["boosted"]:
        is_xgboost = not isinstance(booster, lightgbm.LGBMRegressor)
        assert 0 < (fitted[-1].best_iteration if is_xgboost else fitted[-1].best_iteration_) < 400
    held_out = stack.folds_[0][1]
    y[held_out] *= -1
    changed = stack.fit(X, y, weights, **params).oof_predictions_["boosted"]
    assert_array_equal(changed[held_out], honest[held_out])


def test_early_stopping_in_time_order_watches_the_latest_rows():
    class Booster(Spy):
        def __init__(self, early_stopping_rounds=5):
            self.early_stopping_rounds = early_stopping_rounds

        def fit(self, X, y, eval_set=None):
            self.watched_ = eval_set[0][0][:, 0]
            return super().fit(X, y)

    stack = StackRegressor([("booster", Booster())], cv=TimeSeriesSplit(3)).fit(*numbered(100))

    (refitted,) = stack.named_estimators_["booster"]
    assert_array_equal(refitted.X_[:, 0], range(90))
    assert_array_equal(refitted.watched_, range(90, 100))


def test_weights_reach_a_pipeline_while_metadata_routing_is_on():
    X, y = values()
    with config_context(enable_metadata_routing=True):
        with pytest.raises(Exception, match="set_fit_request"):  # as scikit-learn's stacks do
            StackRegressor([("piped", make_pipeline(Spy()))]).fit(X, y, np.full(120, 2))
        piped = make_pipeline(Spy().set_fit_request(sample_weight=True))
        stack = StackRegressor([("piped", piped)]).fit(X, y, np.full(120, 2))
    assert set(stack.named_estimators_["piped"][0][-1].weights_) == {2}


def test_members_can_be_set_and_dropped_by_name():
    stack = StackRegressor([("ridge", Ridge()), ("tree", TREE)]).set_params(
        tree="drop", ridge__alpha=7
    )
    assert list(stack.fit(*values()).oof_predictions_) == ["ridge"]
    assert stack.named_estimators_["ridge"][0].alpha == 7


@pytest.mark.parametrize(
    ("estimators", "error", "message"),
    [
        ([Ridge()], ValueError, r"list of \(name, estimator\) pairs"),
        ([("a", Ridge()), ("a", Ridge())], ValueError, "Two members are named 'a'"),
        ([("a", Ridge)], TypeError, r"Pass an instance: Ridge\(\)"),
        ([("a", SVC())], ValueError, "'a' is a classifier"),
        ([("cv", Ridge())], ValueError, "'cv' cannot name a member"),
        ([("a", Ridge(alpha=-1))], ValueError, "Member 'a' failed on fold 1: .*alpha"),
    ],
)
def test_mistakes_in_the_members_are_named(estimators, error, message):
    with pytest.raises(error, match=message):
        StackRegressor(estimators).fit(*values())


def test_a_member_that_predicts_nan_is_named():
    X, y = values()
    X[7, 0] = np.nan
    with pytest.raises(ValueError, match=r"Member 'column' failed on fold \d: .*NaN"):
        StackRegressor([("column", Column())]).fit(X, y)


def test_compare_for_regression_averages_in_place_of_the_vote():
    X, y = values(200)
    table = compare(MEMBERS, X[:150], y[:150], X[150:], y[150:], random_state=0)

    mean = np.mean([member.fit(X[:150], y[:150]).predict(X[150:]) for _, member in MEMBERS], axis=0)
    assert table.index.tolist() == ["ridge", "tree", "average", "blend", "stack"]
    assert table.loc["average", "rmse"] == pytest.approx(np.sqrt(np.mean((mean - y[150:]) ** 2)))
