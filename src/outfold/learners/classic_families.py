"""scikit-learn's families, each with its settings and a rough cost."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from outfold.arrays import Array
from outfold.files.plain import StoredType
from outfold.learners.boosting import BOOSTING_SPACE, LEAF_SPACE
from outfold.learners.builtin import Job
from outfold.learners.classic import Classic, ClassicModel, usual_gamma
from outfold.learners.family import IN_ESTIMATORS, TARGET_POWERS, Family
from outfold.learners.forest import FOREST_SPACE


@dataclass(frozen=True, kw_only=True)
class ClassicLinear(Classic):
    penalty: float = 1.0

    def estimator(self, job: Job, matrix: Array) -> Any:
        from sklearn.linear_model import LogisticRegression, Ridge

        if job.target.is_regression:
            return Ridge(self.penalty)
        model = LogisticRegression(max_iter=200, tol=1e-3)
        if "alpha" in model.get_params():  # from scikit-learn 1.10
            return model.set_params(alpha=self.penalty)
        return model.set_params(C=1 / self.penalty)

    def fit_seconds(self, rows: int, inputs: float, outputs: int) -> float:
        return rows * (inputs + 20) * (1 + outputs / 3) * 4e-8


@dataclass(frozen=True, kw_only=True)
class Svm(Classic):
    cost: float = 3.0
    gamma: float = 1.0  # times the usual
    margin: float = 0.1

    def estimator(self, job: Job, matrix: Array) -> Any:
        from sklearn.svm import SVC, SVR

        settings = {"C": self.cost, "gamma": self.gamma * usual_gamma(matrix), "tol": 5e-3}
        if job.target.is_regression:
            return SVR(epsilon=self.margin, max_iter=30 * len(matrix), **settings)
        return SVC(max_iter=30 * len(matrix), **settings)

    def fit_seconds(self, rows: int, inputs: float, outputs: int) -> float:
        return rows**2 * (inputs + 40) * 4e-10 * (1 + self.cost) ** 0.25


@dataclass(frozen=True, kw_only=True)
class Neighbours(Classic):
    count: int = 15
    weighting: str = "distance"  # or "uniform"
    takes_weights: ClassVar[bool] = False

    def estimator(self, job: Job, matrix: Array) -> Any:
        from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

        kind = KNeighborsRegressor if job.target.is_regression else KNeighborsClassifier
        return kind(min(self.count, len(matrix)), weights=self.weighting, algorithm="brute")

    def fit_seconds(self, rows: int, inputs: float, outputs: int) -> float:
        return rows**2 * (inputs + 40) * 1.5e-11


@dataclass(frozen=True, kw_only=True)
class NaiveBayes(Classic):
    smoothing: float = 0.01

    def estimator(self, job: Job, matrix: Array) -> Any:
        from sklearn.naive_bayes import GaussianNB

        return GaussianNB(var_smoothing=self.smoothing)

    def fit_seconds(self, rows: int, inputs: float, outputs: int) -> float:
        return rows * inputs * (3 + outputs) * 5e-9


@dataclass(frozen=True, kw_only=True)
class Discriminant(Classic):
    shrinkage: float = 0.05
    is_quadratic: bool = False
    takes_weights: ClassVar[bool] = False

    def estimator(self, job: Job, matrix: Array) -> Any:
        from sklearn import discriminant_analysis as analysis

        counts = np.bincount(job.target.values)
        # A class's own covariance needs a few rows.
        if self.is_quadratic and counts[counts > 0].min() > 2:
            settings = {"solver": "eigen", "shrinkage": self.shrinkage, "tol": 1e-14}
            return analysis.QuadraticDiscriminantAnalysis(**settings)
        return analysis.LinearDiscriminantAnalysis(solver="lsqr", shrinkage=self.shrinkage)

    def fit_seconds(self, rows: int, inputs: float, outputs: int) -> float:
        return rows * inputs * (3e-8 + inputs * 1e-10) + outputs * inputs**3 * 1e-9


@dataclass(frozen=True, kw_only=True)
class Tree(Classic):
    depth: int = 8
    fewest_in_leaf: int = 10

    def estimator(self, job: Job, matrix: Array) -> Any:
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        kind = DecisionTreeRegressor if job.target.is_regression else DecisionTreeClassifier
        leaf = min(self.fewest_in_leaf, 1 + len(matrix) // 10)
        return kind(max_depth=self.depth, min_samples_leaf=leaf, random_state=job.seed)

    def fit_seconds(self, rows: int, inputs: float, outputs: int) -> float:
        return rows * inputs * self.depth * 4e-8


@dataclass(frozen=True, kw_only=True)
class ClassicForest(Classic):
    n_trees: int = 100
    column_share: float = 0.4
    fewest_in_leaf: int = 1
    best_splits: bool = False

    def estimator(self, job: Job, matrix: Array) -> Any:
        from sklearn import ensemble

        kinds = (ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor)
        if self.best_splits:
            kinds = (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor)
        return kinds[job.target.is_regression](
            self.n_trees,
            max_features=self.column_share,
            min_samples_leaf=self.fewest_in_leaf,
            random_state=job.seed,
        )

    def fit_seconds(self, rows: int, inputs: float, outputs: int) -> float:
        per_cell = 3e-8 if self.best_splits else 6e-9
        per_row = math.log2(rows + 1) * (inputs * self.column_share * per_cell + 9e-8)
        return self.n_trees * (8e-4 + rows * per_row)


@dataclass(frozen=True, kw_only=True)
class ClassicBoosting(Classic):
    rate: float = 0.06
    rounds: int = 200
    leaves: int = 31
    fewest_in_leaf: int = 20
    column_share: float = 0.4
    l2: float = 1.0

    def estimator(self, job: Job, matrix: Array) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        is_regression = job.target.is_regression
        kind = HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier
        return kind(
            learning_rate=self.rate,
            max_iter=self.rounds,
            max_leaf_nodes=self.leaves,
            min_samples_leaf=min(self.fewest_in_leaf, 1 + len(matrix) // 20),
            max_features=self.column_share,
            l2_regularization=self.l2,
            early_stopping=False,  # its own validation split would ignore groups and time
            random_state=job.seed,
        )

    def fit_seconds(self, rows: int, inputs: float, outputs: int) -> float:
        leaves = min(self.leaves, 2 + rows / self.fewest_in_leaf / 1.5)
        per_tree = leaves * (4e-5 + inputs * 1e-6) + rows * (inputs * 2e-9 + 5e-8)
        return self.rounds * outputs * per_tree


_STORED = (
    StoredType(
        "ClassicModel",
        ClassicModel,
        "numbers scaler levels steps estimator log_prior link sharpness prior_pull",
    ),
)
_PREPROCESSING = {
    "imputation": ["median", "mean"],
    "encoding": ["one_hot", "target"],
    "scaling": ["standard", "robust", "quantile"],
    "features": ["all", "selected", "pca", "kernel", "polynomial"],
    "feature_share": (0.1, 1.0),
    **TARGET_POWERS,
}
# On kernel features, trees are slow and gain nothing.
_FOR_TREES = _PREPROCESSING | {"features": ["all", "selected", "pca", "polynomial"]}
_SVM = {"cost": (0.1, 300.0, "log"), "gamma": (0.03, 10.0, "log"), "margin": (0.02, 0.4, "log")}
_NEIGHBOURS = {"count": (2, 100, "log"), "weighting": ["distance", "uniform"]}
_DISCRIMINANT = {"shrinkage": (1e-3, 0.9, "log"), "is_quadratic": [False, True]}
_CLASSIC_BOOSTING = {
    "rate": (0.02, 0.2, "log"),
    "rounds": (60, 600, "log"),
    **{key: BOOSTING_SPACE[key] for key in ("leaves", "column_share", "l2")},
    **LEAF_SPACE,
}
_family = partial(Family, keeps_of_rows=IN_ESTIMATORS, stored_types=_STORED)
FAMILIES = (
    _family(
        "svm",
        Svm(),
        _SVM | _PREPROCESSING | {"features": ["all", "selected", "pca"]},
        description="A support vector machine",
        promise=0.6,
    ),
    _family(
        "knn",
        Neighbours(),
        _NEIGHBOURS | _PREPROCESSING,
        description="The outcomes of the nearest rows",
        promise=0.15,
    ),
    _family(
        "naive_bayes",
        NaiveBayes(),
        {"smoothing": (1e-6, 1.0, "log")} | _PREPROCESSING,
        description="Naive Bayes, which weighs each column on its own",
        promise=0.03,
        is_for_classes=True,
    ),
    _family(
        "discriminant",
        Discriminant(),
        _DISCRIMINANT | _PREPROCESSING,
        description="A normal distribution for each class (discriminant analysis)",
        promise=0.15,
        is_for_classes=True,
    ),
    _family(
        "decision_tree",
        Tree(),
        {"depth": (2, 20)} | LEAF_SPACE | _FOR_TREES,
        description="One decision tree",
        promise=0.03,
    ),
    _family(
        "sklearn_linear",
        ClassicLinear(),
        {"penalty": (1e-3, 1e3, "log")} | _PREPROCESSING,
        description="A weighted sum of the columns (scikit-learn)",
        promise=0.3,
    ),
    _family(
        "sklearn_forest",
        ClassicForest(),
        FOREST_SPACE | {"best_splits": [False, True]} | _FOR_TREES,
        description="The mean of many decision trees (scikit-learn)",
        promise=0.4,
    ),
    _family(
        "sklearn_boosting",
        ClassicBoosting(),
        _CLASSIC_BOOSTING | _FOR_TREES,
        description="Small decision trees, each of which corrects those before it (scikit-learn)",
        promise=1,
    ),
)
