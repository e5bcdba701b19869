"""The public files of ../shared/raw, with the rows, classes and kinds that their README gives."""

import json

import pandas as pd
import pytest

pytestmark = pytest.mark.slow
CASES = {
    "bank.csv": ("y", 4521, ["no", "yes"], {"job": "category", "pdays": "number"}),
    "adult.data": ("15", 8000, ["<=50K", ">50K"], {"column 1": "number", "column 2": "category"}),
    "Telco-Customer-Churn.csv": (
        "churn",
        7043,
        ["No", "Yes"],
        {"TotalCharges": "number", "customerID": "ignored"},
    ),
    "train.csv": (
        "SalePrice",
        1460,
        None,
        {"Id": "ignored", "LotFrontage": "number", "Alley": "category"},
    ),
    "Consumo_cerveja.csv": (
        "last",
        365,
        None,
        {"Data": "datetime", "Temperatura Media (C)": "number"},
    ),
    "SeoulBikeData.csv": (
        "Rented Bike Count",
        8760,
        None,
        {"Date": "datetime", "Temperature(°C)": "number"},
    ),
    "Real estate valuation data set.xlsx": (
        "Y house price of unit area",
        414,
        None,
        {"No": "ignored"},
    ),
    "garments_worker_productivity.csv": (
        "actual_productivity",
        1197,
        None,
        {"date": "datetime", "wip": "number"},
    ),
    "Algerian_forest_fires_dataset_UPDATE.csv": (
        "Classes",
        244,
        ["fire", "not fire"],
        {"DC": "number", "FWI": "number"},
    ),
    "auto-mpg.data": ("1", 398, None, {"column 4": "number", "column 8": "number"}),
    "ibovespa.csv": ("Último", 4999, None, {"Data": "datetime", "Vol.": "number"}),
    "financial_sample.csv": ("Profit", 700, None, {"Discounts": "number", "Date": "datetime"}),
    "btw21_strukturdaten.csv": ("Arbeitslosenquote Februar 2021 - insgesamt", 316, None, {}),
}


@pytest.mark.parametrize("name", CASES)
def test_a_real_file_fits_and_predicts(outfold, shared, name):
    (target, n_rows, classes, kinds), path = CASES[name], shared / "raw" / name
    command = ["fit", path, "--target", target, "--max-models", 1, "--out", "model", "--json"]
    command += ["--shuffle"]  # one linear model need not beat a constant on later rows
    command += ["--day-first"] * (name == "financial_sample.csv")

    code, out, messages = outfold(*command)

    assert code == 0, messages
    result = json.loads(out)
    assert (result["rows"], result["classes"]) == (n_rows, classes)
    assert kinds.items() <= result["columns"].items()
    assert result["estimate"]["beats_baseline"]
    assert outfold("predict", "model", path, "--out", "out.csv")[0] == 0
    assert len(pd.read_csv("out.csv")) == n_rows
    assert "rows were used in training" in outfold("evaluate", "model", path)[2]
