"""`outfold fit`."""

import time
from collections import defaultdict
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from outfold.assessment.evaluation import Evaluation
from outfold.cli import fit_files
from outfold.cli.checking import evaluation_as_plain
from outfold.cli.display import by_target, print_json, under_headings
from outfold.cli.fit_files import FitJob
from outfold.cli.inputs import task_name
from outfold.cli.large_tables import open_if_large
from outfold.cli.paths import check_folder, check_output
from outfold.cli.showing import describe, print_summary
from outfold.cli.terminal import say
from outfold.columns.formats import Reading
from outfold.combiners.rules import Rule
from outfold.ensemble.exporting import may_replace
from outfold.ensemble.saved import Model
from outfold.estimators.automatic.auto import AutoStackClassifier, AutoStackRegressor
from outfold.figures import inert, some_of
from outfold.search.recipe import task_of_recipe
from outfold.several_targets import stacks_of

_MOST_NAMED = 12


def fit_file(job: FitJob) -> None:
    recipe_path = job.settings.get("from_recipe")
    unlabelled = job.export.unlabelled if job.export else None
    inputs = [*filter(None, [job.file, job.validation, job.test, recipe_path, unlabelled])]
    check_output(job.out, *inputs)
    if job.export is not None:
        check_folder(job.export.folder)
        for path in (*inputs, job.out):
            if may_replace(job.export.folder, job.export.format, path):
                raise ValueError(f"--export could overwrite {path}. Choose another folder.")
    task = job.task or (None if recipe_path is None else task_of_recipe(recipe_path))
    large = open_if_large(job.file, job.targets, task, job.settings.get("client") is not None)
    if large is None:
        X, y, classify, reading = fit_files.read_training(job, task)
    elif job.export or job.options.missing:
        raise ValueError(
            f"{job.file} is fitted in parts, which takes neither --export nor --missing."
        )
    else:
        X, y, classify, reading = large.head, large.labels, large.classify, Reading({}, large.names)
    n_rows = len(X) if large is None else large.n_rows
    columns = dict(pd.DataFrame(y).items())
    settings = fit_files.with_column_names(job.settings, job.options, reading, columns)
    classes = {
        name: each.dropna().unique().tolist() if classify else None
        for name, each in columns.items()
    }
    if job.decision and not classify:
        raise ValueError("A decision rule is for classes, and this target is a value. See `task`.")
    for each in classes.values() if job.decision else ():
        Rule.checked(np.unique(each or []), **job.decision)
    validation = test = None
    to_export: dict[str, Any] = {}
    if job.validation or job.test or job.export:  # now, so that a fault does not waste the search
        for_validation, for_test = fit_files.expected_from(
            X, next(iter(classes.values())), reading, settings
        )
        validation = job.validation and fit_files.read_other(
            job, job.validation, for_validation, y, classify
        )
        test = job.test and fit_files.read_other(job, job.test, for_test, y, classify)
        if job.export is not None:
            to_export = fit_files.rows_to_export(
                job, job.export, validation[0] if validation else X, for_test
            )
    predicted = ", ".join(f"{name!r} ({task_name(each)})" for name, each in classes.items())
    say(f"Fitting {n_rows:,} rows and {X.shape[1]:,} columns to predict {predicted}.")

    model = (AutoStackClassifier if classify else AutoStackRegressor)(**settings)
    start = time.perf_counter()
    say_once = cache(partial(_say_inferred, model))
    rows = (X, y) if large is None else (large.X, large.y)
    model.set_params(verbose=1).fit(*rows, validation=validation, on_progress=lambda _: say_once())
    model.set_params(verbose=0)
    seconds = time.perf_counter() - start
    if large is not None:
        say(f"Used {model.rows_used_:,} of the {n_rows:,} rows.")
    model.save(job.out)  # first, so that a misspelt row does not lose the search
    if job.extract is not None:
        model = model.extract(job.extract)
    if job.decision:
        try:
            model = model.with_decision(**job.decision)
        except ValueError as error:
            raise ValueError(f"{error} {job.out} holds the model without that rule.") from None
    if job.extract is not None or job.decision:
        model.save(job.out)
    if job.export is not None:
        paths = model.export(job.export.folder, format=job.export.format, **to_export)
        say(f"Wrote {len(paths)} files of folds and predictions to {job.export.folder}.")

    stacks, scored = stacks_of(model), model.evaluate(*test) if test else None
    tested: Any = scored if isinstance(scored, dict) else dict.fromkeys(stacks, scored)
    if job.as_json:
        facts = {name: _facts(each, tested.get(name)) for name, each in stacks.items()}
        print_json(by_target(facts) | {"seconds": seconds, "model": str(job.out)})
        return
    for name in under_headings({name: name for name in stacks}):
        print_summary(stacks[name].assessment_)
        if tested.get(name):
            print(inert(f"Test file. {' '.join(tested[name].sentences)}"))
    print(f"Fitted in {seconds:.1f} s and saved to {inert(job.out)}.")


def _facts(stack: Any, evaluation: Evaluation | None) -> dict[str, Any]:
    shown = Model(type(stack).__name__, {}, stack.predictor_, stack.assessment_, stack.warnings_)
    return describe(shown) | ({"test": evaluation_as_plain(evaluation)} if evaluation else {})


def _say_inferred(model: AutoStackClassifier | AutoStackRegressor) -> None:
    by_kind = defaultdict(list)
    for name, kind, note in model.column_notes_:
        is_telling = (note and kind in ("ignored", "datetime")) or (
            kind == "number" and "blank" not in note and note
        )
        by_kind[kind].append(f"{name} ({note})" if is_telling else name)
    for kind, names in by_kind.items():
        say(f"  {kind}: {inert(some_of(names, _MOST_NAMED))}")
    say(f"The metric is {model.metric_name_}.")
