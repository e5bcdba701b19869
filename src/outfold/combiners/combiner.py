"""The interface of the built-in combiners."""

from collections.abc import Mapping

from sklearn.base import BaseEstimator

from outfold.combiners.pool import Pool
from outfold.oof import OutOfFold


class Combiner(BaseEstimator):
    """Settings for `final_estimator`. They work with `clone` and in parameter grids."""

    def check(self, methods: Mapping[str, str], is_regression: bool) -> None:
        """Refuse members or settings that cannot work, before anything is fitted."""
        for name, method in methods.items():
            if method == "decision_function":
                raise ValueError(
                    f"{type(self).__name__} needs probabilities, but {name!r} gives decision "
                    "values. Wrap it in CalibratedClassifierCV, or use Vote() or an estimator "
                    "as final_estimator."
                )

    def learn(self, table: OutOfFold) -> Pool:
        """Find weights from a table that holds only usable rows."""
        raise NotImplementedError
