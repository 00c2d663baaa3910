"""Inputs on which a solver has failed, stored as data so that they do not depend on any generator.

`tests/data/regressions.json` maps each case id to its adapter, storage and options. `regressions.npz` holds its arrays
under "<id>/X", "<id>/y" and, if present, "<id>/sample_weight" and "<id>/penalty_factor". An id starts with its group.
"""

import json
from pathlib import Path

import adapters
import numpy as np
from problem_specs import Case

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
RECORDS = json.loads((DATA_DIRECTORY / "regressions.json").read_text(encoding="utf-8"))


def list_case_ids(*groups):
    case_ids = []
    for group in groups:
        matches = [case_id for case_id in RECORDS if case_id.startswith(f"{group}-")]
        assert matches, f"regressions.json has no case in the group {group!r}"
        case_ids += matches
    return case_ids


def load_case(case_id):
    record = RECORDS[case_id]
    options = dict(record["options"])
    with np.load(DATA_DIRECTORY / "regressions.npz", allow_pickle=False) as arrays:
        X = arrays[f"{case_id}/X"]
        y = arrays[f"{case_id}/y"]
        weights = arrays.get(f"{case_id}/sample_weight")
        if f"{case_id}/penalty_factor" in arrays:
            options["penalty_factor"] = arrays[f"{case_id}/penalty_factor"]
    return Case(getattr(adapters, record["adapter"]), X, y, weights, record["storage"], options)
