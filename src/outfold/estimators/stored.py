"""What a model file holds. These types' names and fields are the file format."""

from dataclasses import dataclass
from typing import Any

from outfold.arrays import Array
from outfold.assessment.estimate import Estimate
from outfold.columns.dense import DenseInputs
from outfold.columns.generated import TreeInputs
from outfold.columns.kinds import Levels
from outfold.columns.schema import Schema
from outfold.columns.table import Profile
from outfold.columns.target_encoding import TargetEncoding
from outfold.columns.text import SparseSummary, Terms
from outfold.combiners.pool import Pool
from outfold.estimators.base import Standing
from outfold.learners.boosting import BoostingModel
from outfold.learners.builtin import Link
from outfold.learners.forest import ForestModel
from outfold.learners.kernel import Cell, Cut, KernelModel
from outfold.learners.linear import LinearModel
from outfold.learners.network import NetworkModel
from outfold.oof import Bag
from outfold.search.depth import Correction


@dataclass
class StoredStack:
    settings: dict[str, Any]
    classes: Array | None
    schema: Schema
    are_columns_named: bool
    bags: dict[str, Bag]
    pool: Pool
    correction: Correction | None
    standings: list[Standing]
    estimate: Estimate


STORED_TYPES = (
    *(StoredStack, Bag, Pool, Correction, Standing, Estimate),
    *(Schema, Levels, Terms, SparseSummary, Profile, DenseInputs, TreeInputs, TargetEncoding),
    *(Link, LinearModel, ForestModel, BoostingModel, KernelModel, Cut, Cell, NetworkModel),
)
