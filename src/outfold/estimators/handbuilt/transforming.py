"""A stack as a transformer: its meta features, member by member and then target by target."""

from collections.abc import Mapping
from typing import Any, cast

from outfold import sparse
from outfold.arrays import Array
from outfold.columns.containers import indexable
from outfold.combiners.features import meta_feature_names, meta_features
from outfold.combiners.pool import Pool
from outfold.ensemble.candidates import Candidates
from outfold.ensemble.predictor import Predictor
from outfold.ensemble.user_members import UserMembers
from outfold.sharing import sharing


class MetaFeatures:
    def __init__(self, predictors: Mapping[str, Predictor]) -> None:
        self._members = {name: cast(UserMembers, each.members) for name, each in predictors.items()}
        if not all(each.is_whole for each in self._members.values()):
            raise ValueError(
                "transform needs every member, and a model file holds those with weight."
            )
        # The last layer, or those of it that a latency limit left to a meta-learner.
        self._makers = {
            name: list(each.members.bags)
            if isinstance(each.combination, Pool)
            else each.combination.members
            for name, each in predictors.items()
        }
        self._first = next(iter(self._members.values()))
        self._names = {
            (member, target): meta_feature_names(
                [f"{member}_{target}" if len(predictors) > 1 else member],
                self._members[target].classes,
            )
            for member in dict.fromkeys(name for names in self._makers.values() for name in names)
            for target, names in self._makers.items()
            if member in names
        }

    def of_new_rows(self, X: Any) -> Any:
        encoded = self._first.encode(X)
        with sharing():
            found = {
                name: each.outputs(encoded, self._makers[name])[0]
                for name, each in self._members.items()
            }
        return self._joined(found, encoded, X)

    def out_of_fold(self, candidates: Mapping[str, Candidates], X: Any) -> Any:
        found = {
            target: {
                name: each.in_input_order(each.table.predictions[name])
                for name in self._makers[target]
            }
            for target, each in candidates.items()
        }
        return self._joined(found, indexable(X), X)

    def _joined(self, found: Mapping[str, Mapping[str, Array]], encoded: Any, given: Any) -> Any:
        columns: dict[str, Array] = {}
        for (member, target), names in self._names.items():
            columns.update(zip(names, found[target][member].T[-len(names) :, :, None], strict=True))
        features = meta_features(columns, None, encoded if self._first.passthrough else None)
        return features.asformat(given.format) if sparse.issparse(features) else features

    def names(self, input_features: Any) -> list[str]:
        names, first = [name for each in self._names.values() for name in each], self._first
        if input_features is None:
            unnamed = [f"x{position}" for position in range(first.n_features or 0)]
            input_features = (first.originals and first.originals.names) or unnamed
        return names + list(map(str, input_features)) * first.passthrough
