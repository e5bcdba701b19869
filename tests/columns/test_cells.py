"""One way from cells to columns, whether they come in a file, a frame or a dict."""

import datetime
import json
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from outfold import AutoStackClassifier, AutoStackRegressor, OutfoldWarning, load, read_table

pytestmark = pytest.mark.filterwarnings("ignore:The target is nearly", "ignore:The rows are in")
COUNTS = list(range(100, 9000, 211))


def linear(kind=AutoStackRegressor):
    return kind(None, max_models=1, n_jobs=1)


def fitted_on(cells, y, times=4):
    return linear().fit(pd.DataFrame({"x": pd.Series([*cells] * times)}), [*y] * times)


def in_every_form(columns, folder):
    """By name: a table, or the path of a file."""
    polars = pl.DataFrame(columns)
    frame = pd.DataFrame(columns)
    frame.to_csv(folder / "t.csv", index=False)
    frame.to_excel(folder / "t.xlsx", index=False)
    polars.write_parquet(folder / "t.parquet")
    records = json.loads(json.dumps(polars.to_dicts(), default=str))
    (folder / "t.jsonl").write_text("\n".join(map(json.dumps, records)))
    return {
        **{kind: folder / f"t.{kind}" for kind in ("csv", "xlsx", "parquet", "jsonl")},
        "pandas": frame,
        "nullable": frame.convert_dtypes(),
        "arrow": polars.to_pandas(use_pyarrow_extension_array=True),
        "polars": polars,
        "dicts": records,
        "read_csv": pd.read_csv(folder / "t.csv"),
    }


@settings(max_examples=4, derandomize=True, deadline=None)
@given(st.integers(0, 9999), st.sampled_from([0, 0.1]))
def test_a_model_fitted_from_any_form_predicts_the_same_from_every_other(
    tmp_path_factory, seed, blank_share
):
    random, n = np.random.default_rng(seed), 90

    def picked(*options):
        return [options[at] for at in random.integers(len(options), size=n)]

    start, minutes = datetime.datetime(2021, 1, 1), random.integers(1440, size=n).tolist()
    columns = {
        "size": random.normal(5, 2, n).round(3).tolist(),
        "count": random.integers(9, size=n).tolist(),
        "member": picked(True, False),
        "code": picked("007", "012", "30"),
        "town": picked("Zürich", "São Paulo", "a, b"),
        "day": [start.date() + datetime.timedelta(each) for each in minutes[::-1]],
        "instant": [start + datetime.timedelta(minutes=97 * each) for each in minutes],
        "clock": [datetime.time(*divmod(each, 60)) for each in minutes],
        "price": [f"${each:,.2f}" for each in random.uniform(10, 9000, n)],
    }
    y = sum(
        pd.factorize(pd.Series(each), sort=True)[0] / len(set(each)) for each in columns.values()
    )
    for cells in columns.values():
        for row in np.flatnonzero(random.random(n) < blank_share):
            cells[row] = None
    forms = in_every_form(columns, tmp_path_factory.mktemp("forms"))

    for trained_from, training in forms.items():
        is_file = hasattr(training, "suffix")
        model = linear().fit(read_table(training) if is_file else training, y)
        kinds = [model.column_kinds_[name] for name in ("day", "instant", "clock", "price")]
        assert kinds == ["datetime", "datetime", "number", "number"], trained_from
        expected = model.predict(read_table(training, like=model) if is_file else training)
        assert np.corrcoef(expected, y)[0, 1] > 0.6
        for name, rows in forms.items():
            rows = read_table(rows, like=model) if hasattr(rows, "suffix") else rows
            assert_allclose(model.predict(rows), expected, 1e-6, err_msg=f"{trained_from}, {name}")
        alone = [model.predict(each)[0] for each in forms["dicts"][:4]]
        assert_allclose(alone, expected[:4], 1e-6, err_msg=trained_from)


@pytest.mark.parametrize(
    ("levels", "spellings"),
    [
        (["true", "false"], [False, "false", "FALSE", 0, 0.0, "0", np.False_]),
        (pd.Categorical([True, False]), [False, "false", "FALSE", 0]),
        (["012", "007"], [7, 7.0, "7", "007", "7.0"]),
        (["Oak", "Ash"], ["ASH", "ash", " Ash "]),
        (pd.Categorical([0.25, 1.5]), [1.5, "1.50", Decimal("1.50")]),
    ],
)
def test_a_level_is_known_however_it_is_written(read, levels, spellings):
    model = linear().fit(pd.DataFrame({"x": pd.Series(levels).repeat(20)}), [150] * 20 + [50] * 20)
    for cell in spellings:
        forms = {"x": cell}, pd.DataFrame({"x": [cell] * 40}), read(f"x\n{cell}\n", like=model)
        assert_allclose([model.predict(each)[0] for each in forms], 50, atol=1, err_msg=repr(cell))


def case(cells, numbers):
    return pytest.param(cells, numbers, id=repr(cells[-1]))


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        case([1.234, 5.678, 2.5, "?"], [1.234, 5.678, 2.5, np.nan]),
        case([Decimal("1.250"), Decimal("3.125"), 0], [1.25, 3.125, 0]),
        case(["13:08", "00:30", "1:08 PM", "12:00 am", "9 pm"], [47280, 1800, 47280, 0, 75600]),
        case([datetime.time(13, 8), datetime.time(0, 0, 30)], [47280, 30]),
        case(["2h 50m", "19h", "5m", "1d 2h", "PT1H30M"], [10200, 68400, 300, 93600, 5400]),
        case(["59:10", "1:02:33"], [3550, 3753]),
        case([*map(str, COUNTS), "3.0M"], [*COUNTS, 3e6]),
        case([*map(str, COUNTS), "?"], [*COUNTS, np.nan]),
        case(["$1,200.50", "($3.00)", " $ -   "], [1200.5, -3, 0]),
        case(["1.2", "3.4", "<0.5", ">1000"], [1.2, 3.4, 0.5, 1000]),
        case(["2 kg", "1.5 kg", "10 lb", "500 g"], [2, 1.5, 4.5359237, 0.5]),
    ],
)
def test_cells_become_the_same_numbers_in_a_file_and_a_frame(read, cells, numbers):
    text = pd.DataFrame({"key": "k", "x": pd.Series(cells, dtype=object)}).to_csv(index=False)
    assert_allclose(read(text)["x"], numbers)
    assert not read.notes

    y = np.nan_to_num(numbers, nan=np.nanmean(numbers))
    model = fitted_on(cells, y)
    assert model.column_kinds_ == {"x": "number"}
    assert_allclose(model.predict(pd.DataFrame({"x": numbers})), y, 1e-3, 1e-3 * y.std())
    for cell, expected in list(zip(cells, y, strict=True))[-5:]:
        assert_allclose(model.predict({"x": cell}), expected, 1e-3, 1e-3 * y.std())


@pytest.mark.parametrize(
    "cells",
    [
        ["<=50K", ">50K"],
        ["<1", "1", "2", "3", ">3"],
        ["12", "12B", "14"],
        ["AA", "Aa", "aa"],
        ["AAA", "Aaa", "BBB"],
        ["mW", "MW"],
    ],
)
def test_levels_that_differ_in_meaning_stay_apart(read, cells):
    assert read("\n".join(["x,n", *(f"{each},1" for each in cells * 3)]))["x"].tolist() == cells * 3
    y = np.arange(len(cells)) % 3
    assert_allclose(fitted_on(cells, y, 9).predict([{"x": each} for each in cells]), y, atol=0.01)


def test_spellings_of_one_word_merge_in_a_frame_too():
    with pytest.warns(OutfoldWarning, match="'yes' as 'Yes'"):
        model = fitted_on(["Yes", "Yes", "yes", "YES", "No"], [1, 1, 4, 2, 0], 20)
    assert_allclose(model.predict([{"x": "yes"}, {"x": "YES"}]), 2, atol=0.05)


def test_iso_strings_are_dates_and_strings_of_digits_are_not():
    days = pd.date_range("2021-01-01", periods=200)
    X = pd.DataFrame({"day": days.astype(str), "zip": [str(10_000 + n % 40) for n in range(200)]})
    model = linear().fit(X[:150], np.arange(150.0))
    assert model.column_kinds_ == {"day": "datetime", "zip": "category"}
    assert_allclose(model.predict(X[150:]), np.arange(150, 200), atol=0.5)


def test_a_frames_doubtful_dates_stay_words_with_a_note():
    with pytest.warns(OutfoldWarning, match="day or the month first.* read as words"):
        model = fitted_on(["1/2/2021", "3/4/2021"], [0, 1], 10)
    assert model.column_kinds_ == {"x": "category"}


def test_a_target_keeps_its_rows_at_a_bound(read):
    frame = read("x,y\n1,<0.5\n2,1.5\n3,2.5\n4,>1000\n", target="y")
    assert frame["y"].tolist() == [0.5, 1.5, 2.5, 1000]


def test_a_later_unit_is_converted_to_that_of_training(read):
    model = fitted_on(["1 kg", "2 kg", "4 kg"], [1, 2, 4])
    assert read("x\n500 g\n", like=model)["x"].tolist() == [0.5]


def test_a_marker_that_was_named_is_missing_in_a_dict_too(read):
    X = read("x,y\n" + "1,1\n2,2\n-999,7\n" * 10, missing="-999")
    model = linear().fit(X.drop(columns="y"), X["y"])
    assert_allclose(model.predict([{"x": -999}, {"x": None}]), 7, atol=0.01)


@pytest.mark.parametrize(
    "rows",
    [
        pd.DataFrame({"x": pd.date_range("2021-01-01", periods=3), "z": 1}),
        {"x": datetime.date(2021, 1, 1), "z": 1},
        {"x": "2021-01-01", "z": 1},
        {"x": "13:08", "z": 1},
        {"x": [1, 2], "z": 1},
        "x,z\noops,1\n",
        "x,z\n2021-01-01,1\n2021-01-02,2\n",
        pd.DataFrame({"x": pd.date_range("2021-01-01", periods=3), "z": 1}).to_parquet(),
    ],
    ids=lambda rows: type(rows).__name__,
)
def test_what_is_no_number_is_refused_by_its_column(read, rows):
    X = pd.DataFrame({"x": np.arange(30) % 7, "z": np.arange(30) % 4})
    model = linear().fit(X, X["x"] + X["z"])
    with pytest.raises(ValueError, match=r"'x' (held numbers|holds several)"):
        model.predict(read(rows, like=model) if isinstance(rows, str | bytes) else rows)


def test_a_frame_with_a_slip_can_be_predicted_as_it_was_fitted():
    X = pd.DataFrame({"x": [*np.arange(40) / 2, "about 7"]})
    with pytest.warns(OutfoldWarning, match="1 cell is read as missing .* 'about 7'"):
        assert len(linear().fit(X, np.arange(41)).predict(X)) == 41


@pytest.mark.parametrize("kind", ["pandas", "arrow", "polars"])
def test_lists_and_structs_fit_save_and_load(tmp_path, kind):
    a, b = np.arange(60) % 3, np.arange(60) % 2
    columns = {"tags": [[f"t{n}", "all"] for n in a], "size": [{"n": int(n), "m": "x"} for n in b]}
    forms = {
        "pandas": pd.DataFrame(columns),
        "arrow": pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
        "polars": pl.DataFrame(columns),
    }
    linear().fit(forms[kind], 10 * a + b).save(tmp_path / "model")
    model = load(tmp_path / "model")

    forms["polars"].write_parquet(tmp_path / "rows")
    for rows in [*forms.values(), read_table(tmp_path / "rows", like=model)]:
        assert_allclose(model.predict(rows), 10 * a + b, atol=0.01)
    assert_allclose(model.predict({"tags": ["t2", "all"], "size": {"n": 1, "m": "x"}}), [21], 0.01)


@pytest.mark.parametrize(
    "labels",
    [
        pd.cut(np.arange(60), 3),
        [Decimal(n // 20) for n in range(60)],
        [datetime.date(2021, 1, 1 + n // 20) for n in range(60)],
    ],
    ids=["intervals", "decimals", "dates"],
)
def test_labels_that_are_objects_are_saved_as_they_are(tmp_path, labels):
    X = pd.DataFrame({"x": np.arange(60) // 20 + np.arange(60) % 2 / 9})
    linear(AutoStackClassifier).fit(X, labels).save(tmp_path / "model")
    assert load(tmp_path / "model").predict(X).tolist() == list(labels)


def test_a_target_of_decimals_is_numbers():
    X = pd.DataFrame({"x": np.arange(30) / 4})
    model = linear().fit(X, [0, *(Decimal(n) / 2 for n in range(1, 30))])
    assert_allclose(model.predict(X), 2 * X["x"], atol=1e-3)


def test_an_unseen_level_is_noted_however_short_the_file(read):
    read("x\namber\nRED\n", like=fitted_on(["red", "green"], [0, 1], 10))
    assert (
        read.notes
        == "In 'x', 1 cell is a level that training never had, or too seldom, such as 'amber'."
    )


def test_warnings_can_be_filtered_and_point_at_the_users_line(tmp_path):
    (tmp_path / "t.csv").write_text("Title\n\na,b\n1,2\n3,4\n")
    with warnings.catch_warnings(record=True, action="always", category=OutfoldWarning) as caught:
        read_table(tmp_path / "t.csv")
    assert [(each.category, each.filename) for each in caught] == [(OutfoldWarning, __file__)]


def test_each_interface_is_told_its_own_option(outfold, tmp_path):
    (tmp_path / "t.csv").write_text("day,y\n1/2/2021,1\n3/4/2021,2\n")
    with pytest.raises(ValueError, match="Pass `day_first=True` or `day_first=False`"):
        read_table("t.csv")
    assert "Pass --day-first or --month-first." in outfold("fit", "t.csv", "--target", "y")[2]
