"""Members' outputs as the features of a meta-learner or of the next layer."""

from collections.abc import Iterable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from outfold import sparse
from outfold.arrays import Array


def meta_feature_names(members: Iterable[str], classes: Array | None) -> list[str]:
    if classes is None or len(classes) == 2:
        return list(members)
    return [f"{member}_{label}" for member in members for label in classes]


def meta_features(outputs: Mapping[str, Array], classes: Array | None, X: Any = None) -> Any:
    """The outputs side by side, then the columns of `X` if given, in the container of `X`."""
    # With two classes, the first column says nothing that the second does not.
    block = np.hstack([each[:, 1:] if each.shape[1] == 2 else each for each in outputs.values()])
    if X is None:
        return block
    if sparse.issparse(X):
        return sparse.hstack([type(X.tocsr())(block), X], format="csr")
    if not nw.dependencies.is_into_dataframe(X):
        X = np.asarray(X)
        return np.hstack([block, X if X.dtype.kind in "biuf" else X.astype(object)])
    frame = nw.from_native(X, eager_only=True)
    frame = frame.rename({column: str(column) for column in frame.columns})
    names = meta_feature_names(outputs, classes)
    if clashes := sorted(set(names) & set(frame.columns)):
        raise ValueError(f"With passthrough, {clashes} name both columns and members. Rename one.")
    added = [
        nw.new_series(name, column, backend=frame.implementation)
        for name, column in zip(names, block.T, strict=True)
    ]
    return frame.with_columns(added).select(*names, *frame.columns).to_native()
