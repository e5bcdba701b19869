"""Gradient-boosted trees, by LightGBM."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from outfold.arrays import Array, sample_rows
from outfold.columns.generated import TreeInputs, find_arithmetic, find_crosses, find_grids
from outfold.columns.in_graph import GraphTable, tree_inputs
from outfold.columns.table import Table
from outfold.columns.target_encoding import TargetEncoder, fewest_rows
from outfold.deferred import lightgbm_booster, lightgbm_dataset
from outfold.files.plain import StoredType
from outfold.folds import Fold
from outfold.graph import Value
from outfold.learners import tree_text
from outfold.learners.builtin import BuiltIn, Job
from outfold.learners.contract import Allowance, Dataset, FoldFit, Model
from outfold.learners.costs import Experience, Shape, Sized
from outfold.learners.family import TARGET_POWERS, Family
from outfold.learners.linear import Linear
from outfold.learners.link import Link
from outfold.learners.residual import ResidualModel, fit_on_residuals
from outfold.learners.tree_batches import BatchTrees
from outfold.learners.tree_graph import lightgbm_scores
from outfold.target import Target

if TYPE_CHECKING:
    import lightgbm

ROUNDS_PER_CHECK = 5
_HIGHEST_RATE = 0.25  # past it, boosting does better on fewer rows
_MOST_TREES = 6000  # unless that leaves many classes too few rounds
BOUNDED_STEPS = {"max_delta_step": 5}  # on a log scale, a step to a rare, huge count overshoots
_MORE_ROUNDS_ON_ALL_ROWS = 1.15
_SCOUT_ROWS = 8000
_SCOUT_TREES = 30
_SCOUT = {"learning_rate": 0.25, "num_leaves": 12, "feature_fraction": 0.7, "extra_trees": False}
_MOST_RESIDUALS = 4
_FEWEST_COLUMNS = 4
_FEWEST_ROWS_FOR_BITS = 100
_OF_TWO_CLASSES = np.array([1.0, -1.0])
_QUIET = {"verbosity": -1, "metric": "None", "deterministic": True, "force_col_wise": True}


@dataclass
class BoostingModel:
    inputs: TreeInputs
    trees: str  # LightGBM's text format
    link: Link

    @cached_property
    def _booster(self) -> lightgbm.Booster:
        self.__dict__.pop("_checked", None)
        return lightgbm_booster(model_str=self.trees)

    @cached_property
    def _in_batches(self) -> BatchTrees:
        return BatchTrees(self.__dict__.pop("_checked", None) or tree_text.Trees(self.trees))

    def check(self) -> None:
        """A command predicts right after loading, and parsing is much of its time."""
        self.__dict__["_checked"] = tree_text.Trees(self.trees)

    def predict(self, features: Table) -> Array:
        return self.from_scores(self.scores(self.inputs.encode(features)))

    def scores(self, matrix: Any) -> Array:
        """The sum of the trees for these inputs, before the link."""
        # For a few rows LightGBM is quicker, unless it has yet to be imported.
        is_few = matrix.shape[0] < _FEWEST_ROWS_FOR_BITS and "lightgbm" in sys.modules
        if is_few or self.inputs.uses_sparse:
            scores = np.asarray(self._booster.predict(matrix, raw_score=True, num_threads=1))
            return scores.reshape(matrix.shape[0], -1)
        return self._in_batches.scores(matrix)

    def from_scores(self, scores: Array) -> Array:
        if scores.shape[1] == 1 and not self.link.is_regression:
            return np.exp(-np.logaddexp(0, scores * _OF_TWO_CLASSES))
        return self.link.apply(scores)

    def in_graph(self, table: GraphTable) -> Value:
        trees = tree_text.Trees(self.trees)
        scores = lightgbm_scores(trees, tree_inputs(self.inputs, table))
        is_binary = trees.n_outputs == 1 and not self.link.is_regression
        return self.link.apply_in_graph(scores * [0, 1] if is_binary else scores)


def as_predictions(output: Array, link: Link) -> Array:
    if link.is_regression:
        return link.rescale(output[:, None])
    return np.array([1 - output, output]).T if output.ndim == 1 else output


@dataclass(frozen=True, kw_only=True)
class Boosting(BuiltIn):
    """Categories of up to `most_native_levels` are split natively, the rest target-encoded."""

    rate: float = 0.08
    leaves: int = 31
    fewest_in_leaf: int = 10
    column_share: float = 0.5
    l2: float = 3.0
    random_splits: bool = False
    most_native_levels: int = 32
    most_numbers: int = 500
    arithmetic: int = 0  # the most generated features of each kind
    crosses: int = 0
    grids: int = 0
    most_rounds: int = 4000
    starts_linear: bool = False  # the trees fit what least squares leaves of a numeric target
    reads_words: bool = False  # of a text, beside its summary
    can_be_monotone: ClassVar[bool] = True
    # For other boosters: a further fixed cost of a round, and factors for its cost and the rounds.
    beside_lightgbm: ClassVar[tuple[float, float, float]] = 0, 1, 1

    def with_effort(self, factor: float) -> Self:
        return replace(self, rate=self.rate / factor**0.8)

    def for_refit(self, best: float) -> Self:
        return replace(self, stop_at=best * _MORE_ROUNDS_ON_ALL_ROWS)

    def minimises(self, data: Dataset) -> bool:
        # A quantile's leaves are set again after the tree is grown, which would break monotony.
        return data.monotone is None or data.objective.kind != "quantile"

    def fit(self, data: Dataset, fold: Fold, allowance: Allowance) -> FoldFit:
        is_additive = data.target.is_regression and data.objective.kind in ("default", "quantile")
        if self.starts_linear and is_additive:
            return fit_on_residuals(replace(self, starts_linear=False), data, fold, allowance)
        return super().fit(data, fold, allowance)

    def sized_for(self, shape: Shape, seconds: float, experience: Experience) -> Sized:
        setup_per_row, per_round, round_per_row = self.costs(shape)
        usual = (0.35 if shape.width == 1 else 0.1) * math.sqrt(min(shape.rows, 40_000)) + 3
        path = (experience.boosting_path or usual) * self.path_factor()
        fewest_rounds = min(150, path / _HIGHEST_RATE + 10)
        rows = shape.affordable_rows(seconds, setup_per_row + fewest_rounds * round_per_row)
        setup, per_round = 0.005 + rows * setup_per_row, per_round + rows * round_per_row
        most_rounds = min(self.most_rounds, max(_MOST_TREES // shape.outputs, 400))
        rounds = min(max((seconds - setup) / per_round, 10), most_rounds)
        rate = min(max(self.rate, path / rounds), _HIGHEST_RATE)
        sized = replace(self, rate=rate, most_rounds=most_rounds, most_rows=shape.row_limit(rows))
        needed = (1.1 * path + 1) / rate + 10
        completeness = (
            shape.share_used(rows, 500_000) * min(1, rounds * rate / path) ** 0.5
        ) ** 0.5
        return Sized(sized, setup + min(rounds, needed) * per_round, completeness)

    def costs(self, shape: Shape) -> tuple[float, float, float]:
        """Seconds to set up per row, for a round, and for a round per row."""
        numbers = min(shape.numbers, self.most_numbers)
        encoded = sum(n > max(self.most_native_levels, 2) for n in shape.levels)
        encoded += min(self.crosses, (shape.repeating_numbers + len(shape.levels)) ** 2) * 2 // 3
        encoded += self.grids * bool(numbers) // 2
        made = encoded * (1 + min(shape.outputs, 6)) + min(self.arithmetic, 2 * numbers**2)
        words = shape.words_per_row * (self.reads_words or not shape.has_text)
        columns = numbers + len(shape.levels) + made + words * 2
        bins = numbers * shape.bins_per_number + made * 128 + words * 300
        bins += 3 * sum(n for n in shape.levels if n <= self.most_native_levels)
        leaves = min(self.leaves, 2 + shape.rows / self.fewest_in_leaf / 2)
        used = columns * self.column_share
        per_tree = 3e-5 + leaves * (4e-6 + bins * self.column_share * 8e-9)
        per_row = math.log2(leaves) * (7e-9 + (used + min(used, 20)) * 5.5e-10)
        per_row += 3.5e-8 * (shape.width > 1)
        setup = columns * 7e-8 + encoded * 2e-7 + (3e-6 if self.crosses or self.arithmetic else 0)
        if self.starts_linear:
            setup += Linear(method="ridge").seconds_for(shape, shape.rows) / shape.rows
        overhead, factor, _ = self.beside_lightgbm
        return setup, overhead + shape.outputs * per_tree * factor, shape.outputs * per_row * factor

    def path_factor(self) -> float:
        """How much further than the default settings these must boost."""
        factor = self.beside_lightgbm[2] * (2 if self.random_splits else 1)
        return float((31 / self.leaves) ** 0.7 * factor)

    def train(self, job: Job) -> Model:
        link, checkpoints = job.link, job.checkpoints
        inputs, matrix = self._fit_inputs(job)
        settings = self._settings(len(job.target), matrix.shape[1], job)
        if job.monotone is not None:
            settings["monotone_constraints"] = inputs.directions(job.monotone, matrix.shape[1])
        rows = _dataset(matrix, job.target, link, len(inputs.native), settings)
        rows.set_init_score(self._scores_to_start_from(matrix))
        del matrix
        booster = lightgbm_booster(settings, rows)
        if len(checkpoints.table):
            watched = self._held_out_inputs(job, inputs)
            # The labels are unused: `checkpoints` does the scoring.
            valid = rows.create_valid(watched, np.zeros(watched.shape[0]), params=rows.params)
            valid.set_init_score(self._scores_to_start_from(watched))
            booster.add_valid(valid, "held out")

        def held_out_predictions() -> Array:
            outputs = []

            def keep(output: Array, _: Any) -> tuple[str, float, bool]:
                outputs.append(output)
                return "", 0.0, False

            booster.eval_valid(keep)
            return as_predictions(outputs[0], link)

        def add_round() -> int:
            booster.update()  # adds no tree if this round's columns allow no split
            return booster.current_iteration()

        kept = self._boost(job, add_round, held_out_predictions)
        return BoostingModel(inputs, tree_text.stripped(booster.model_to_string(kept)), link)

    def _held_out_inputs(self, job: Job, inputs: TreeInputs) -> Any:
        return inputs.encode(job.checkpoints.table)

    def _scores_to_start_from(self, matrix: Any) -> Array | None:
        """Raw scores, if the trees are to add to those of another model."""
        return None

    def _boost(self, job: Job, add_round: Callable[[], int], held_out: Callable[[], Array]) -> int:
        """Add rounds until they stop paying, and return the length of the best model."""
        setup, kept = job.allowance.elapsed(), 1
        for done in range(1, self.most_rounds + 1):
            length = add_round()
            is_last = done == self.most_rounds or job.allowance.is_over()
            if is_last or done % ROUNDS_PER_CHECK == 0:
                if job.checkpoints.offer(done, held_out):
                    kept = length
                if is_last or job.checkpoints.has_stalled(self._patience(done)):
                    break
        job.learnt |= {"rounds": done, "round_seconds": (job.allowance.elapsed() - setup) / done}
        return kept

    def _patience(self, rounds_done: int) -> float:
        return 10 + 1 / self.rate + 0.1 * rounds_done

    def _share_of(self, n_columns: int) -> float:
        return min(max(self.column_share, _FEWEST_COLUMNS / n_columns), 1)

    def _settings(self, n_rows: int, n_columns: int, job: Job) -> dict[str, Any]:
        return {
            **_QUIET,
            **_objective(job.target, job.link),
            "learning_rate": self.rate,
            "num_leaves": self.leaves,
            "min_data_in_leaf": int(np.clip(n_rows // 20, 1, self.fewest_in_leaf)),
            "min_data_in_bin": 1 if n_rows < 200 else 3,
            "feature_fraction": self._share_of(n_columns),
            "lambda_l2": self.l2,
            "bin_construct_sample_cnt": 30_000,
            "extra_trees": self.random_splits,
            "min_data_per_group": self.fewest_in_leaf,
            "cat_l2": 1,
            "max_cat_to_onehot": 8,
            "seed": job.seed,
            "num_threads": job.allowance.threads,
        }

    def _fit_inputs(self, job: Job) -> tuple[TreeInputs, Any]:
        table, n_numbers = job.table, job.table.numbers.shape[1]
        numbers, categories = job.screen.numbers(self.most_numbers), job.screen.categories()
        is_native = table.profile.n_levels[categories] <= max(self.most_native_levels, 2)
        inputs = TreeInputs(categories[is_native], numbers)
        crossed: list[Array] = []

        encoder = cache(lambda: TargetEncoder(table, job.target, job.seed))

        def add_encoding(columns: list[int], fineness: int = 0) -> None:
            if (cross := (tuple(columns), fineness)) in inputs.crosses:
                return
            fewest = fewest_rows(cross, table, job.may_keep_rows)
            encoding, values = encoder().fit(columns, fineness, fewest)
            inputs.encodings.append(encoding)
            crossed.append(values)

        for at in (categories[~is_native] + n_numbers).tolist():
            add_encoding([at])
        if self.arithmetic or self.crosses or self.grids:
            ranked, residuals = self._scout(job, inputs, crossed)
            if job.monotone is not None:
                ranked = [at for at in ranked if at >= n_numbers or not job.monotone[at]]
            if self.arithmetic:
                inputs.arithmetic = find_arithmetic(ranked, table, residuals, self.arithmetic)
            if self.crosses:
                for columns in find_crosses(ranked, table, residuals, self.crosses):
                    add_encoding(columns)
            if self.grids:
                for columns, fineness in find_grids(ranked, table, residuals, self.grids):
                    add_encoding(columns, fineness)
        is_wanted = self.reads_words or table.profile.n_for_trees is None
        inputs.uses_sparse = is_wanted and table.sparse_for_trees is not None
        return inputs, inputs.encode(table, crossed)

    def _scout(self, job: Job, inputs: TreeInputs, crossed: list[Array]) -> tuple[list[int], Array]:
        """From a few quick trees: dense columns by gain, and the training rows' residuals."""
        matrix, target, link = inputs.encode(job.table, crossed), job.target, job.link
        rows = sample_rows(len(target), _SCOUT_ROWS, job.seed)
        settings = self._settings(len(rows), matrix.shape[1], job) | _SCOUT
        dataset = _dataset(matrix[rows], target.take(rows), link, len(inputs.native), settings)
        scout = lightgbm_booster(settings, dataset)
        for _ in range(max(8, _SCOUT_TREES // scout.num_model_per_iteration())):
            scout.update()
        sources = [inputs.native + job.table.numbers.shape[1], inputs.numbers]
        sources += [np.full(each.values.shape[1], each.columns[0]) for each in inputs.encodings]
        gains = np.bincount(np.concatenate(sources), scout.feature_importance("gain"))
        ranked = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)].tolist()
        fitted = np.asarray(scout.predict(matrix, num_threads=1)).reshape(len(target), -1).T
        residuals = link.goal(target).T[-len(fitted) :] - fitted
        largest = np.argsort(-residuals.var(axis=1), kind="stable")[:_MOST_RESIDUALS]
        residuals = residuals[largest] - residuals[largest].mean(axis=1, keepdims=True)
        return ranked, residuals


def _objective(target: Target, link: Link) -> dict[str, Any]:
    kind, parameter = link.objective.kind, link.objective.parameter
    if kind == "quantile":
        return {"objective": "quantile", "alpha": parameter}
    if kind == "tweedie":  # a power of 1 is Poisson
        return {"objective": "tweedie", "tweedie_variance_power": parameter, **BOUNDED_STEPS}
    if target.is_regression:
        return {"objective": "regression"}
    if target.width == 2:
        return {"objective": "binary"}
    return {"objective": "multiclass", "num_class": target.width}


def _dataset(
    matrix: Any, target: Target, link: Link, n_native: int, settings: dict[str, Any]
) -> lightgbm.Dataset:
    weights = None if target.weights is None else target.unit_weights
    native = list(range(n_native))
    return lightgbm_dataset(
        matrix, link.labels(target), weight=weights, categorical_feature=native, params=settings
    )


_STORED = (
    StoredType("BoostingModel", BoostingModel, "inputs trees link"),
    StoredType("ResidualModel", ResidualModel, "start rest"),
)
BOOSTING_SPACE = {
    "leaves": (4, 128, "log"),
    "column_share": (0.1, 1.0, "log"),
    "l2": (0.1, 30.0, "log"),
    "arithmetic": [0, 12, 20, 60],
    "crosses": [0, 10, 24],
    "grids": [0, 8],
    **TARGET_POWERS,
}
LEAF_SPACE = {"fewest_in_leaf": (2, 60, "log")}
_LIGHTGBM = {
    "random_splits": [False, True],
    "most_native_levels": [32, 0],
    **BOOSTING_SPACE,
    **LEAF_SPACE,
}
FAMILIES = (
    Family(
        "lightgbm",
        Boosting(),
        _LIGHTGBM,
        description="Small decision trees, each of which corrects those before it (LightGBM)",
        promise=1,
        keeps_of_rows="",
        stored_types=_STORED,
        shortest_budget=0,
    ),
)
