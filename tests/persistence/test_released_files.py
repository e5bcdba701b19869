"""What earlier releases wrote must open, whole, and give the same answers."""

import json
import runpy
import shutil
import zipfile
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose

from outfold import AutoStackRegressor, Store, load, read_table
from outfold.persistence.stored import MODEL_FILE, STORED_TYPES
from outfold.store.record import STORED_RECORD

FIXTURES = Path(__file__).parents[1] / "fixtures"
FOLDERS = sorted(FIXTURES.glob("format_*"))


def expected_in(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.outfold")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_model_file_gives_its_recorded_predictions(path):
    if path.stem == "extras":
        pytest.importorskip("xgboost"), pytest.importorskip("catboost")
    try:
        model = load(path)
    except ValueError as error:
        # scikit-learn's own objects need their version, which `make test-released` installs.
        saved = json.loads(zipfile.Path(path, "manifest.json").read_text())["libraries"]["sklearn"]
        assert path.stem.startswith("sklearn") and saved != sklearn.__version__
        assert f"sklearn {saved} (here {sklearn.__version__})" in str(error)
        pytest.skip(f"needs scikit-learn {saved}")
    rows = read_table(path.parent / "rows.csv", like=model)[model.feature_names_in_]

    for method, recorded in expected_in(path.parent)[path.stem].items():
        given = np.asarray(getattr(model, method)(rows)).tolist()
        if isinstance(recorded[0], str | bool):
            assert given == recorded
        else:
            assert_allclose(given, recorded, rtol=1e-6)
    estimates = model.estimate_.values() if isinstance(model.estimate_, dict) else [model.estimate_]
    assert all(each.metric in model.report().html for each in estimates)


def test_the_stored_types_are_those_of_the_current_format_version():
    pinned = json.loads((FIXTURES / f"format_{MODEL_FILE.version}" / "types.json").read_text())
    assert {each.tag: " ".join(each.attributes) for each in STORED_TYPES} == pinned


@pytest.mark.parametrize("stored", [*STORED_TYPES, STORED_RECORD], ids=lambda each: each.tag)
def test_every_field_of_a_stored_type_is_stored(stored):
    assert {*stored.attributes.values()} == {each.name for each in fields(stored.kind)}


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
