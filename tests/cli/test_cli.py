import gzip
import io
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from outfold import AutoStackClassifier, AutoStackRegressor

ROWS = 90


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
        (["fit", "pets.csv", "--target", "pet", "--ignore", "cod"], "did you mean 'code'"),
        (["fit", "pets.csv", "--target", "pet", "--test", "absent.csv"], "No such file"),
        (["fit", "pets.csv", "--target", "pet", "--sheet", "2"], "not a workbook"),
        (["fit", "pets.csv", "--target", "pet", "--task", "regression"], "should hold numbers"),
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


def test_importing_and_asking_for_help_load_nothing_heavy():
    program = (
        "import sys, outfold.cli.app as cli\n"
        "cli.app(['--help'], standalone_mode=False)\n"
        "print(sorted({'numpy', 'pandas', 'sklearn'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.endswith("[]\n")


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


def fit_pets(outfold, *options):
    return outfold("fit", "pets.csv", "--target", "PET", "--max-models", 1, *options)


def test_fit_says_what_it_inferred_and_options_override_it(outfold):
    write_pets()
    _, _, messages = fit_pets(outfold)
    assert all(
        said in messages for said in ("(binary)", "number: weight", "category: code", "log_loss")
    )
    result = json.loads(fit_pets(outfold, "--category", "Weight", "--ignore", 2, "--json")[1])
    assert result["columns"] == {"weight": "category", "code": "ignored"}


def test_a_submission_is_one_command(outfold, tmp_path):
    write_pets()
    fit_pets(outfold)
    (tmp_path / "new.csv").write_text("Id;code;weight\n0042;7;26,0\n=1+1;A;5\n")

    columns = "Id,Animal=prediction,IsDog=probability_dog"
    header, first, second = outfold("predict", "pets.outfold", "new.csv", "--columns", columns)[
        1
    ].split()
    assert (header, first[:12], second[:10]) == ("Id,Animal,IsDog", "0042,dog,0.9", "'=1+1,cat,")

    outfold(
        "predict",
        "pets.outfold",
        "new.csv",
        "--keep",
        "id",
        "--coverage",
        0.9,
        "--out",
        "p.parquet",
    )
    written = pd.read_parquet("p.parquet")
    assert written[["Id", "prediction", "set"]].to_numpy().tolist() == [
        ["0042", "dog", "dog"],
        ["=1+1", "cat", "cat"],
    ]


def test_evaluate_show_and_report(outfold, tmp_path):
    write_sales("later.csv", seed=1)
    result, _ = fit_sales(outfold, "--max-models 1 --test later.csv")
    later = pd.read_csv("later.csv")
    predictions = pd.read_csv(
        io.StringIO(outfold("predict", "sales.outfold", "later.csv", "--coverage", 0.8)[1])
    )

    evaluation = json.loads(outfold("evaluate", "sales.outfold", "later.csv", "--json")[1])

    rmse = np.sqrt(np.mean((predictions["prediction"] - later["sold"]) ** 2))
    assert evaluation["score"]["value"] == pytest.approx(rmse) == result["test"]["score"]["value"]
    assert (predictions["low"] < predictions["high"]).all()
    assert (
        "90 of these 90 rows were used in training"
        in outfold("evaluate", "sales.outfold", "sales.csv")[2]
    )
    assert (
        json.loads(outfold("show", "sales.outfold", "--json")[1])["estimate"] == result["estimate"]
    )
    assert "Predicts 'sold' (regression), fitted on 90 rows" in outfold("show", "sales.outfold")[1]
    assert outfold("report", "sales.outfold")[0] == 0
    assert "Predicting" in (tmp_path / "sales.html").read_text(encoding="utf-8")
    later.assign(price=later["price"] * 100).to_csv("cents.csv", index=False)
    assert "drifted far from training" in outfold("predict", "sales.outfold", "cents.csv")[2]


def test_a_model_from_python_reads_files(outfold):
    X = pd.DataFrame({"on": [True, False] * 20, "zip": ["01", "01", "2", "2"] * 10})
    AutoStackClassifier(None, max_models=1).fit(X, (X["on"] | (X["zip"] == "01")).rename("y")).save(
        "frame"
    )
    AutoStackRegressor(None, max_models=1).fit(np.eye(3)[[0, 1, 2] * 9], [1, 2, 3] * 9).save(
        "array"
    )
    with open("a.csv", "w") as first, open("b.csv", "w") as second:
        first.write("zip,on,y\n1,FALSE,TRUE\n2,false,False\n2,TRUE,true\n")
        second.write("0,0,1\n")
    assert json.loads(outfold("evaluate", "frame", "a.csv", "--json")[1])["scores"]["accuracy"] == 1
    assert float(outfold("predict", "array", "b.csv")[1].split()[1]) == pytest.approx(3, abs=0.01)


def test_standard_input_to_a_pipe(outfold, tmp_path):
    write_pets(("chat", "хомяк"))
    fit_pets(outfold)
    command = [sys.executable, "-m", "outfold", "predict", "pets.outfold", "-"]
    ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run(
        command, input=gzip.compress(b"weight,code\n26,7\n"), capture_output=True, env=ascii_locale
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.decode().split()[1].startswith("хомяк,")


@pytest.mark.parametrize(
    "command", ["fit", "predict", "evaluate", "show", "report", "recipe", "demo"]
)
def test_every_command_has_help_with_an_example(outfold, command):
    assert f"Example: outfold {command}" in outfold(command, "--help")[1]


def test_positions_count_the_columns_of_the_file(outfold):
    rows = np.random.default_rng(0).integers(1, 5, size=(60, 4))
    np.savetxt("plain.data", rows, fmt="%d", delimiter=",")
    options = ["--target", 1, "--task", "regression", "--ignore", 3, "--max-models", 1, "--json"]
    result = json.loads(outfold("fit", "plain.data", *options)[1])
    assert (result["rows"], result["target"]) == (60, "column 1")
    assert result["columns"] == {"column 2": "number", "column 3": "ignored", "column 4": "number"}
    np.savetxt("later.data", rows[:, 1:], fmt="%d", delimiter=";")
    assert outfold("predict", "plain.outfold", "later.data") == outfold(
        "predict", "plain.outfold", "plain.data"
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["folds.csv", "--export-format", "csv"],
        ["pets.csv", "--export-test", "folds.csv", "--out", "folds.csv"],
    ],
)
def test_an_export_overwrites_no_input(outfold, tmp_path, arguments):
    write_pets()
    (tmp_path / "folds.csv").write_text(content := (tmp_path / "pets.csv").read_text())
    code, _, messages = outfold("fit", *arguments, "--target", "pet", "--export", ".")
    assert code == 1 and "overwrite" in messages
    assert (tmp_path / "folds.csv").read_text() == content


def test_predict_says_that_it_skips_a_blank_row_among_the_records(outfold, tmp_path):
    write_pets()
    outfold("fit", "pets.csv", "--target", "pet", "--max-models", 1)
    (tmp_path / "new.csv").write_text("weight,code\n5,A\n,\n25,A\n,\n")
    code, output, messages = outfold("predict", "pets.outfold", "new.csv")
    assert (code, output.count("\n")) == (
        0,
        3,
    ) and "Skipped 1 row with every cell blank" in messages
