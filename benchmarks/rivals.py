"""The simple models that outfold must never be much worse than."""

import warnings
from collections.abc import Iterator

import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import linear_model as linear
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.protocol import Split

MOST_DENSE_CELLS = 12_000_000
MANY_CLASSES = 100  # with more, LightGBM and logistic regression take minutes, and are left out


class Inputs:
    """The training rows followed by the test rows. Every encoder is fitted on the former."""

    def __init__(self, split: Split) -> None:
        X, self.n = pd.concat([split.X_train, split.X_test], ignore_index=True), len(split.y_train)
        self.numbers = X.select_dtypes(["number", "bool"]).astype(float)
        dates = X.select_dtypes(["datetime", "datetimetz"])
        words = X.drop(columns=[*self.numbers, *dates]).astype(object).fillna("").astype(str)
        prose = [name for name in words if _is_prose(words[name][: self.n])]
        self.words, self.calendar = words.drop(columns=prose), pd.DataFrame(index=X.index)
        for name, column in dates.items():
            self.numbers[name] = (column - column.min()) / pd.Timedelta(days=1)
            for part in ("month", "dayofweek", "hour"):
                self.calendar[f"{name} {part}"] = getattr(column.dt, part)
        self.has_prose = bool(prose)
        self.blocks = [self._fitted(TfidfVectorizer(min_df=2), words[name]) for name in prose]
        if (levels := self.words.join(self.calendar)).shape[1]:
            self.blocks.append(self._fitted(OneHotEncoder(handle_unknown="ignore"), levels))

    def _fitted(self, encoder, values):
        return encoder.fit(values[: self.n]).transform(values)

    def matrix(self, logged: bool = False):
        """Standardised numbers, one-hot levels and calendar parts, and TF-IDF of prose."""
        numbers, blocks = self.numbers, list(self.blocks)
        if logged:
            positive = numbers.loc[:, numbers.min() > 0]
            numbers = numbers.drop(columns=list(positive)).join(np.log(positive))
        if numbers.shape[1]:
            steps = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
            blocks.append(self._fitted(steps, numbers.to_numpy()))
        matrix = sparse.hstack(list(map(sparse.csr_matrix, blocks)), format="csr")
        return matrix.toarray() if np.prod(matrix.shape) < MOST_DENSE_CELLS else matrix

    def frame(self) -> pd.DataFrame:
        frame = self.numbers.join(self.calendar).join(self.words.astype("category"))
        return frame.set_axis(range(frame.shape[1]), axis=1)


def _is_prose(column: pd.Series) -> bool:
    return column.nunique() > 0.3 * len(column) and column.str.count(" ").mean() >= 2


def _predictions(split: Split) -> Iterator[tuple[str, np.ndarray]]:
    inputs, y, is_regression = Inputs(split), split.y_train, split.task == "regression"
    raw, n = inputs.matrix(), inputs.n
    logged = inputs.matrix(logged=True) if (inputs.numbers.min() > 0).any() else None

    def predict(model, X, target=y, **settings):
        model.fit(X[:n], target, **settings)
        return model.predict(X[n:]) if is_regression else model.predict_proba(X[n:])

    if is_regression:
        yield "least squares", predict(linear.LinearRegression(), raw)
        yield "ridge", predict(linear.Ridge(), raw)
        yield "lasso", predict(linear.LassoCV(alphas=20, cv=3, max_iter=300, tol=1e-3), raw)
        yield "neighbours", predict(KNeighborsRegressor(), raw)
        if logged is not None:
            yield "on logs", predict(linear.LinearRegression(), logged)
        if y.min() > 0:
            X = raw if logged is None else logged
            yield "log-log", np.exp(predict(linear.LinearRegression(), X, np.log(y)))
    else:
        yield "neighbours", predict(KNeighborsClassifier(min(25, n // 5)), raw)
        if not sparse.issparse(raw):
            yield "discriminant", predict(LinearDiscriminantAnalysis(), raw)
        if y.max() >= MANY_CLASSES:
            return
        yield "logistic", predict(linear.LogisticRegression(max_iter=200), raw)
        if logged is not None:
            yield "on logs", predict(linear.LogisticRegression(max_iter=200), logged)
        if y.max() == 1:
            settings = {"l1_ratios": [1], "solver": "liblinear", "scoring": "neg_log_loss"}
            strengths = np.geomspace(0.01, 3, 6)
            yield "lasso", predict(linear.LogisticRegressionCV(Cs=strengths, cv=3, **settings), raw)
    booster = lightgbm.LGBMRegressor if is_regression else lightgbm.LGBMClassifier
    if inputs.has_prose:
        yield "LightGBM on TF-IDF", predict(booster(n_jobs=1, verbose=-1), raw)
    yield "LightGBM", predict(booster(n_jobs=1, verbose=-1), inputs.frame())


def rivals_losses(split: Split) -> dict[str, float]:
    with warnings.catch_warnings(action="ignore"):
        return {name: split.loss(predictions) for name, predictions in _predictions(split)}
