"""The stored fits of one dataset."""

import contextlib
import hashlib
import io
import math
import os
import pickle
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import cloudpickle

from outfold.columns.table import Table
from outfold.execution.tasks import Outcome, Task, fit_again
from outfold.extras import core_versions, installed_version
from outfold.files.atomic import replacing
from outfold.folds import Fold
from outfold.learners import inspection
from outfold.learners.builtin import BuiltIn
from outfold.learners.contract import Dataset, Deferred, FoldFit, Learner, Model, loaded
from outfold.notices import warn
from outfold.store.fingerprint import Fingerprint
from outfold.store.folder import Store
from outfold.store.record import RECORD_SUFFIX, Record


class FitCache:
    """`folds` only tell one run's entries from another's in a listing."""

    def __init__(self, store: Store, data: Dataset, folds: list[Fold]) -> None:
        self._data, self._plan = data, Fingerprint(folds).digest
        # The user's own columns come with a raw candidate, and matter only to such a one.
        if isinstance(data.features, Table):
            data = replace(data, features=replace(data.features, raw=None))
        self._folder = store.folder / Fingerprint((data, core_versions())).digest
        self._learners: dict[int, tuple[Learner, Fingerprint]] = {}
        self._has_warned = False

    def _fingerprint(self, learner: Learner) -> Fingerprint:
        """As it was before its first fit, which may change values that its code names."""
        if id(learner) not in self._learners:
            self._learners[id(learner)] = learner, Fingerprint(learner)
        return self._learners[id(learner)][1]

    def _place(self, task: Task) -> Path:
        # A fit that may have been cut short by a clock must not stand for one that had none.
        is_timed = isinstance(task.learner, BuiltIn) and math.isfinite(task.seconds)
        learner = self._fingerprint(task.learner).digest
        key = learner, extras_version(task.learner), digest_of(task.fold), is_timed
        raw = self._raw_digest if getattr(task.learner, "is_raw", False) else None
        return self._folder / f"{Fingerprint((key, raw)).digest}{RECORD_SUFFIX}"

    @cached_property
    def _raw_digest(self) -> str:
        return Fingerprint(self._data.features.raw).digest

    def recall(self, task: Task) -> Outcome | None:
        path = None if _is_already_fitted(task) else self._place(task)
        if path is None or (record := _read_if_free(path)) is None:
            return None
        return Outcome(task, self.as_fit(path, record, task), record.seconds)

    def records(self) -> Iterator[tuple[Path, Record]]:
        for path in sorted(self._folder.glob(f"*{RECORD_SUFFIX}")):
            if (record := _read_if_free(path)) is not None:
                yield path, record

    def as_fit(self, path: Path, record: Record, task: Task) -> FoldFit:
        with contextlib.suppress(OSError):
            os.utime(path)  # pruning goes by the last use
        model = Deferred(partial(self._model, record, task))
        return FoldFit(model, record.held_out, dict(record.learnt))

    def _model(self, record: Record, task: Task) -> Model:
        with contextlib.suppress(Exception):  # it is a cache, so any fault means fitting it again
            content = record.model_path(self._folder).read_bytes()
            if hashlib.sha256(content).hexdigest() == record.model:
                return _loads(content, self._fingerprint(task.learner).own)
        outcome = fit_again(task, self._data)
        self.keep(outcome, record.note)
        assert isinstance(outcome.result, FoldFit)
        return outcome.result.model

    def keep(self, outcome: Outcome, note: dict[str, Any] | None = None) -> None:
        """A store that cannot be written must not cost the fit that is under way."""
        if _is_already_fitted(outcome.task):
            return
        try:
            self._write(outcome, note)
        except (OSError, pickle.PicklingError, TypeError) as error:
            if not self._has_warned:
                self._has_warned = True
                name = outcome.task.candidate
                warn(f"A fit of {name!r} could not be stored: {error}")

    def _write(self, outcome: Outcome, note: dict[str, Any] | None) -> None:
        task, fit, target = outcome.task, outcome.result, self._data.target
        assert isinstance(fit, FoldFit)
        learner = self._fingerprint(task.learner)
        content = _dumps(loaded(fit.model), learner.own)
        settings = note["settings"] if note else learner.digest
        record = Record(
            Fingerprint((self._folder.name, self._plan, task.candidate, settings)).digest[:10],
            task.candidate,
            task.fold_number if len(task.fold.held_out) else min(task.fold_number, -1),
            digest_of(task.fold),
            len(target),
            None if target.classes is None else list(map(str, target.classes)),
            task.fold.held_out,
            fit.held_out,
            fit.learnt,
            outcome.seconds,
            hashlib.sha256(content).hexdigest(),
            note,
        )
        self._folder.mkdir(0o700, exist_ok=True)
        # The record goes last: until it is there, the fit does not count as finished.
        model_path, path = record.model_path(self._folder), self._place(task)
        with replacing(model_path) as scratch:
            scratch.touch(0o600)
            scratch.write_bytes(content)
        record.write(path)
        path.chmod(0o600)


def _read_if_free(path: Path) -> Record | None:
    """Windows refuses to open a file while another process replaces it."""
    with contextlib.suppress(PermissionError):
        return Record.read(path)
    return None


def extras_version(learner: Any) -> str | None:
    return installed_version(learner.package) if hasattr(learner, "package") else None


def digest_of(fold: Fold) -> str:
    return Fingerprint(fold).digest


def _is_already_fitted(task: Task) -> bool:
    return inspection.is_frozen(getattr(task.learner, "estimator", None))


def _dumps(model: Model, own: list[Any]) -> bytes:
    """The user's own classes are stored by their place in `own`, as the key has pinned them."""
    places, buffer = {id(each): at for at, each in enumerate(own)}, io.BytesIO()

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            return places.get(id(value))

    (Pickler if own else cloudpickle.Pickler)(buffer).dump(model)
    return buffer.getvalue()


def _loads(content: bytes, own: list[Any]) -> Model:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: int) -> Any:
            return own[place]

    return Unpickler(io.BytesIO(content)).load()
