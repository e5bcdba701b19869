"""Files as people save them."""

import csv
import datetime
import gzip
import io
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from outfold import AutoStackClassifier, AutoStackRegressor, load, read_table
from outfold.files import decoding

CLEAN = "name,size,day\n" + "".join(f"{'ab'[n % 2]},{n}.5,2021-03-{n + 10}\n" for n in range(8))
EXPECTED = {
    "name": list("abababab"),
    "size": [n + 0.5 for n in range(8)],
    "day": list(pd.date_range("2021-03-10", periods=8, tz="UTC")),
}
HEADER, BODY = CLEAN.split("\n", 1)


def zipped(text):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("t.csv", text)
    return content.getvalue()


def workbook(**sheets):
    content = io.BytesIO()
    with pd.ExcelWriter(content, engine="openpyxl") as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
    return content.getvalue()


NAIVE = pd.DataFrame(EXPECTED).assign(day=pd.date_range("2021-03-10", periods=8))


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (CLEAN.replace(",", "|").replace("\n", "\r"), ""),
        (CLEAN.replace(",", ";").replace(".", ","), ""),
        (CLEAN.replace(",", "\t").encode("utf-16"), ""),
        (CLEAN.replace(",", " , ").encode("utf-8-sig"), ""),
        ('"' + CLEAN.replace(",", '", "').replace("\n", '"\n"')[:-1], ""),
        (CLEAN.replace("\n", ",,\n\n   \n") + ",,,,\n", ""),
        (CLEAN.replace("a,4", "a\0,4"), ""),
        ("sep=;\n" + CLEAN.replace(",", ";"), ""),
        (gzip.compress(CLEAN.encode(), mtime=0), ""),
        (zipped(CLEAN), ""),
        (workbook(only=NAIVE), ""),
        (NAIVE.to_json(orient="records", lines=True, date_format="iso"), ""),
        (NAIVE.to_json(orient="records", indent=1, date_format="iso"), ""),
        (pd.DataFrame(EXPECTED).to_parquet(), ""),
        ("Sizes, by day\n\n" + CLEAN, "above the table"),
        ("Report,,\nExported,2021-04-01,\n,,\n" + CLEAN, "Skipped 2 rows above"),
        ("Item,Measured,Measured\n" + CLEAN, "above the table"),
        (f"{HEADER}\n,cm,date\n{BODY}", "row below the header"),
        (CLEAN + "Total,32,\n\nSource: a ruler,,\n", "totals or notes"),
        (f"```csv\n{CLEAN}```\n", "no separator"),
        (CLEAN.replace("\na,4", f"\n\nSecond half,,\n{HEADER}\na,4"), "Skipped 2 rows of headings"),
        (CLEAN.replace("a,4", "A ,4"), "'A' as 'a'"),
    ],
    ids=lambda value: "",
)
def test_a_messy_file_reads_as_the_clean_one(read, content, note):
    assert read(content).to_dict("list") == EXPECTED
    assert note in read.notes if note else not read.notes


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "12", "-1,000,000"], [1234.5, 12, -1e6]),
        (["1.234,5", "0,25", "7"], [1234.5, 0.25, 7]),
        (["1\xa0234,5", "1 000", "−3"], [1234.5, 1000, -3]),
        (["1'234.50", "12,34,567"], [1234.5, 1234567]),
        (["1,234", "12,500"], [1234, 12500]),
        (["1.234", "12.500"], [1.234, 12.5]),
        (["$5", "($1,200.50)", "-$3", "$ 4"], [5, -1200.5, -3, 4]),
        (["3,50 €", "1.000,00 €"], [3.5, 1000]),
        (["45%", "2.5 %"], [0.45, 0.025]),
        (["1 year", "12 years"], [1, 12]),
        (["20°C", "-3.5°C"], [20, -3.5]),
        (["１２", "1e3", "+.5"], [12, 1000, 0.5]),
        (["1", "NA", "n/a", "?", "#DIV/0!", " ", "-", "NULL"], [1, *[np.nan] * 7]),
        (["950", "1.2K", "3M"], [950, 1200, 3e6]),
        (["007", "12"], ["007", "12"]),
        (['="007"', '="12"'], ["007", "12"]),
        (["1", "2", "A"], ["1", "2", "A"]),
        (["12", "12A", "14"], ["12", "12A", "14"]),
        (["5 kg", "7 km"], ["5 kg", "7 km"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["12345678901234567890", "1"], ["12345678901234567890", "1"]),
        (["NA", "None", "Wood", ""], ["NA", "None", "Wood", np.nan]),
        (["1/2/2021", "13/2/2021"], ["2021-02-01T00:00Z", "2021-02-13T00:00Z"]),
        (["1/2/21 1:30 PM", "2/13/21 12:05 am"], ["2021-01-02T13:30Z", "2021-02-13T00:05Z"]),
        (["01.02.2021", "03.04.2021"], ["2021-02-01T00:00Z", "2021-04-03T00:00Z"]),
        (
            ["3 Feb 2021", "March 4, 2021", "5-Apr-21"],
            ["2021-02-03T00:00Z", "2021-03-04T00:00Z", "2021-04-05T00:00Z"],
        ),
        (["2021-02-01T01:00:00+02:00", "2021/01/31 23:00"], ["2021-01-31T23:00Z"] * 2),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_a_column_means(read, cells, expected):
    column = read(pd.DataFrame({"key": "k", "cells": cells}).to_csv(index=False))["cells"]
    if column.dtype.kind == "M":
        expected = pd.to_datetime(expected).tolist()
    assert pd.Series(expected).astype(column.dtype).equals(column), column
    assert (column.dtype.kind in "if") == (not isinstance(expected[0], str | pd.Timestamp))


def test_a_cell_that_cannot_be_read_is_counted_and_named(read):
    column = read(
        "a,b\n" + "".join(f"{n},x\n" for n in range(30)) + "about 7,x\n-999,x\n", missing="-999"
    )["a"]
    assert (column.count(), read.notes) == (
        30,
        "In 'a', 1 cell is read as missing among its numbers, such as 'about 7'.",
    )


@pytest.mark.parametrize(
    ("content", "message", "option", "value"),
    [
        ("a;b\n1,234;x\n5,678;y\n", "decimal=','", {"decimal": ","}, 1.234),
        ("a;b;c\n1.234;2,5;0.5\n5.678;3,1;1.5\n", "decimal='.'", {"decimal": ","}, 1234),
        (
            "a,b\n1/2/2021,x\n3/4/2021,y\n",
            "day_first=True",
            {"day_first": True},
            pd.Timestamp("2021-02-01", tz="UTC"),
        ),
        (
            "a,b\n13/2/2021,x\n3/14/2021,y\n",
            "day_first=False",
            {"day_first": True},
            pd.Timestamp("2021-02-13", tz="UTC"),
        ),
    ],
)
def test_real_doubt_names_the_option_that_settles_it(read, content, message, option, value):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert read(content, **option)["a"][0] == value


def test_other_columns_settle_a_doubt(read):
    frame = read("a;b;c;d\n1.234;2,5;1/2/2021;1/13/2021\n5.678;3;3/4/2021;1/1/2021\n")
    assert (frame["a"][0], frame["c"][0].month) == (1234, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows below its header"),
        (CLEAN + "a,1,2021-01-01,oops\n", "Row 10 .* has 4 cells"),
        (CLEAN.replace("b,3", '"b,3'), "Row 5 .* never closed"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        ("a,b\n1,2\n3," + "x" * 20_000_000, "Row 3 .* limit of 16 MiB"),
        (b"PAR1\x15 and no more", "cannot be read as Parquet"),
        (bytes(range(256)) * 9, "is not CSV|no rows|cells"),
        ('{"a": 1}\n{"a": \n', "Line 2"),
        ("," * 100_000 + "a\n", "limit is 100,000"),
        (zipped("0" * 80_000_000), "700 times its size"),
    ],
    ids=lambda value: "",
)
def test_a_broken_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match="limit is 1,000"):
        AutoStackClassifier().fit(np.arange(2000.0)[:, None], np.arange(2000) // 1 % 1001)


def test_a_file_with_no_header_has_its_target_by_position(read):
    frame = read(BODY + ",9.5,2021-04-01\n?,9.5,2021-04-01\n", target=1)
    assert frame.to_dict("list") == dict(
        zip(["column 1", "column 2", "column 3"], EXPECTED.values(), strict=True)
    )
    assert "Left out 2 of 10 rows" in read.notes
    with pytest.raises(ValueError, match="no header, so give a position from 1 to 3"):
        read(BODY, target="name")


def test_a_sheet_is_chosen_by_name_or_number(read):
    content = workbook(notes=pd.DataFrame({"x": [1.234, 5.678]}), Data=NAIVE)
    assert read(content)["x"].tolist() == [1.234, 5.678]
    assert "first of 2" in read.notes
    assert read(content, sheet="data").equals(read(content, sheet=2))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_blocks_may_end_anywhere(read, monkeypatch, line_end):
    texts = [f'line "{n}"\nof, text\n' * (n % 4) + "end" for n in range(200)]
    content = pd.DataFrame({"n": range(200), "text": texts}).to_csv(index=False)
    content = content.replace("\n", line_end)
    monkeypatch.setattr(decoding, "_BLOCK", 501)
    assert read(content + '200,5" of rain\n' * 99)["text"].tolist() == texts + ['5" of rain'] * 99


WORDS = ["oak", "Zürich", "a, b", 'say "hi"', "x;y", "two\nlines", "café au lait", "p|q"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data())
def test_random_tables_in_random_dialects_read_back(tmp_path_factory, data):
    def pick(*options):
        return data.draw(st.sampled_from(options))

    random, n_rows = np.random.default_rng(data.draw(st.integers(0, 9999))), pick(3, 20, 60)
    separator, decimal, grouping = pick(",", ";", "\t", "|"), pick(".", ","), pick("", ",")
    marks = str.maketrans(",.", ".," if decimal == "," else ",.")
    date_form = pick("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y")
    days = [datetime.datetime(2020, 1, 20) + datetime.timedelta(9 * n) for n in range(n_rows)]
    numbers = (random.normal(size=n_rows) * 5000).round(2).tolist()
    columns = {
        "Größe": (numbers, [f"{each:{grouping}.2f}".translate(marks) for each in numbers]),
        "count": (whole := random.integers(-99, 99, n_rows).tolist(), whole),
        "word, or two": (words := random.choice(WORDS, n_rows).tolist(), words),
        "code": (codes := [f"{each:04}" for each in random.integers(99, size=n_rows)], codes),
        "day": (
            [pd.Timestamp(day, tz="UTC") for day in days],
            [day.strftime(date_form) for day in days],
        ),
    }
    names = data.draw(st.permutations(list(columns)))[: pick(2, 3, 5)]
    text = io.StringIO(newline="")
    quoting, line_end = pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL), pick("\n", "\r\n")
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=line_end)
    writer.writerows([names, *zip(*(columns[name][1] for name in names), strict=True)])
    content = text.getvalue().encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252"))
    path = tmp_path_factory.getbasetemp() / "random"
    path.write_bytes(pick(bytes, gzip.compress)(content))

    assert read_table(path).to_dict("list") == {name: columns[name][0] for name in names}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Fitted on a Latin-1 file with semicolons, decimal commas and the day first; then saved."""
    folder, random = tmp_path_factory.mktemp("model"), np.random.default_rng(0)
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(90, size=300), "D")
    table = pd.DataFrame(
        {"Day": days.strftime("%d/%m/%Y"), "code": random.choice(["1", "2", "A", "007"], 300)}
    )
    table["town"], table["rooms"] = (
        random.choice(["Cañas", "Èze", ""], 300),
        random.integers(1, 9, 300),
    )
    table["share"], table["weight"] = random.integers(99, size=300), random.random(300).round(4) * 9
    table["y"] = (
        days.month
        + table["rooms"]
        + table["weight"]
        + table["share"] / 9
        + pd.factorize(table["code"] + table["town"])[0]
    )
    table["share"] = table["share"].astype(str) + "%"
    table.to_csv(folder / "t.csv", sep=";", decimal=",", encoding="latin-1", index=False)
    X = read_table(folder / "t.csv", target="y")
    y = X.pop("y")
    AutoStackRegressor(None, max_models=1).fit(X, y).save(folder / "model")
    return load(folder / "model")


ROW = {
    "Day": pd.Timestamp("2021-02-01"),
    "code": "007",
    "town": "Cañas",
    "rooms": 3,
    "share": 0.45,
    "weight": 1.234,
}


@pytest.mark.parametrize(
    ("content", "changed"),
    [
        (
            "Day;code;town;rooms;share;weight\n01/02/2021;007;Cañas;3;45%;1,234".encode("latin-1"),
            {},
        ),
        ("y,weight,share,rooms,town,code,day,other\n,1.234,0.45,3,CAÑAS,7,2021-02-01,x", {}),
        (
            "Day\tcode\ttown\trooms\tshare\tweight\n1/2/2021\t2\t\t\t45\t1,234",
            {"code": "2", "town": None, "rooms": None},
        ),
        (
            "Day;code;town;rooms;share;weight\n44228;1.0;NA;3;45%;1,234",
            {"code": "1", "town": None},
        ),
    ],
)
def test_a_later_file_of_one_row_is_read_as_the_training_file_was(read, model, content, changed):
    assert_allclose(model.predict(read(content, like=model)), model.predict(ROW | changed))


def test_a_later_file_that_does_not_fit_is_named(read, model):
    with pytest.raises(ValueError, match=r"'rooms' \(did you mean 'room'\?\)"):
        read("Day;code;town;room;share;weight\n01/02/2021;1;Èze;3;45%;1,5", like=model)
    with pytest.raises(ValueError, match="pass `header=False`"):
        read("01/02/2021;007;Cañas;3;45%;1,234", like=model)
    frame = read("01/02/2021;007;Cañas;3;45%;1,234", like=model, header=False)
    assert_allclose(model.predict(frame), model.predict(ROW))


def test_the_labels_of_a_frame_are_never_merged():
    y = ["yes", "Yes", "yes "] * 10
    assert (
        len(AutoStackClassifier(None, max_models=1).fit(np.eye(3)[[0, 1, 2] * 10], y).classes_) == 3
    )


def test_r_row_names_and_database_nulls(read):
    assert read('"a","y"\n"1",5,0\n"2",7,1\n"3",9,1\n')["a"].tolist() == [5, 7, 9]
    frame = read('n,text,ok\n1,"say \\"hi\\", ok",N\n\\N,"b",\\N\n3,"c",Y\n')
    assert (frame["text"][0], frame.count().tolist()) == ('say "hi", ok', [2, 3, 2])


def test_a_quote_in_a_file_of_tabs_does_not_swallow_records(read):
    content = 'label\ttext\nham\t"Hello there\nspam\twin now\nham\tbye"\nham\tfine\n'
    with pytest.raises(ValueError, match="quote='none'"):
        read(content)
    assert read(content, quote="none")["text"].tolist() == [
        '"Hello there',
        "win now",
        'bye"',
        "fine",
    ]


def test_one_column_of_decimal_commas_is_not_split(read):
    with pytest.raises(ValueError, match="separator=';'"):
        read("x\n1,5\n2,5\n3,25\n")
    assert read("x\n1,5\n2,5\n", separator=";")["x"].tolist() == [1.5, 2.5]


def test_a_blank_is_not_taken_for_a_real_level_nor_a_text_for_a_footer(read):
    X = pd.DataFrame(
        {"region": ["NA", "EU"] * 20, "a": np.arange(40.0) % 7, "b": np.arange(40.0) % 3}
    )
    model = AutoStackClassifier(None, max_models=1).fit(X, ["cheap", "dear"] * 20)
    frame = read("region,a,b,y\n,1,1,Cheap\nna,1,1,dear\nEU,1,1,?\n", like=model, target="Y")
    assert frame[["region", "y"]].fillna("").to_numpy().tolist() == [["", "cheap"], ["NA", "dear"]]
    assert len(read("region,a,b\nEU,1,1\nfar east,,\n", like=model)) == 2


@pytest.mark.parametrize(
    "late",
    [
        ",NA,NA,1",
        "7,,,",
        "7,1.5,2,NA",
        "7,oops,2,1",
        "7,1.5,007,1",
        '7,"2.5",2.5,1',
        "a,x,n,y",
        "7,1.5",
        "\nTotal,9,9,9",
    ],
)
def test_a_file_of_many_blocks_reads_as_one_of_a_single_block(tmp_path, monkeypatch, late):
    rows = [f"{row % 9},{row % 89 / 4},{row % 50},{row % 2}" for row in range(12_000)]
    (tmp_path / "t.csv").write_text("\n".join(["a,x,n,y", *rows, late]) + "\n")

    def read():
        with warnings.catch_warnings(action="ignore"):
            return read_table(tmp_path / "t.csv", target="y")

    whole = read()
    monkeypatch.setattr("outfold.files.decoding._BLOCK", 2**13)
    pd.testing.assert_frame_equal(read(), whole)


def test_half_of_an_emoji_in_json_costs_only_itself(read):
    assert read('{"note": "ok \\ud83d", "n": 1}\n{"note": "é", "n": 2}\n')["note"].tolist() == [
        "ok ?",
        "é",
    ]


def test_a_zip_that_python_cannot_unpack_says_what_to_do(read):
    content = zipped(CLEAN)
    at = content.rindex(b"PK\x01\x02") + 10  # its method, which becomes Deflate64
    with pytest.raises(ValueError, match="Unpack the table first"):
        read(content[:at] + b"\x09" + content[at + 1 :])


def test_the_encoding_is_found_where_plain_ascii_ends(read, monkeypatch):
    monkeypatch.setattr(decoding, "_SAMPLE_BYTES", 1000)
    towns = ["Paris"] * 900 + ["Besançon", "Orléans", "Nîmes"] * 20
    text = "town,n\n" + "".join(f"{town},1\n" for town in towns)
    for encoding in ("utf-8", "cp1252"):
        assert read(text.encode(encoding))["town"].tolist() == towns
