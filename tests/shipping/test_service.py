"""`outfold serve`, as a real process on loopback; and the skops form that MLflow stores."""

import http.client
import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from outfold import AutoStackClassifier, AutoStackRegressor, StackRegressor

pytest.importorskip("uvicorn")
pytestmark = pytest.mark.xdist_group("service")
RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"size": RANDOM.normal(size=200), "town": RANDOM.choice(["a", "b"], 200)})
Y = X["size"] + (X["town"] == "a") + RANDOM.normal(size=200)
RECORD = {"size": 1.5, "town": "a"}


class Server:
    def __init__(self, model, folder):
        model.save(folder / "model")
        command = ["outfold", "serve", folder / "model", "--port", "0", "--max-request-mb", "0.01"]
        self.process = subprocess.Popen(
            [sys.executable, "-m", *command],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        lines = (re.search(r"http://127\.0\.0\.1:(\d+)", line) for line in self.process.stdout)
        self.port = int(next(filter(None, lines))[1])

    def ask(self, body=None, path="/predict", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        content = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request("GET" if body is None else "POST", path, content, headers)
        with connection.getresponse() as response:
            text = response.read()
        connection.close()
        return response.status, json.loads(text) if text.startswith((b"{", b"[")) else text

    def stop(self):
        self.process.terminate()
        return self.process.communicate()[0]


@pytest.fixture
def serve(tmp_path):
    servers = []

    def start(model):
        servers.append(Server(model, tmp_path))
        return servers[-1]

    yield start
    for each in servers:
        if each.process.returncode is None:
            each.stop()


def test_it_answers_good_records_refuses_bad_ones_and_logs_no_cell(serve):
    model = AutoStackRegressor(None, max_models=2).fit(X, Y)
    server = serve(model)

    status, answer = server.ask(RECORD, "/predict?coverage=0.8")
    assert (status, answer["prediction"]) == (200, pytest.approx(model.predict(RECORD)[0]))
    assert_allclose(answer["interval"], model.predict_interval(RECORD, 0.8)[0])
    for query in ("quantiles=0.1,0.5,0.9", "quantiles=0.1&quantiles=0.5,0.9"):
        quantiles = server.ask(RECORD, f"/predict?{query}")[1]["quantiles"]
        assert_allclose(quantiles, model.predict_quantiles(RECORD, [0.1, 0.5, 0.9])[0])
    many = server.ask(X[:50].to_dict("records"))[1]
    assert_allclose([each["prediction"] for each in many], model.predict(X[:50]))
    assert server.ask({"size": None, "town": "zqsecret"})[0] == 200
    for cell in ("zqsecret", [1, 2], {"a": 1}, 10**400):
        status, answer = server.ask(RECORD | {"size": cell})
        assert status == 422 and "'size'" in answer["error"], cell
    assert "'town'" in server.ask([RECORD, {"size": 1}])[1]["error"]
    bodies = [
        b"{zqsecret",
        b"\xff",
        b"[" * 9000,
        b"[]",
        b"3",
        b" " * 20_000,
        iter([b" " * 6000] * 2),
    ]
    assert [server.ask(each)[0] for each in bodies] == [400, 400, 400, 422, 422, 413, 413]
    assert server.ask(RECORD, "/predict?coverage=2")[0] == 422
    assert server.ask(RECORD, Host="elsewhere.example")[0] == 400
    assert server.ask(path="/health") == (200, {"status": "ok"})
    record = server.ask(path="/openapi.json")[1]["components"]["schemas"]["Record"]
    assert record["required"] == ["size", "town"]
    assert "zqsecret" not in server.stop()


def test_a_classifier_gives_probabilities_and_sets(serve):
    model = AutoStackClassifier(None, max_models=1).fit(X, (Y > 0).astype(int))
    answer = serve(model).ask(RECORD, "/predict?coverage=0.9")[1]
    expected = dict(zip("01", model.predict_proba(RECORD)[0], strict=True))
    assert answer["probabilities"] == pytest.approx(expected)
    assert (answer["prediction"], answer["set"]) == (1, model.predict_set(RECORD, 0.9)[0])


def test_columns_without_names_go_by_their_positions(serve):
    model = StackRegressor([("ridge", Ridge())]).fit(np.column_stack([X["size"], Y**2]), Y)
    answer = serve(model).ask({"1": 4, "0": 1})[1]
    assert answer["prediction"] == pytest.approx(model.predict([[1, 4]])[0])


def test_skops_needs_to_trust_only_the_models_own_class():
    model = AutoStackRegressor(None, max_models=3).fit(X, Y)
    content = skops.io.dumps(model)
    kind = f"{type(model).__module__}.{type(model).__name__}"
    assert skops.io.get_untrusted_types(data=content) == [kind]
    assert_array_equal(skops.io.loads(content, trusted=[kind]).predict(X), model.predict(X))


@pytest.mark.parametrize("command", ["predict model rows.csv", "show model"])
def test_a_command_that_only_uses_a_model_imports_nothing_that_fitting_needs(command, tmp_path):
    AutoStackRegressor(None, max_models=5).fit(X, Y**2).save(tmp_path / "model")
    X[:1].to_csv(tmp_path / "rows.csv", index=False)
    arguments = [sys.executable, "-X", "importtime", "-m", "outfold", *command.split()]
    run = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "pandas" in run.stderr
    assert not re.findall(r"\| +(sklearn|lightgbm|scipy|clevercsv)$", run.stderr, re.M)
