"""File patterns, which Windows' shells leave to the program."""

import json
import os
import types

import pandas as pd
import typer.core
from helpers import values

from outfold import load


def test_a_question_mark_for_missing_is_not_a_pattern_on_windows(outfold, monkeypatch, tmp_path):
    X, y = values()
    table = pd.DataFrame({"a": X[:, 0], "word": ["?", "x", "y"] * 40, "y": y})
    table.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "x").touch()
    monkeypatch.setattr(typer.core, "os", types.SimpleNamespace(**vars(os) | {"name": "nt"}))

    outfold("fit", "t.csv", "--target", "y", "--max-models", 1, "--missing", "?")

    assert load(tmp_path / "t.outfold").predictor_.members.reading.missing == ["?"]


def test_blend_expands_a_pattern_itself(outfold, tmp_path):
    X, y = values()
    for name, column in {"a.oof": y + 50 * X[:, 0], "b.oof": y + 50 * X[:, 1], "truth": y}.items():
        pd.Series(column, name="y").to_csv(tmp_path / f"{name}.csv", index_label="id")
    code, out, _ = outfold("blend", "*.oof.csv", "--truth", "truth.csv", "--json")
    assert code == 0 and len(json.loads(out)["weights"]) == 2
