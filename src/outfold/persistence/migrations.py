"""From the model files of earlier format versions to today's types."""

import math
from typing import Any

import numpy as np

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
    return fields
