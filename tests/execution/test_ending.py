"""Nothing outlives a process that is ended."""

import subprocess
import sys
import time
from unittest import mock

import numpy as np
import psutil
import pytest

from outfold import AutoStackRegressor

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="needs signals")]
WITH_A_WORKER = """
import time
from outfold.execution.worker import Worker
worker = Worker(None, 1, [])
while not worker.is_ready():
    time.sleep(0.05)
print("ready", flush=True)
time.sleep(100)
"""


def wait_until(is_done, seconds=60):
    deadline = time.monotonic() + seconds
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_workers_end_when_their_parent_is_killed():
    command = [sys.executable, "-c", WITH_A_WORKER]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        assert parent.stdout.readline() == b"ready\n"
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert children
    wait_until(lambda: all(map(has_ended, children)), 30)


def test_sigterm_leaves_no_scratch_file(tmp_path):
    X = np.arange(30.0)[:, None] % 7
    AutoStackRegressor(None, max_models=1).fit(X, np.arange(30) % 7 + np.arange(30) % 5).save(
        tmp_path / "model"
    )
    (tmp_path / "rows.csv").write_text("1.5\n2.5\n" * 3_000_000)
    command = [sys.executable, "-m", "outfold", "predict", "model", "rows.csv", "--out", "out.csv"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        wait_until(lambda: any(tmp_path.glob(".*.part")))
        process.terminate()
    assert sorted(each.name for each in tmp_path.iterdir()) == ["model", "rows.csv"]


def test_an_asynchronous_client_is_refused():
    distributed = pytest.importorskip("distributed")
    client = mock.Mock(spec=distributed.Client, asynchronous=True)
    model = AutoStackRegressor(None, max_models=1, client=client)
    with pytest.raises(ValueError, match="asynchronous=False"):
        model.fit(np.arange(30.0)[:, None] % 7, np.arange(30) % 5)
