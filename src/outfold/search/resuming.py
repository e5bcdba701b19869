"""Taking up the candidates that earlier searches left in a store."""

from collections import defaultdict, deque
from dataclasses import replace
from pathlib import Path
from typing import Any

from outfold.execution.tasks import Task
from outfold.learners.builtin import BuiltIn
from outfold.learners.registry import FAMILIES
from outfold.search.candidate import Candidate
from outfold.search.request import Request
from outfold.search.splits import Splits
from outfold.store.fingerprint import Fingerprint
from outfold.store.fit_cache import FitCache, digest_of, extras_version
from outfold.store.record import Record


def note_on(candidate: Candidate, race_folds: int) -> dict[str, Any]:
    """A user's estimator or a recipe's member needs no more than its settings: it comes again."""
    if not (isinstance(candidate.learner, BuiltIn) and candidate.entry):
        return {"settings": Fingerprint(candidate.learner).digest}
    facts = ("family", "entry", "is_trial", "expected_seconds", "allowed_seconds")
    note = {
        "settings": candidate.settings(),
        "race_folds": race_folds,
        "version": extras_version(candidate.learner),
    }
    return note | {name: getattr(candidate, name) for name in facts}


def earlier_candidates(cache: FitCache, request: Request, splits: Splits) -> list[Candidate]:
    """Those on these very folds, of families that this search may use, with their fits."""
    plan, digests = request.plan, dict[int, str]()
    families = {each.family for each in plan.entries} | {each.name for each in plan.tuned}
    families -= {each.name for each in plan.given}
    groups: dict[str, dict[int, tuple[Path, Record]]] = defaultdict(dict)
    for path, record in cache.records():
        number = max(record.fold, -1)
        note = record.note or {}
        is_usable = note.get("family") in families and number < splits.count
        if is_usable and note["version"] == extras_version(FAMILIES[note["family"]].learner):
            if number not in digests:
                digests[number] = digest_of(splits[number])
            if record.fold_digest == digests[number]:
                groups[record.entry][record.fold] = path, record
    names, candidates = {each.name for each in plan.given}, []
    for fits in groups.values():
        if 0 in fits:
            candidates.append(_candidate(cache, splits, fits, names))
            names.add(candidates[-1].name)
    return sorted(candidates, key=lambda each: (each.is_trial, len(each.name), each.name))


def _candidate(
    cache: FitCache, splits: Splits, fits: dict[int, tuple[Path, Record]], taken: set[str]
) -> Candidate:
    first = fits[0][1]
    note, name = first.note, first.candidate
    assert note is not None
    while name in taken:  # two searches that shared the store gave one name to two
        name += "b"
    learner = replace(FAMILIES[note["family"]].learner, **note["settings"])
    candidate = Candidate(
        name,
        note["family"],
        learner,
        deque(),
        note["expected_seconds"],
        note["allowed_seconds"],
        entry=note["entry"],
        is_trial=note["is_trial"],
        earlier_folds=note["race_folds"],
    )
    for number in sorted(fits, reverse=True):  # a refit's settings come from the folds
        (path, record), fold = fits[number], splits[number]
        task = Task(name, number, candidate.learner_for(number), fold, candidate.allowed_seconds)
        candidate.fits[number] = fold, cache.as_fit(path, record, task)
        candidate.seconds, candidate.n_fits = (
            candidate.seconds + record.seconds,
            candidate.n_fits + 1,
        )
        candidate.asked.add(number)
    return candidate
