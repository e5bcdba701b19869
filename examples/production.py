"""A model for production: validated in time order, within a latency budget, and retrained later.

With no arguments it makes up a small table. For your own: production.py FILE TARGET TIME_COLUMN
"""

import json
import subprocess
import sys
import tempfile
from contextlib import chdir

import numpy as np
import pandas as pd

from outfold import AutoStackRegressor, read_table

SERVICE = """
import json, sys, outfold
model = outfold.load("model.outfold")
for request in json.load(sys.stdin):
    low, high = model.predict_interval(request, coverage=0.9)[0]
    print(f"The service says {model.predict(request)[0]:.0f}, from {low:.0f} to {high:.0f}.")
"""


def made_up_rentals(n_rows=1500):
    random = np.random.default_rng(0)
    times = pd.date_range("2024-01-01", periods=n_rows, freq="5h")
    warmth, is_wet = random.normal(12, 6, n_rows), random.random(n_rows) < 0.2
    usual = np.exp(4 + np.sin(times.hour / 4) + warmth / 20 - is_wet)
    columns = {"time": times, "warmth": warmth, "sky": np.where(is_wet, "rain", "dry")}
    return pd.DataFrame(columns | {"rentals": random.poisson(usual)})


def ship(rows, target, time_column, seconds):
    X = rows.sort_values(time_column, kind="stable")
    y, known = X.pop(target), len(X) * 4 // 5
    model = AutoStackRegressor(seconds, time_column=time_column).fit(X[:known], y[:known])
    print(model.frontier().round(2).to_string(index=False))

    model = model.recombine(max_latency_ms=2)
    print(f"One row takes {model.latency_ms_:.2f} ms. Expected on later rows: {model.estimate_}")
    print(model.evaluate(X[known:], y[known:]))
    model.report("report.html")
    model.save("model.outfold")

    requests = X[known:][:2].to_json(orient="records", date_format="iso")
    service = subprocess.run(
        [sys.executable, "-c", SERVICE],
        input=requests,
        text=True,
        stdout=subprocess.PIPE,
        check=True,
    )
    print(service.stdout, end="")
    print("The fitted model says", model.predict(json.loads(requests)).round().tolist())

    retrained = AutoStackRegressor(from_recipe=model.recipe("recipe.json")).fit(X, y)
    print(f"Retrained on {len(X):,} rows: {retrained.estimate_}")


if __name__ == "__main__":
    job = made_up_rentals(), "rentals", "time", 1.5
    if len(sys.argv) == 4:
        job = read_table(sys.argv[1], target=sys.argv[2]), sys.argv[2], sys.argv[3], 10
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        ship(*job)
