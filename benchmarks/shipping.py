"""Export each table's default model to ONNX, and put one model's service under load on loopback."""

import argparse
import http.client
import json
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.protocol import Split, load_later_split, load_split, read_manifest
from benchmarks.regret import fit
from benchmarks.systems import median_ms
from benchmarks.timing import markdown
from outfold.extras import onnx_session
from outfold.shipping.onnx_export import feed_of

MOST_ROWS = 3000
N_CLIENTS, N_REQUESTS = 4, 1000  # for each client, in each of five rounds


def exported(model, split: Split, path: Path) -> dict:
    start = time.perf_counter()
    try:
        model.to_onnx(path)
    except ValueError as error:
        return {"refused": str(error)[:100]}
    seconds, session = time.perf_counter() - start, onnx_session(path.read_bytes(), "onnx")
    types = {each.name: object if "string" in each.type else float for each in session.get_inputs()}
    rows = split.X_test[:MOST_ROWS]
    feed = feed_of(types, [], rows)
    predict = model.predict if split.task == "regression" else model.predict_proba
    expected = predict(rows).reshape(len(rows), -1)
    singles = [{name: cells[[at]] for name, cells in feed.items()} for at in range(50)]
    return {
        "export s": round(seconds, 1),
        "largest gap / spread": np.abs(session.run(None, feed)[-1] - expected).max()
        / expected.std(0).max(),
        "ONNX ms": round(median_ms(lambda row: session.run(None, row), singles), 2),
        "dict ms": round(median_ms(predict, rows[:50].to_dict("records")), 2),
    }


def under_load(model, split: Split, folder: Path) -> dict:
    """One request in ten is bad, and one in a hundred too large."""
    model.save(folder / "model")
    records = json.loads(split.X_test[:100].to_json(orient="records", date_format="iso"))
    expected = model.predict(records).tolist()
    command = ["outfold", "serve", folder / "model", "--port", "0", "--max-request-mb", "0.05"]
    server = psutil.Popen([sys.executable, "-m", *command], stderr=subprocess.PIPE, text=True)
    port = int(next(filter(None, (re.search(r":(\d+) ", line) for line in server.stderr)))[1])

    def ask(connection, body, path="/predict"):
        connection.request("POST" if body else "GET", path, body)
        response = connection.getresponse()
        return response.status, json.loads(response.read())

    def client(_) -> Counter:
        connection, outcomes = http.client.HTTPConnection("127.0.0.1", port), Counter()
        for number in range(N_REQUESTS):
            at = number % len(records)
            wanted = 413 if at == 0 else 422 if at % 10 == 1 else 200
            body = {413: " " * 60_000, 422: '{"other": 1}', 200: json.dumps(records[at])}[wanted]
            status, answer = ask(connection, body.encode())
            is_right = (
                status != 200
                or answer["prediction"] == expected[at]
                or np.isclose(answer["prediction"], expected[at])
            )
            outcomes["right" if status == wanted and is_right else "wrong"] += 1
        return outcomes

    try:
        outcomes, megabytes = Counter(), []
        for _ in range(5):
            with ThreadPoolExecutor(N_CLIENTS) as threads:
                outcomes = sum(threads.map(client, range(N_CLIENTS)), outcomes)
            megabytes.append(round(server.memory_info().rss / 1e6, 1))
        one, bodies = (
            http.client.HTTPConnection("127.0.0.1", port),
            [json.dumps(r).encode() for r in records],
        )
        return {
            **outcomes,
            "MB after each round": megabytes,
            "request ms": median_ms(lambda body: ask(one, body), bodies * 3),
            "empty route ms": median_ms(lambda _: ask(one, None, "/health"), bodies * 3),
            "predict ms": median_ms(model.predict, records * 3),
        }
    finally:
        server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder with manifest.csv and NAME.parquet files")
    parser.add_argument("--time", type=Path, help="such a folder of tables in time order")
    parser.add_argument("--tables", nargs="+", help="default: all; the last one is also served")
    parser.add_argument("--budget", type=float, default=6)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    loads = dict.fromkeys(
        read_manifest(options.time) if options.time else (), (load_later_split, options.time, 0.8)
    )
    loads |= dict.fromkeys(read_manifest(options.data), (load_split, options.data, 0))
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in options.tables or loads:
            load, source, where = loads[name]
            split = load(source, name, where)
            model = fit(split, options.budget, 0)
            rows.append({"table": name} | exported(model, split, Path(folder, "model.onnx")))
        print(markdown(pd.DataFrame(rows)), flush=True)
        print(name, under_load(model, split, Path(folder)))


if __name__ == "__main__":
    main()
