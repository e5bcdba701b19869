"""`outfold blend`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from outfold.cli.display import print_json, print_leaderboard
from outfold.cli.paths import check_output
from outfold.cli.predicting import report_written, select_columns
from outfold.cli.showing import print_verdict
from outfold.estimators.outside.blended import Blended
from outfold.estimators.outside.blending import blend_predictions
from outfold.figures import inert
from outfold.files.writing import check_format, write_table


@dataclass
class BlendJob:
    files: list[Path]
    truth: Path
    tests: list[Path]
    out: Path | None
    columns: list[str]
    exact: bool
    as_json: bool
    settings: dict[str, Any]


def blend_files(job: BlendJob) -> None:
    tests = job.tests or _tests_beside(job.files, are_needed=job.out is not None)
    if job.out is not None:
        check_output(job.out, *job.files, job.truth, *tests)
        check_format(job.out)
    model = blend_predictions(job.files, job.truth, tests or None, **job.settings)
    if job.out is not None:
        outputs = model.test_predictions_
        ids = pa.table({str(outputs.index.name or "row"): outputs.index.to_numpy()})
        keep = [] if job.columns else ids.column_names
        frame = select_columns(outputs.reset_index(drop=True), ids, keep, job.columns)
        report_written(job.out, len(frame), write_table([frame], job.out, job.exact))
    if job.as_json:
        print_json(_describe(model))
        return
    print_leaderboard(model.leaderboard())
    print_verdict(model.assessment_)
    print(*map(inert, str(model.diversity()).split("\n")), sep="\n")


def _tests_beside(files: list[Path], are_needed: bool) -> list[Path]:
    """Named alike, with "test" in place of "oof"."""
    tests = [each.with_name("test".join(each.name.rsplit("oof", 1))) for each in files]
    lacking = [
        file for file, test in zip(files, tests, strict=True) if test == file or not test.is_file()
    ]
    if lacking and are_needed:
        raise ValueError(
            f"--out needs test predictions, but {lacking[0]} has none beside it with 'test' in "
            "place of 'oof' in its name. Give one --test for each file, in their order."
        )
    return [] if lacking else tests


def _describe(model: Blended) -> dict[str, Any]:
    diversity = model.diversity()
    return {
        "rows": len(model.assessment_.stack.candidates.table.usable_rows()),
        "weights": model.weights_,
        "estimate": asdict(model.estimate_),
        "verdict": asdict(model.verdict_),
        "leaderboard": model.leaderboard().reset_index().to_dict("records"),
        "diversity": {
            **asdict(diversity.decomposition),
            "correlation": diversity.correlation.to_dict(),
            "contributions": diversity.contributions.to_dict(),
            "near_duplicates": diversity.near_duplicates,
        },
        "warnings": model.warnings_,
    }
