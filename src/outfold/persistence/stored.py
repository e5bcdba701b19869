"""What a model file holds. `STORED_TYPES` is the file format."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from outfold.arrays import Array
from outfold.assessment.conformal import Conformal
from outfold.assessment.diversity import Decomposition, Diversity, Variance
from outfold.assessment.estimate import Estimate
from outfold.assessment.explanation import Dependence, Explanation
from outfold.assessment.operating_point import Interval, OperatingPoint
from outfold.assessment.reference import Histograms, Reference
from outfold.assessment.spread import Spread
from outfold.assessment.verdict import Gain, Verdict
from outfold.columns.copies import Fingerprints
from outfold.columns.dense import DenseInputs
from outfold.columns.formats import Format, Reading
from outfold.columns.generated import TreeInputs
from outfold.columns.levels import Levels
from outfold.columns.linear_inputs import LinearInputs
from outfold.columns.originals import CheckRows, Originals
from outfold.columns.schema import Schema
from outfold.columns.sentences import Sentences
from outfold.columns.sparse_summary import SparseSummary
from outfold.columns.table import Profile
from outfold.columns.target_encoding import TargetEncoding
from outfold.columns.text import Terms
from outfold.columns.views import View
from outfold.combiners.meta_learner import MetaModel
from outfold.combiners.pool import Pool
from outfold.combiners.rules import Rule
from outfold.ensemble.candidates import Board
from outfold.files.archive import ArchiveFormat
from outfold.files.plain import StoredType
from outfold.learners.custom import CustomModel
from outfold.learners.estimator import EstimatorModel
from outfold.learners.link import Link
from outfold.learners.mean import MeanModel
from outfold.learners.multilabel import LabelModel
from outfold.learners.registry import FAMILIES
from outfold.metrics.contract import Objective
from outfold.oof import Bag
from outfold.report.contents import Contents, Timeline
from outfold.search.correction import Correction

if TYPE_CHECKING:
    from outfold.combiners.combiner import Combiner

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
    reference: Reference | None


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
    warnings: list[str]
    latency_ms: float
    frontier: Board


@dataclass
class Stored:
    kind: str
    settings: dict[str, Any]
    classes: Array | None
    members: FoundMembers | GivenMembers
    combination: Pool | MetaModel
    class_factors: Array | None
    rule: Rule | None
    reading: Reading | None
    findings: Findings
    check_rows: CheckRows | None
    answers: dict[str, Array]


# Each family adds the types of its own models.
STORED_TYPES = (
    StoredType(
        "Stored",
        Stored,
        "kind settings classes members combination tilt=class_factors rule reading findings "
        "check_rows answers",
    ),
    StoredType(
        "FoundMembers",
        FoundMembers,
        "schema bags correction carried fingerprints warnings recipe constant latency_ms frontier",
    ),
    StoredType(
        "GivenMembers",
        GivenMembers,
        "layers combiner originals feature_names is_whole warnings latency_ms frontier",
    ),
    StoredType(
        "Findings", Findings, "estimate verdict board conformal contents held_data reference"
    ),
    StoredType("Reference", Reference, "columns typical predictions originals"),
    StoredType("Histograms", Histograms, "edges counts"),
    StoredType("Rule", Rule, "threshold costs precision recall positive"),
    StoredType(
        "OperatingPoint", OperatingPoint, "reason positive threshold precision recall flagged cost"
    ),
    StoredType("Interval", Interval, "value low high"),
    StoredType("Bag", Bag, "models shares"),
    StoredType("Pool", Pool, "weights_ scale intercept_ floor_ is_never_negative"),
    StoredType("MetaModel", MetaModel, "model members classes"),
    StoredType("Correction", Correction, "is_second_layer trees"),
    StoredType(
        "Schema",
        Schema,
        "names numbers offsets factors dates categories texts is_sparse summary profile "
        "reasons are_named raw_columns is_precise reading views",
    ),
    StoredType("Levels", Levels, "names n_repeated common_shares single_share"),
    StoredType("Terms", Terms, "words idf length buckets of_letters"),
    StoredType("Sentences", Sentences, "source digest most_tokens width n_threads"),
    StoredType("View", View, "column encoder"),
    StoredType("SparseSummary", SparseSummary, "columns scales directions"),
    StoredType(
        "Profile",
        Profile,
        "quantiles scales missing_share distinct_share n_levels n_repeated_levels sparse_edges "
        "n_for_trees",
    ),
    StoredType(
        "DenseInputs",
        DenseInputs,
        "numbers flagged one_hot_widths encodings encoding_scales ramp_columns ramp_starts "
        "ramp_slopes bounds",
    ),
    StoredType("TreeInputs", TreeInputs, "native numbers arithmetic encodings uses_sparse"),
    StoredType("TargetEncoding", TargetEncoding, "columns keys values fineness"),
    StoredType(
        "Link", Link, "is_regression centre spread power unit lowest highest objective shift"
    ),
    StoredType("CustomModel", CustomModel, "inputs model"),
    StoredType(
        "EstimatorModel", EstimatorModel, "estimator method width seen labels kernel_columns"
    ),
    StoredType("LabelModel", LabelModel, "estimator method position"),
    StoredType("MeanModel", MeanModel, "models"),
    StoredType("Fingerprints", Fingerprints, "keys share n_slots"),
    StoredType("Conformal", Conformal, "quantiles n_rows knots sizes lowest highest spread"),
    StoredType("Spread", Spread, "size median below above"),
    StoredType("Verdict", Verdict, "best_single over_best_single over_baseline"),
    StoredType("Gain", Gain, "rival metric rivals_score value low high"),
    StoredType(
        "Contents",
        Contents,
        "kind target n_rows n_scored classes layers weights combiner columns curves timeline "
        "diversity explanation decision is_scored_on_labels split constraints members",
    ),
    StoredType("Timeline", Timeline, "metric singles stacks"),
    StoredType(
        "Explanation", Explanation, "metric n_rows n_unmeasured columns importances dependences"
    ),
    StoredType("Dependence", Dependence, "column values outputs means"),
    StoredType(
        "Diversity",
        Diversity,
        "members variance decomposition near_duplicates pairs losses_without",
    ),
    StoredType("Variance", Variance, "sigma_squared rho n_members predicted observed"),
    StoredType(
        "Decomposition",
        Decomposition,
        "loss mean_member_loss diversity combiner_effect ensemble_loss",
    ),
    StoredType(
        "Reading", Reading, "formats names target has_header separator missing keep_case encoding"
    ),
    StoredType(
        "Format",
        Format,
        "kind decimal unit sizes day_first is_dotted minutes_first had_unreadable plain_only",
    ),
    StoredType(
        "Estimate",
        Estimate,
        "metric value low high baseline beats_baseline greater_is_better scope",
    ),
    StoredType("Objective", Objective, "kind parameter"),
    StoredType("Originals", Originals, "container width names dtypes kinds levels"),
    StoredType("CheckRows", CheckRows, "originals cells"),
    StoredType(
        "LinearInputs",
        LinearInputs,
        "numbers lowest highest logged shifts centres scales flagged waves frequencies phases "
        "categories n_levels",
    ),
    *dict.fromkeys(each for family in FAMILIES.values() for each in family.stored_types),
)
