"""Finding a text encoder's files, with no network."""

import errno
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from outfold.columns import sentences

hub = pytest.importorskip("huggingface_hub")
errors = pytest.importorskip("huggingface_hub.errors")
QUANTISED, FULL = sentences._NETWORKS[:2]


def find(monkeypatch, error):
    """On a hub that has the full network, and gives this error for the quantised one."""

    def download(_, name, local_files_only):
        if local_files_only:
            raise errors.LocalEntryNotFoundError("not in the cache")
        if name == QUANTISED:
            raise error
        return name

    monkeypatch.setattr(hub, "hf_hub_download", download)
    return sentences._find("some/encoder", sentences._NETWORKS, may_download=True)


def test_the_next_network_is_taken_if_the_hub_has_no_such_file(monkeypatch):
    assert find(monkeypatch, errors.RemoteEntryNotFoundError("", response=Mock())) == Path(FULL)


@pytest.mark.parametrize(
    "error",
    [
        errors.LocalEntryNotFoundError("Check your connection"),
        errors.GatedRepoError("Access is restricted", response=Mock()),
        errors.HfHubHTTPError("503 Service Unavailable", response=Mock()),
        OSError(errno.ENOSPC, "No space left on device"),
    ],
)
def test_a_failed_download_gives_its_cause_and_no_other_network(monkeypatch, error):
    with pytest.raises(ValueError, match="cannot be fetched") as caught:
        find(monkeypatch, error)
    assert str(error) in str(caught.value)


@pytest.mark.parametrize("may_download", [True, False])
def test_a_cached_network_is_found_offline(tmp_path, monkeypatch, may_download):
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path))
    repository, commit = tmp_path / "models--some--encoder", "a" * 40
    network, branch = repository / "snapshots" / commit / FULL, repository / "refs" / "main"
    for file in (network, branch):
        file.parent.mkdir(parents=True)
        file.write_text(commit)
    assert sentences._find("some/encoder", sentences._NETWORKS, may_download) == network


def test_a_missing_folder_is_called_that(tmp_path):
    with pytest.raises(ValueError, match="is not a folder"):
        sentences._find(str(tmp_path / "gone"), ["tokenizer.json"], may_download=False)


def test_weights_in_a_separate_file_are_refused(tmp_path, monkeypatch):
    onnx = pytest.importorskip("onnx")
    monkeypatch.setattr(pytest.importorskip("tokenizers"), "Tokenizer", Mock())
    network = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]>'
        "encoder (int64[1, n] input_ids) => (float[1, n, 4] states)"
        "{ states = Gather(weights, input_ids) }"
    )
    weights = onnx.numpy_helper.from_array(np.ones((500, 4), np.float32), "weights")
    network.graph.initializer.append(weights)
    (tmp_path / "tokenizer.json").touch()
    onnx.save(
        network, tmp_path / "model.onnx", save_as_external_data=True, location="model.onnx_data"
    )
    with pytest.raises(ValueError, match=r"no weights in a separate file.*External data"):
        sentences.open_encoder(str(tmp_path), may_download=True)
