"""Tables and a plot from a folder of finished runs: `python -m benchmarks.summary FOLDER`."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import serving
from benchmarks.timing import markdown

REFERENCE_BUDGET = 60
SHORT_NAMES = {
    "autogluon_best_quality_v150": "AutoGluon best",
    "autogluon_medium_quality": "AutoGluon medium",
    "h2o_automl": "H2O",
    "auto_sklearn": "auto-sklearn",
    "flaml": "FLAML",
    "lightgbm": "LightGBM",
}


def read_runs(folder: Path, recorded: Path | None) -> pd.DataFrame:
    runs = pd.DataFrame([json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))])
    runs["stem"] = [path.with_suffix("") for path in sorted(folder.glob("*.json"))]
    runs["name"] = runs["system"].replace(SHORT_NAMES)
    if recorded is not None:
        earlier = pd.read_csv(recorded).assign(seed=0)
        earlier["name"] = earlier["system"].replace(SHORT_NAMES) + " (recorded)"
        runs = pd.concat([runs, earlier[earlier["dataset"].isin(runs["dataset"])]])
    runs["run"] = runs["name"] + " " + runs["budget"].map("{:g} s".format)
    runs["is_ours"] = runs["system"] == "outfold"
    return runs.sort_values(["is_ours", "name", "budget"], ascending=[False, True, True])


def head_to_head(losses: pd.DataFrame, ours: list[str], peers: list[str]) -> pd.DataFrame:
    rows = []
    for peer in peers:
        row = {"against": peer}
        for run in ours:
            ratios = (losses[run] / losses[peer]).dropna()
            mean = np.exp(np.log(ratios).mean())
            row[run] = f"{(ratios < 1).sum()}/{len(ratios)}, {ratios.median():.3f}, {mean:.3f}"
        rows.append(row)
    return pd.DataFrame(rows)


def costs(runs: pd.DataFrame) -> pd.DataFrame:
    by_run = runs.dropna(subset="stem").groupby("run", sort=False)
    table = {
        "median fit s": by_run["fit_s"].median().round(1),
        "longest fit s": by_run["fit_s"].max().round(2),
        "median batch s": by_run["predict_s"].median().round(2),
        "median row ms": by_run["row_ms"].median().round(1),
        "median MB": by_run["rss_mb"].median().round(),
        "peak MB": by_run["rss_mb"].max().round(),
    }
    return pd.DataFrame(table).reset_index()


def shortfalls(runs: pd.DataFrame) -> pd.DataFrame:
    """Where a peer won at the reference budget, and two paired standard errors of the gap."""
    rows = []
    for (dataset, _), same in runs[runs["budget"] == REFERENCE_BUDGET].groupby(["dataset", "seed"]):
        same = same.dropna(subset="loss").sort_values("loss")
        if not same["is_ours"].any() or same["is_ours"].iloc[0]:
            continue
        best, ours = same.iloc[0], same[same["is_ours"]].iloc[0]
        row = {
            "table": dataset,
            "best peer": best["name"],
            "gap %": 100 * (ours.loss / best.loss - 1),
        }
        # Recorded runs have no row losses, so the error comes from the best peer that ran here.
        for stem in same.loc[~same["is_ours"], "stem"].dropna()[:1]:
            mine, theirs = np.load(f"{ours['stem']}.npy"), np.load(f"{stem}.npy")
            error = np.std(mine - theirs) / np.sqrt(len(mine)) / theirs.mean()
            row["two errors %"] = 100 * error * (1 if ours["task"] == "regression" else 2)
        rows.append(row)
    return pd.DataFrame(rows).round(2)


def plot(runs: pd.DataFrame, losses: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    complete = losses.dropna(axis=1)
    excess = 100 * (complete.div(complete.min(axis=1), axis=0).median() - 1)
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    points = runs[runs["run"].isin(complete)].drop_duplicates("run")
    for (name, line), marker in zip(points.groupby("name", sort=False), "os^Dv<>PX*", strict=False):
        axes.plot(line["budget"], excess[line["run"]], marker=marker, label=name)
    budgets = sorted(points["budget"].unique())
    axes.set(
        xscale="log", xlabel="time budget, seconds", ylabel="median loss above the best run, %"
    )
    axes.set_xticks(budgets, [f"{budget:g}" for budget in budgets])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize="small")
    figure.savefig(path, dpi=130)


def write_summary(folder: Path, recorded: Path | None = None) -> None:
    runs = read_runs(folder, recorded)
    losses = runs.pivot(index=["dataset", "seed"], columns="run", values="loss")[
        runs["run"].unique()
    ]
    ours, peers = (list(runs[runs["is_ours"] == side]["run"].unique()) for side in (True, False))
    sections = {
        "Tables won, median loss ratio, geometric mean ratio": head_to_head(losses, ours, peers),
        "Time and memory": costs(runs),
        "Where a peer won at equal time": shortfalls(runs),
        "Losses": losses.reset_index(),
    }
    if "limits" in runs and (runs["system"] == serving.PEER).any():
        sections |= serving.tables(runs.dropna(subset="stem"))
    if "failure" in runs:
        sections["Failures"] = runs.dropna(subset="failure")[["dataset", "run", "failure"]]
    text = "\n".join(f"## {title}\n\n{markdown(table)}\n" for title, table in sections.items())
    (folder / "summary.md").write_text(text, encoding="utf-8")
    plot(runs, losses, folder / "loss-against-time.png")
    print(text)


if __name__ == "__main__":
    write_summary(*map(Path, sys.argv[1:]))
