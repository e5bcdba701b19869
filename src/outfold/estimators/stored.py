"""What a model file holds. These types' names and fields are the file format."""

from dataclasses import dataclass
from typing import Any

from outfold.arrays import Array
from outfold.assessment.conformal import Conformal
from outfold.assessment.diversity import Decomposition, Diversity, Variance
from outfold.assessment.estimate import Estimate
from outfold.assessment.explanation import Dependence, Explanation
from outfold.assessment.verdict import Gain, Verdict
from outfold.columns.copies import Fingerprints
from outfold.columns.dense import DenseInputs
from outfold.columns.formats import Format, Reading
from outfold.columns.generated import TreeInputs
from outfold.columns.levels import Levels
from outfold.columns.linear_inputs import LinearInputs
from outfold.columns.originals import CheckRows, Originals
from outfold.columns.schema import Schema
from outfold.columns.table import Profile
from outfold.columns.target_encoding import TargetEncoding
from outfold.columns.text import SparseSummary, Terms
from outfold.combiners.meta_learner import MetaModel
from outfold.combiners.pool import Combiner, Pool
from outfold.estimators.base import Board
from outfold.files.archive import ArchiveFormat
from outfold.learners.boosting import BoostingModel
from outfold.learners.catboost_trees import CatBoostModel
from outfold.learners.classic import ClassicModel
from outfold.learners.custom import CustomModel
from outfold.learners.estimator import EstimatorModel
from outfold.learners.forest import ForestModel
from outfold.learners.kernel import Cell, Cut, KernelModel
from outfold.learners.link import Link
from outfold.learners.network import NetworkModel
from outfold.learners.penalty_path import LinearModel
from outfold.learners.prototypes import PrototypeModel
from outfold.learners.quadratic import QuadraticModel
from outfold.learners.residual import ResidualModel
from outfold.learners.ridge import RidgeModel
from outfold.learners.xgboost_trees import XGBoostModel
from outfold.metrics.contract import Objective
from outfold.oof import Bag
from outfold.report.contents import Contents, Timeline
from outfold.search.depth import Correction

MODEL_FILE = ArchiveFormat("outfold", 2, "an outfold model")


@dataclass
class Findings:
    """What a model can still tell without its out-of-fold table."""

    estimate: Estimate
    verdict: Verdict
    board: Board
    conformal: Conformal
    contents: Contents
    held_data: list[str]


@dataclass
class FoundMembers:
    """Of an automatic stack."""

    schema: Schema
    bags: dict[str, Bag]
    correction: Correction | None
    carried: dict[str, Any]
    fingerprints: Fingerprints
    warnings: list[str]
    recipe: dict[str, Any] | None
    constant: Array
    latency_ms: float
    frontier: Board


@dataclass
class GivenMembers:
    """Of a hand-built stack or blend."""

    layers: list[dict[str, Bag]]
    combiner: Combiner | None
    originals: Originals | None
    feature_names: list[str] | None
    is_whole: bool  # no member of the last layer was left out


@dataclass
class Stored:
    kind: str
    settings: dict[str, Any]
    classes: Array | None
    members: FoundMembers | GivenMembers
    combination: Pool | MetaModel
    tilt: Array | None
    reading: Reading | None
    findings: Findings
    check_rows: CheckRows | None
    answers: dict[str, Array]


STORED_TYPES = (
    *(Stored, FoundMembers, GivenMembers, Findings, Bag, Pool, MetaModel, Correction),
    *(Schema, Levels, Terms, SparseSummary, Profile, DenseInputs, TreeInputs, TargetEncoding),
    *(Link, LinearModel, ForestModel, BoostingModel, KernelModel, Cut, Cell, NetworkModel),
    *(QuadraticModel, XGBoostModel, CatBoostModel, ClassicModel, CustomModel, EstimatorModel),
    *(Fingerprints, Conformal, Verdict, Gain, Contents, Timeline, Explanation, Dependence),
    *(Diversity, Variance, Decomposition, Reading, Format, Estimate, Objective),
    *(Originals, CheckRows, LinearInputs, RidgeModel, ResidualModel, PrototypeModel),
)
