"""What earlier releases wrote must open, whole, and give the same answers."""

import importlib
import json
import runpy
import shutil
import zipfile
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from packaging.version import Version

from outfold import AutoStackRegressor, Store, load, read_table

FIXTURES = Path(__file__).parent / "fixtures"
FOLDERS = sorted(FIXTURES.glob("format_*"))


def expected_in(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*/*.outfold")), ids=lambda path: path.stem)
def test_a_model_file_gives_its_recorded_predictions(path):
    if path.stem == "extras":
        pytest.importorskip("xgboost"), pytest.importorskip("catboost")
    try:
        model = load(path)
    except ValueError as error:
        # Another library's objects need that library's version, and loading must say so.
        name = {"sklearn": "sklearn", "extras": "xgboost"}[path.stem.partition("_")[0]]
        saved = json.loads(zipfile.Path(path, "manifest.json").read_text())["libraries"][name]
        here = importlib.import_module(name).__version__
        assert f"{name} {saved} (here {here})" in str(error)
        assert name == "sklearn" or Version(here) < Version(saved)  # XGBoost reads older files
        return
    rows = read_table(path.parent / "rows.csv", like=model)[model.feature_names_in_]

    for method, recorded in expected_in(path.parent)[path.stem].items():
        given = getattr(model, method)(rows).tolist()
        if isinstance(recorded[0], str | bool):
            assert given == recorded
        else:
            assert_allclose(given, recorded, rtol=1e-6)
    assert model.estimate_.metric in model.report().html


def test_a_model_of_format_1_reads_as_missing_what_was_missing_in_its_training(read):
    header, first = (FIXTURES / "format_1" / "rows.csv").read_text().splitlines()[:2]
    rest = first.partition(",")[2]
    text = "\n".join([header, *(f"{size},{rest}" for size in ("1.5", "<0.5"))])
    sizes = [read(text, like=load(each / "values.outfold"))["size"][1] for each in FOLDERS[:2]]
    assert_allclose(sizes, [float("nan"), 0.5])


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: path.name)
def test_a_recipe_trains(folder):
    X, y = runpy.run_path(str(FIXTURES / "make.py"))["table"](100, 3)
    members = json.loads((folder / "recipe.json").read_text())["members"]
    model = AutoStackRegressor(from_recipe=folder / "recipe.json").fit(X, y)
    assert model.weights_ == {each["name"]: each["weight"] for each in members}


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: path.name)
def test_a_stores_predictions_are_read(folder, tmp_path):
    shutil.copytree(folder / "store", tmp_path / "store").chmod(0o700)
    store = Store(tmp_path / "store")
    (entry,) = store.entries().index
    assert store.predictions(entry)["prediction"].tolist() == expected_in(folder)["store"]
