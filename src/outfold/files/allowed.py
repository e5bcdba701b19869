"""The types that a model file's estimators may hold, beyond those that skops itself trusts."""

_BY_MODULE = {
    "numpy": "dtype",
    "outfold.combiners.fixed": "Average Vote",
    "outfold.combiners.greedy": "GreedySelection",
    "outfold.combiners.meta_learner": "_number_columns _word_columns",
    "outfold.combiners.nonnegative": "NonNegative",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.feature_selection._univariate_selection": "f_classif f_regression",
    "sklearn.tree._tree": "Tree",
}

ALLOWED = frozenset(
    f"{module}.{name}" for module, names in _BY_MODULE.items() for name in names.split()
)
