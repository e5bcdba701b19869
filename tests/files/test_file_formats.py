"""Encodings, dialects and workbooks, and a line for every record."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt

from outfold import AutoStackRegressor

pytestmark = pytest.mark.filterwarnings("ignore:The target is nearly")


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("utf-8", ["été"]),
        ("utf-8", ["½"]),
        ("utf-16-le", ["Zürich"]),
        ("cp1252", ["Besançon", "Orléans", "Nîmes"]),
        ("cp1254", ["Eskişehir", "Muğla", "Şanlıurfa"]),
        ("cp1251", ["Москва", "Тверь", "Омск"]),
        ("cp1253", ["Αθήνα", "Πάτρα", "Βόλος"]),
        ("cp932", ["東京都", "おおさか", "北海道"]),
        ("gb18030", ["北京市", "上海", "广州"]),
        ("cp949", ["서울특별시", "부산", "대구"]),
    ],
)
def test_text_is_decoded(read, encoding, words):
    text = "word,n\n" + "".join(f"{word},1\nplain,2\n" for word in words * 10)
    assert read(text.encode(encoding))["word"].tolist()[::2] == words * 10


def test_a_model_remembers_its_files_encoding(read):
    text = "town,y\n" + "Łódź,1\nGdańsk,2\nWrocław,3\nPłock,4\n" * 9
    X = read(text.encode("cp1250"), encoding="cp1250")
    model = AutoStackRegressor(None, max_models=1).fit(X.drop(columns="y"), X["y"])
    assert read("town\nPłock\n".encode("cp1250"), like=model)["town"].tolist() == ["Płock"]
    assert read("town\nPłock\n".encode(), like=model)["town"].tolist() == ["Płock"]


@pytest.mark.parametrize(
    ("written", "cells"),
    [
        (r'C:\new|"C:\dir\"|"a ""b"""', [r"C:\new", "C:\\dir\\", 'a "b"']),
        (r'C:\new|"say \"hi\""|"a\\b"', [r"C:\new", 'say "hi"', "a\\b"]),
    ],
)
def test_a_backslash_escapes_only_where_the_file_uses_it_so(read, written, cells):
    text = "text,n\n" + "".join(f"{cell},1\n" for cell in written.split("|"))
    assert read(text)["text"].tolist() == cells


@pytest.mark.parametrize(
    "text",
    [
        '18.0   8   307.0  1\t"ford torino"\n 9.5  12    97.5  3\t"fiat 128"\n',
        'a b c d e\n18.0 8 307.0 1 "ford torino"\n9.5 12 97.5 3 "fiat 128"\n',
    ],
)
@pytest.mark.parametrize("separator", [None, "space"])
def test_columns_that_spaces_part_are_read(read, text, separator):
    rows = [[18, 8, 307, 1, "ford torino"], [9.5, 12, 97.5, 3, "fiat 128"]]
    assert read(text, separator=separator).to_numpy().tolist() == rows


def test_one_column_of_several_words_is_not_split(read):
    assert read("full name\nAnn Lee\nBo Chan\n").shape == (2, 1)


def test_a_decimal_comma_elsewhere_makes_a_point_part_thousands(read):
    frame = read('"Close","Change"\n"119.380","-0,11%"\n"120.123","0,52%"\n')
    assert frame["Close"].tolist() == [119_380, 120_123]


def test_skipped_rows_are_not_also_short_rows(read):
    text = (
        "# Means, by month, in ppm, free to use\nSite, north\na,b,c\n" + "1,2,3\n" * 9 + "Total,9\n"
    )
    assert read(text).shape == (9, 3)
    assert "fewer than" not in read.notes


@pytest.mark.parametrize("unit", ["kilograms", "kg", "EUR", "[mmHg]"])
def test_a_row_with_one_unit_is_no_record(read, unit):
    assert read(f"name,size\n,{unit}\n" + "a,2.5\nb,3\n" * 9)["size"].tolist() == [2.5, 3] * 9


def test_a_cell_of_several_blocks_is_read(read):
    long = "a line, of text\n" * 400_000 + "end"
    assert read(f'n,text\n1,x\n2,"{long}"\n3,y\n')["text"].tolist() == ["x", long, "y"]


@pytest.mark.parametrize(
    ("header", "first"),
    [("a,b,c,kind\n", "unknown,,,"), ("a,b,c,kind\n", "refused,,,"), ("", "3,,,"), ("", ",,,red")],
)
def test_predict_gives_a_line_for_every_record(outfold, tmp_path, header, first):
    rows = [f"{n % 7},{n % 5}.5,{n % 3},{['red', 'blue'][n % 2]}" for n in range(40)]
    labelled = [f"{row},{n % 7 + n % 5}.5\n" for n, row in enumerate(rows)]
    (tmp_path / "t.csv").write_text(header.replace("\n", ",y\n") + "".join(labelled))
    (tmp_path / "new.csv").write_text(header + "\n".join([first, *rows[:9]]))
    assert outfold("fit", "t.csv", "--target", "last", "--max-models", 1)[0] == 0
    assert len(outfold("predict", "t.outfold", "new.csv")[1].splitlines()) == 11


def saved(workbook):
    workbook.save(content := io.BytesIO())
    return content.getvalue()


def with_rows(*rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook


def test_merged_cells_fill_their_range_but_a_title_does_not(read):
    workbook = with_rows(
        ["Sales"], ["region", "a", "b"], ["north", 1, 2], [None, 3, 4], ["south", 5]
    )
    for cells in ("A1:C1", "A3:A4", "B5:C5"):
        workbook.active.merge_cells(cells)
    assert read(saved(workbook)).to_dict("list") == {
        "region": ["north", "north", "south"],
        "a": [1, 3, 5],
        "b": [2, 4, 5],
    }


def test_the_first_visible_sheet_is_read(read):
    workbook = with_rows(["secret"], [1])
    workbook.active.sheet_state = "hidden"
    workbook.active = workbook.create_sheet("shown")
    workbook.active.append(["x"]), workbook.active.append([2])
    assert read(saved(workbook)).to_dict("list") == {"x": [2]}


def test_errors_and_formulas_with_no_value_are_counted(read):
    workbook = with_rows(["a", "b"], [1, "#DIV/0!"], [2, "=A3*2"], [3, "=A4*2"], [4, 8])
    assert read(saved(workbook))["b"].count() == 1
    assert "such as #DIV/0!, count as missing: 1" in read.notes
    assert "no saved value count as missing: 2" in read.notes


def test_a_stray_far_cell_is_named(read):
    workbook = with_rows(["a", "b"], [1, 2])
    workbook.active["CV999999"] = 1
    with pytest.raises(ValueError, match="column CV and row 999,999"):
        read(saved(workbook))


def test_xls_and_ods_are_read(read):
    table = pd.DataFrame({"town": ["Nîmes", "Köln"], "size": [1.234, 5.678]})
    old = xlwt.Workbook()
    sheet = old.add_sheet("data")
    for row, cells in enumerate([list(table), *table.to_numpy()]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    table.to_excel(ods := io.BytesIO(), engine="odf", index=False)
    for content in (saved(old), ods.getvalue()):
        assert read(content).to_dict("list") == table.to_dict("list")


def test_predictions_are_written_to_a_workbook_with_text_kept_as_text(outfold, tmp_path):
    X = pd.DataFrame({"x": np.arange(30) % 7})
    AutoStackRegressor(None, max_models=1).fit(X, 2 * X["x"]).save(tmp_path / "model")
    (tmp_path / "new.csv").write_text("id,x\n=1+1,1\n007,2\n")
    assert outfold("predict", "model", "new.csv", "--keep", "id", "--out", "out.xlsx")[0] == 0

    rows = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active)[1:]
    assert [(key.value, key.data_type) for key, _ in rows] == [("=1+1", "s"), ("007", "s")]
    assert [value.value for _, value in rows] == pytest.approx([2, 4], abs=1e-3)
