"""`read_table` beside `pandas.read_csv`, each in a fresh process, on files of growing size."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.timing import markdown, watch

READERS = {
    "pandas": "from pandas import read_csv as read",
    "outfold": "from outfold import read_table as read",
}
TIMED = "import sys, timeit; print(timeit.timeit(lambda: read(sys.argv[1]), number=1))"


def sample(kind: str, n_rows: int = 40_000) -> pd.DataFrame:
    random = np.random.default_rng(0)
    columns = {f"x{n}": random.normal(size=n_rows).round(5) for n in range(10)}
    columns |= {f"n{n}": random.integers(10 ** (n + 1), size=n_rows) for n in range(5)}
    if kind == "mixed":
        columns["gaps"] = np.where(
            random.random(n_rows) < 0.2, np.nan, random.random(n_rows).round(2)
        )
        columns |= {
            f"w{n}": np.char.add("level ", random.integers(5**n, size=n_rows).astype(str))
            for n in (1, 2, 3, 4)
        }
        columns["day"] = np.datetime64("2020-01-01") + random.integers(999, size=n_rows).astype(
            "m8[D]"
        )
    return pd.DataFrame(columns)


def write(path: Path, frame: pd.DataFrame, megabytes: int) -> None:
    header, body = frame.to_csv(index=False).split("\n", 1)
    with open(path, "w") as file:
        file.writelines([header + "\n", *[body] * round(megabytes * 1e6 / len(body))])


def measure(reader: str, path: Path) -> dict[str, float]:
    return pd.DataFrame([run(reader, path) for _ in range(3)]).median().to_dict()


def run(reader: str, path: Path) -> dict[str, float]:
    command = [sys.executable, "-c", f"{READERS[reader]}; {TIMED}", path]
    process = psutil.Popen(command, stdout=subprocess.PIPE)
    peak = watch(process, limit=600)
    return {f"{reader} s": float(process.stdout.read()), f"{reader} MB": round(peak)}


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for kind in ("numbers", "mixed"):
            for megabytes in (50, 500):
                write(path, sample(kind), megabytes)
                rows.append(
                    {"columns": kind, "MB": megabytes}
                    | measure("pandas", path)
                    | measure("outfold", path)
                )
    table = pd.DataFrame(rows)
    print(markdown(table.assign(ratio=table["outfold s"] / table["pandas s"]).round(2)))


if __name__ == "__main__":
    main()
