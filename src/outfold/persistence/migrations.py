"""From the model files of earlier format versions to today's types."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from outfold.ensemble.deciding import described
from outfold.ensemble.predictor import Decision, has_probabilities

# By format version and tag: the fields that it added, with the values that earlier files imply.
_ADDED: dict[int, dict[str, dict[str, Any]]] = {
    2: {
        "Schema": {"is_precise": False, "views": []},
        "Profile": {"sparse_edges": None, "n_for_trees": None},
        "DenseInputs": {"bounds": None},
        "GivenMembers": {"warnings": [], "latency_ms": math.nan, "frontier": {}},
        "Terms": {"buckets": np.empty(0, np.int32), "of_letters": False},
        "Fingerprints": {"n_slots": None},
        "Estimate": {"scope": ""},
        "TargetEncoding": {"fineness": 0},
        "Stored": {"rule": None},
        "Findings": {"reference": None},
        "Contents": {
            "decision": None,
            "is_scored_on_labels": False,
            "split": "",
            "constraints": [],
            "members": [],
        },
        "Conformal": {"highest": math.inf, "spread": None},
        "Link": {"shift": 0.05},
        "Format": {"had_unreadable": True, "plain_only": True},
    },
}


def migrated(version: int, tag: str, fields: dict[str, Any]) -> dict[str, Any]:
    """Today's fields of a type, from those in a file of this format version."""
    for later in sorted(_ADDED):
        if later > version:
            fields = fields | _ADDED[later].get(tag, {})
    if version < 2 and tag == "Stored" and hasattr(fields["members"], "schema"):
        schema = fields["members"].schema
        schema.reading = fields["reading"] or schema.reading
    if version < 2 and tag == "Stored" and fields["classes"] is not None:
        findings, decision = fields["findings"], Decision(fields["classes"], fields["tilt"])
        on_labels = fields["tilt"] is not None or findings.estimate.metric == "accuracy"
        point = described(
            decision, has_probabilities(fields["combination"], decision), findings.estimate.metric
        )
        findings.contents = replace(
            findings.contents, decision=point, is_scored_on_labels=on_labels
        )
    return fields
