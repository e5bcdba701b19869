import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from outfold import read_table
from outfold.cli.app import main

ROWS = 90


@pytest.fixture
def outfold(capsys, monkeypatch, tmp_path):
    """Runs the command in an empty folder, and returns its exit code, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["outfold", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def write_pets(labels=("cat", "dog"), **csv_options):
    kind = np.arange(ROWS) % 2
    columns = {"weight": 5 + 20 * kind + np.arange(ROWS) % 3, "code": ["007", "7", "A"] * 30}
    pd.DataFrame(columns | {"pet": np.array(labels)[kind]}).to_csv(
        "pets.csv", index=False, **csv_options
    )


def test_fit_then_predict(outfold):
    write_pets(sep=";")
    code, out, _ = outfold("fit", "pets.csv", "--target", "pet", "--time", 1, "--json")
    result = json.loads(out)
    assert (code, result["rows"], result["task"], result["classes"]) == (
        0,
        ROWS,
        "binary",
        ["cat", "dog"],
    )
    assert result["columns"] == {"weight": "number", "code": "category"}
    assert result["estimate"]["value"] < 0.2

    pd.DataFrame({"code": ["7", ""], "weight": [26, 5]}).to_csv("new.csv", index=False)
    code, out, _ = outfold("predict", "pets.outfold", "new.csv")
    predictions = pd.read_csv(io.StringIO(out))
    assert predictions.columns.tolist() == ["prediction", "probability_cat", "probability_dog"]
    assert predictions["prediction"].tolist() == ["dog", "cat"]


@pytest.mark.parametrize(
    ("labels", "written"), [(("0", "1"), "0"), (("01", "02"), "01"), (("-", "+"), "-")]
)
def test_labels_come_back_as_they_were_written(outfold, labels, written):
    write_pets(labels)
    outfold("fit", "pets.csv", "--target", "pet", "--time", 0.3)
    assert (
        outfold("predict", "pets.outfold", "pets.csv")[1].splitlines()[1].split(",")[0] == written
    )


def test_users_text_acts_on_neither_spreadsheet_nor_terminal(outfold):
    write_pets(("=1+1", "dog"))
    pd.read_csv("pets.csv").assign(**{"\x1b[2J[bold]": 1}).to_csv("pets.csv", index=False)

    _, out, messages = outfold("fit", "pets.csv", "--target", "pet", "--time", 0.3)
    assert "\x1b" not in out + messages
    assert r"\x1b[2J[bold]" in messages

    _, out, messages = outfold("predict", "pets.outfold", "pets.csv")
    assert out.splitlines()[1].startswith("'=1+1,")
    assert "apostrophe" in messages
    assert (
        outfold("predict", "pets.outfold", "pets.csv", "--exact")[1]
        .splitlines()[1]
        .startswith("=1+1,")
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "pets.csv", "--target", "pets"], "no column 'pets' (did you mean 'pet'?)"),
        (["fit", "absent.csv", "--target", "pet"], "absent.csv: No such file"),
        (["fit", "pets.csv", "--target", "pet", "--out", "pets.csv"], "would overwrite the input"),
        (["fit", "pets.csv", "--target", "pet", "--out", "no/model"], "does not exist"),
        (["predict", "pets.csv", "pets.csv"], "not an outfold model"),
    ],
)
def test_a_mistake_gets_one_line(outfold, arguments, message):
    write_pets()
    code, out, messages = outfold(*arguments)
    assert (code, out, len(messages.splitlines())) == (1, "", 1)
    assert message in messages


def test_the_demo_runs(outfold):
    code, out, _ = outfold("demo", "--time", 1)
    assert code == 0
    assert float(out.rpartition("accuracy ")[2].strip().rstrip(".")) > 0.9


def test_the_bank_file(outfold, shared):
    bank = shared / "raw" / "bank.csv"
    result = json.loads(outfold("fit", bank, "--target", "y", "--time", 2, "--json")[1])
    assert (result["rows"], result["classes"]) == (4521, ["no", "yes"])
    assert outfold("predict", "bank.outfold", bank, "--out", "out.csv")[0] == 0
    assert (pd.read_csv("out.csv")["prediction"] == pd.read_csv(bank, sep=";")["y"]).mean() > 0.89


def test_importing_and_asking_for_help_load_nothing_heavy():
    program = (
        "import sys, outfold.cli.app as cli\n"
        "cli.app(['--help'], standalone_mode=False)\n"
        "print(sorted({'numpy', 'pandas', 'sklearn'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.endswith("[]\n")


def test_cells_are_typed_by_the_whole_column(tmp_path):
    (tmp_path / "t.csv").write_text("n,code,word,day\n1.5,007,NA,2021-02-01\nNA,8,b,\n")
    table = read_table(tmp_path / "t.csv")
    assert table.iloc[0].tolist() == [1.5, "007", "NA", pd.Timestamp("2021-02-01", tz="UTC")]
    assert table.iloc[1].isna().tolist() == [True, False, False, True]


def test_a_line_with_too_many_cells_is_refused_not_dropped(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,2\n3,4\n5,6,7\n8,9\n")
    with pytest.raises(ValueError, match="line 4"):
        read_table(tmp_path / "t.csv")


def write_sales(name, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"price": random.random(ROWS), "adverts": random.random(ROWS)})
    table["sold"] = 10 - 5 * table["price"] + 3 * table["adverts"]
    table.assign(week=np.arange(ROWS) // 3, part=np.arange(ROWS) % 3 + 1).to_csv(name, index=False)


def fit_sales(outfold, options):
    write_sales("sales.csv")
    code, out, messages = outfold(
        "fit", "sales.csv", "--target", "sold", "--json", *options.split()
    )
    assert code == 0, messages
    result = json.loads(out)
    return result, {row["name"]: row for row in result["leaderboard"]}


@pytest.mark.parametrize(
    ("options", "fits", "ignored"),
    [
        ("--folds 4", 5, []),
        ("--fold-column part", 4, ["part"]),
        ("--weight-column part --group-column week", 6, ["week", "part"]),
        ("--time-column week --folds 2", 3, []),
        ("--validation later.csv", 2, []),
    ],
)
def test_options_for_splitting(outfold, options, fits, ignored):
    write_sales("later.csv", seed=1)
    result, board = fit_sales(outfold, f"--max-models 1 {options}")
    assert board["linear"]["fits"] == fits
    assert [name for name, kind in result["columns"].items() if kind == "ignored"] == ignored


def test_options_for_the_search(outfold):
    options = "--include sklearn,glm --exclude sklearn_forest --max-models 4 --max-members 1"
    limits = "--max-seconds-per-model 30 --max-megabytes-per-model 500"
    result, board = fit_sales(outfold, f"{options} {limits} --metric pinball:0.8 --folds 2")
    assert {"glm", "svm", "stack_chosen"} < set(board) - {"sklearn_forest"} == set(board)
    assert [row["weight"] for row in board.values() if row["weight"]] == [1]
    assert result["estimate"]["metric"] == "pinball:0.8"


def test_a_row_is_extracted_and_its_recipe_is_fitted_again(outfold):
    fit_sales(outfold, "--max-models 2 --extract lightgbm --decreasing price --increasing adverts")
    assert outfold("recipe", "sales.outfold", "--out", "recipe.json")[0] == 0
    recipe = json.loads(outfold("recipe", "sales.outfold")[1])
    first = outfold("predict", "sales.outfold", "sales.csv")[1]

    _, board = fit_sales(outfold, "--recipe recipe.json")

    assert recipe["monotone"] == {"adverts": 1, "price": -1}
    assert [name for name in board if not name.startswith("stack")] == ["lightgbm"]
    assert outfold("predict", "sales.outfold", "sales.csv")[1] == first
