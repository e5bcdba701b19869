"""Arguments and options that several commands share, or that are too long to read in place."""

import csv
import enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class TaskName(enum.StrEnum):
    classification = "classification"
    regression = "regression"


class CombinerName(enum.StrEnum):
    all = "all"
    best_of_family = "best-of-family"
    greedy = "greedy"


class FormatName(enum.StrEnum):
    parquet = "parquet"
    csv = "csv"


def listed(names: str | None) -> list[str]:
    return next(csv.reader([names]), []) if names else []


def _column(purpose: str) -> object:
    return Option(metavar="COLUMN", help=purpose)


Table = Annotated[
    Path,
    Argument(
        metavar="FILE",
        help="CSV, Parquet, Excel or JSON Lines; a folder or quoted pattern of Parquet files; or - "
        "for standard input.",
    ),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A file from outfold fit.")]
Trust = Annotated[
    list[str] | None, Option(metavar="TYPE", help="Let the model file hold this type. Repeatable.")
]
Separator = Annotated[str | None, Option(help="Between cells. Detected by default.")]
Encoding = Annotated[str | None, Option(help="Of a text file. Detected by default.")]
Quote = Annotated[str, Option(help="Around cells that hold a separator, or 'none'.")]
Sheet = Annotated[
    str | None, Option(help="A workbook's sheet, by name or from 1. Default: the first visible.")
]
Header = Annotated[
    bool | None,
    Option(
        "--header/--no-header",
        help="Whether a row names the columns. Detected by default.",
        show_default=False,
    ),
]
Decimal = Annotated[
    str | None, Option(metavar="MARK", help="'.' or ',', where the file leaves it in doubt.")
]
DayFirst = Annotated[
    bool | None,
    Option(
        "--day-first/--month-first", help="For dates that leave it in doubt.", show_default=False
    ),
]
Missing = Annotated[
    list[str] | None, Option(metavar="TEXT", help="Also means missing, such as -999. Repeatable.")
]
KeepCase = Annotated[
    bool, Option("--keep-case", help="Do not merge words that differ only by case.")
]
Number = Annotated[list[str] | None, _column("Read it as numbers. Repeatable, like the next four.")]
Category = Annotated[list[str] | None, _column("Read it as levels.")]
Datetime = Annotated[list[str] | None, _column("Read it as dates.")]
Text = Annotated[list[str] | None, _column("Read it as free text.")]
Ignore = Annotated[list[str] | None, _column("Do not learn from it.")]
TextEncoder = Annotated[
    str | None, Option(metavar="MODEL", help="An ONNX sentence encoder: a folder or a hub name.")
]
Test = Annotated[
    Path | None, Option(metavar="FILE", help="Labelled rows to score the model on afterwards.")
]
Keep = Annotated[list[str] | None, _column("Copy this column of FILE to the output. Repeatable.")]
Columns = Annotated[
    str | None,
    Option(
        metavar="NAMES",
        help="Write only these, in order; NEW=OLD renames. Such as Id,Price=prediction.",
    ),
]
Coverage = Annotated[
    float | None,
    Option(help="Add an interval, or a set of classes, that holds this share, such as 0.9."),
]
Predictions = Annotated[
    Path | None, Option(help="A .csv, .parquet or .xlsx file. Default: standard output.")
]
Reasons = Annotated[
    int | None, Option(min=1, metavar="N", help="Add each row's N leading columns, in words.")
]
Toward = Annotated[str | None, Option(metavar="CLASS", help="Explain what speaks for this class.")]
By = Annotated[str | None, _column("Score each of its subgroups too.")]
Threshold = Annotated[float | None, Option(help="Name the positive class above this probability.")]
Costs = Annotated[
    str | None,
    Option(metavar="MATRIX", help="By true, then predicted class, in sorted order: '0,1;5,0'."),
]
Precision = Annotated[
    float | None, Option(help="Choose the threshold for at least this precision.")
]
Recall = Annotated[float | None, Option(help="Choose the threshold for at least this recall.")]
Positive = Annotated[
    str | None,
    Option(metavar="CLASS", help="The class to flag. Default: the second in sorted order."),
]
Exact = Annotated[bool, Option("--exact", help="Do not escape text that looks like a formula.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]

Target = Annotated[
    list[str], _column("To predict: a name, a position from 1, or 'last'. Repeatable.")
]
Task = Annotated[TaskName | None, Option(help="Inferred from the target by default.")]
Metric = Annotated[
    str | None, Option(help="Such as roc_auc, f1, mae or pinball:0.9. Default: log_loss or rmse.")
]
Seconds = Annotated[
    float | None, Option("--time", help="Seconds for the search. Default: 60, unless --max-models.")
]
MaxModels = Annotated[
    int | None, Option(min=1, help="The most candidates. Without --time, the search is repeatable.")
]
ModelSeconds = Annotated[float | None, Option(help="For all fits of one candidate.")]
ModelMegabytes = Annotated[float | None, Option(help="For one fit of a candidate.")]
Include = Annotated[
    list[str] | None, Option(metavar="FAMILIES", help="Such as lightgbm,svm or sklearn or all.")
]
Exclude = Annotated[list[str] | None, Option(metavar="FAMILIES", help="Families to leave out.")]
Combiner = Annotated[CombinerName | None, Option(help="How to blend. Default: all.")]
MaxMembers = Annotated[int | None, Option(min=1, help="Blend greedily, up to this many members.")]
Extract = Annotated[
    str | None, Option(metavar="ROW", help="Save this row of the leaderboard, not the blend.")
]
Recipe = Annotated[Path | None, Option(help="Train the members of this recipe, with no search.")]
Folds = Annotated[int | None, Option(min=1, help="The number of folds. Default: by table size.")]
Shuffle = Annotated[
    bool, Option("--shuffle", help="Shuffle the folds, even if the rows are a series in time.")
]
FoldColumn = Annotated[str | None, _column("Gives each row's fold.")]
WeightColumn = Annotated[str | None, _column("Gives each row's weight.")]
GroupColumn = Annotated[str | None, _column("Rows with the same value stay in one fold.")]
TimeColumn = Annotated[str | None, _column("Hold out only rows that are later in this.")]
Validation = Annotated[
    Path | None, Option(metavar="FILE", help="Rows to choose and blend on, in place of folds.")
]
Increasing = Annotated[list[str] | None, _column("Predictions never fall as it rises. Repeatable.")]
Decreasing = Annotated[list[str] | None, _column("Predictions never rise as it rises. Repeatable.")]
Jobs = Annotated[int, Option(help="Cores to use; -1 means all.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="For folds and learners.")]
Latency = Annotated[
    float | None, Option(help="Keep the best stack that predicts a row in this time.")
]
KeepRows = Annotated[
    bool | None,
    Option(
        "--keep-rows/--no-rows",
        help="Allow training rows in the model file, or leave out even their hashes and means.",
        show_default=False,
    ),
]
Store = Annotated[
    Path | None, Option(metavar="FOLDER", help="Keep finished fits here, and go on from them.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Fit on this Dask cluster.")]
Export = Annotated[
    Path | None, Option(metavar="FOLDER", help="Write folds and members' predictions for blend.")
]
ExportFormat = Annotated[FormatName, Option(help="Of --export's files.")]
ExportTest = Annotated[
    Path | None, Option(metavar="FILE", help="Rows for which --export writes test predictions.")
]
Id = Annotated[str | None, Option("--id", metavar="COLUMN", help="Identifies each row.")]
