"""Sentence embeddings from a pretrained encoder, run by ONNX Runtime."""

import hashlib
import math
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outfold import sparse
from outfold.arrays import Array, sample_rows
from outfold.columns.text import documents
from outfold.extras import import_extra, onnx_session, require_extra

_NETWORKS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_TOKEN_LIMITS = (256, 128, 96, 64, 48, 32, 24, 16, 12)
_CHARACTERS_PER_TOKEN = 12  # at most, in all but odd text
_TEXTS_TO_TIME = 12
_MOST_REMEMBERED = 20_000  # texts, since explanations ask for the same ones many times


class _Encoder:
    def __init__(self, source: str, may_download: bool) -> None:
        require_extra("onnxruntime", "text")
        tokenizers = import_extra("tokenizers", "text")
        files = [_find(source, names, may_download) for names in (["tokenizer.json"], _NETWORKS)]
        vocabulary, network = (each.read_bytes() for each in files)
        self.digest = hashlib.sha256(vocabulary + network).hexdigest()
        self._tokenizer = tokenizers.Tokenizer.from_str(vocabulary.decode()).compile()
        try:
            self._session = onnx_session(network, "text")
        except Exception as error:  # ONNX Runtime's errors have no other base
            raise ValueError(
                f"The text encoder {source!r} cannot be used: {files[1].name} must be one whole "
                "ONNX file, with no weights in a separate file such as model.onnx_data. "
                f"ONNX Runtime says: {error}"
            ) from error
        self._inputs = [each.name for each in self._session.get_inputs()]
        self.remembered = lru_cache(_MOST_REMEMBERED)(self.embed)

    def embed(self, text: str, most_tokens: int) -> Array:
        """One text at a time, as a quantised network's answers depend on the rest of a batch."""
        text = text[: most_tokens * _CHARACTERS_PER_TOKEN].encode(errors="replace").decode()
        tokens = self._tokenizer.encode(text, padding=None, truncation=None).ids
        ids = np.array([tokens[:-1][: most_tokens - 1] + tokens[-1:]], np.int64)
        given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        states = self._session.run(None, {name: given[name] for name in self._inputs})[0][0]
        mean = np.atleast_2d(states).mean(axis=0, dtype=np.float32)
        return mean / max(np.linalg.norm(mean), 1e-12)


def _find(source: str, names: Sequence[str], may_download: bool) -> Path:
    """The first of these files that the encoder has."""
    cure = (
        "Name a folder, or a model on the Hugging Face hub, with tokenizer.json and an ONNX file."
        if may_download
        else "To download it, or to say where it is, pass `text_encoder` when you load the model."
    )
    if Path(source).is_dir():
        found = next(filter(Path.is_file, (Path(source, name) for name in names)), None)
    else:
        hub = import_extra("huggingface_hub", "text")
        try:
            found = _from_hub(hub, source, names, may_download)
        except hub.errors.HFValidationError:
            raise ValueError(f"The text encoder {source!r} is not a folder. {cure}") from None
        except Exception as error:  # the hub passes on those of its HTTP client and of the disk
            raise ValueError(
                f"The text encoder {source!r} cannot be fetched: {str(error).rstrip('.')}. {cure}"
            ) from error
    if found is None:
        raise ValueError(
            f"The text encoder {source!r} has no {names[-1]} that can be found. {cure}"
        )
    return found


def _from_hub(hub: Any, source: str, names: Sequence[str], may_download: bool) -> Path | None:
    for at, name in enumerate(names):
        try:
            return Path(hub.hf_hub_download(source, name, local_files_only=not may_download))
        except hub.errors.RemoteEntryNotFoundError:
            continue
        except hub.errors.LocalEntryNotFoundError:
            if not may_download:
                continue
            # The hub is out of reach and may have this file, so only the cache can stand in.
            if cached := _from_hub(hub, source, names[at + 1 :], may_download=False):
                return cached
            raise
    return None


_opened: dict[str, _Encoder] = {}  # by source, so that no model holds one, or the texts in it


def open_encoder(source: str, may_download: bool) -> _Encoder:
    """`may_download` is for when the user has just named it. Its files are then read afresh."""
    if may_download or source not in _opened:
        _opened[source] = _Encoder(source, may_download)
    return _opened[source]


@dataclass
class Sentences:
    """The mean of the encoder's states over a cell's first tokens, scaled to a length of 1."""

    source: str  # a folder, or a name on the hub
    digest: str  # of its files
    most_tokens: int
    width: int
    n_threads: int

    def encode(self, column: pd.Series) -> Any:
        encoder = open_encoder(self.source, may_download=False)
        if encoder.digest != self.digest:
            raise ValueError(
                f"The text encoder {self.source!r} is not the one that the model was fitted with: "
                "its files have another hash."
            )
        codes, texts = documents(column)
        with ThreadPoolExecutor(min(self.n_threads, os.process_cpu_count() or 1)) as threads:
            rows = list(threads.map(encoder.remembered, texts, [self.most_tokens] * len(texts)))
        return sparse.csr_matrix(np.reshape(rows, (-1, self.width))[codes])


def fit_sentences(
    source: str, seconds: float, n_threads: int, columns: list[pd.Series]
) -> Sentences | None:
    """With as many tokens of each cell as there is time for. None if that is too few."""
    end, encoder = time.perf_counter() + seconds, open_encoder(source, may_download=True)
    texts = [text for column in columns for text in documents(column)[1]]
    sample = [texts[at] for at in sample_rows(len(texts), _TEXTS_TO_TIME)]
    width = len(encoder.embed(sample[0], _TOKEN_LIMITS[-1]))  # the first call is slow
    for limit in _TOKEN_LIMITS:
        start = time.perf_counter()
        with ThreadPoolExecutor(n_threads) as threads:
            list(threads.map(encoder.embed, sample, [limit] * len(sample)))
        needed = (time.perf_counter() - start) * len(texts) / len(sample)
        if math.isinf(seconds) or time.perf_counter() + needed < end:
            return Sentences(source, encoder.digest, limit, width, n_threads)
    return None
