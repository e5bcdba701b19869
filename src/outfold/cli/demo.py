"""`outfold demo`: the main job from file to file, in a folder that is removed afterwards."""

import tempfile
from contextlib import chdir
from pathlib import Path

import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import accuracy_score, log_loss
from sklearn.model_selection import train_test_split

from outfold.cli.fit_files import FitJob
from outfold.cli.fitting import fit_file
from outfold.cli.predicting import PredictJob, predict_file
from outfold.cli.terminal import say


def run_demo(seconds: float) -> None:
    cancer = load_breast_cancer(as_frame=True)
    rows = cancer.data.assign(diagnosis=cancer.target_names[cancer.target])
    train, test = train_test_split(rows, test_size=0.25, random_state=0, stratify=rows["diagnosis"])
    model, answers = Path("cancer.outfold"), Path("predictions.csv")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        train.to_csv("train.csv", index=False)
        test.drop(columns="diagnosis").to_csv("test.csv", index=False)
        say(f"$ outfold fit train.csv --target diagnosis --time {seconds:g} --out {model}")
        fit_file(FitJob(Path("train.csv"), ["diagnosis"], model, {"time_budget": seconds}))
        say(f"\n$ outfold predict {model} test.csv --out {answers}")
        predict_file(PredictJob(model, Path("test.csv"), answers))
        predictions = pd.read_csv(answers)
    print(predictions.head().round(4).to_string(index=False))
    loss = log_loss(test["diagnosis"], predictions["probability_malignant"])
    accuracy = accuracy_score(test["diagnosis"], predictions["prediction"])
    print(f"\nOn {len(test)} rows that it never saw: log_loss {loss:.4f}, accuracy {accuracy:.4f}.")
