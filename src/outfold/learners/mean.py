"""One member's models of different samples of a large table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from outfold.arrays import Array
from outfold.columns.in_graph import GraphTable
from outfold.columns.table import Table
from outfold.graph import NotExportable, Value, total


@dataclass
class MeanModel:
    """Unlike a bag's, these were scored together and each has seen other rows, so none is spare."""

    models: list[Any]

    def predict(self, features: Table) -> Array:
        return np.asarray(
            sum(each.predict(features).astype(float) for each in self.models) / len(self.models)
        )

    @property
    def nanoseconds_per_row(self) -> float:
        """0 leaves it to be judged by its size."""
        return sum(getattr(each, "nanoseconds_per_row", 0) for each in self.models)

    def in_graph(self, table: GraphTable) -> Value:
        if not hasattr(self.models[0], "in_graph"):
            raise NotExportable("its kind of model has no graph")
        return total(each.in_graph(table) for each in self.models) / len(self.models)


def first_of(model: Any) -> Any:
    """A model that stands for its family."""
    return model.models[0] if isinstance(model, MeanModel) else model
