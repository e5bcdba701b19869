"""Other libraries' estimators as bytes, by skops. Importing it is slow, so that waits for use."""

from collections.abc import Iterable
from typing import Any

# What scikit-learn's families need beyond the types that skops itself trusts.
ALLOWED = frozenset(
    {
        "numpy.dtype",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.feature_selection._univariate_selection.f_classif",
        "sklearn.feature_selection._univariate_selection.f_regression",
        "sklearn.tree._tree.Tree",
    }
)


class UntrustedError(ValueError):
    pass


def to_bytes(estimator: Any) -> bytes:
    import skops.io

    return bytes(skops.io.dumps(estimator))


def from_bytes(content: bytes, trusted: Iterable[str]) -> Any:
    import skops.io

    needed = skops.io.get_untrusted_types(data=content)
    if unknown := sorted(set(needed) - ALLOWED - set(trusted)):
        raise UntrustedError(
            f"The model holds types that are not on the allow-list: {', '.join(unknown)}. If you "
            f"trust its maker, load it with trusted={unknown!r}, or --trust for each."
        )
    return skops.io.loads(content, trusted=needed)
