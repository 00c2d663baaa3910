"""Migration of estimator state that earlier releases pickled."""

from typing import Any

import numpy as np

from .._fitting.stream import Stream
from .._inference import LikelihoodStatistics, StandardErrors
from .._typing import Array


def migrate_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return `state` with the attributes that the current release expects."""
    if "record_every" in state and "l1_ratio" not in state:  # an SGDLogistic of 0.1.0, fitted or not
        state = state | {"l1_ratio": 0.0}
    if "penalty_factor" in state:
        state = {"bounds": None} | state
    if {"penalty_factor", "solver"} <= state.keys() and "loss" not in state:  # a NewtonLogistic
        state = {"firth": False} | state
    if not state.keys() & {"history_", "_walk", "_stream", "best_estimator_"}:  # not fitted, or `coef_` was assigned
        return state
    # Without levels, a categorical column is numeric. Without rules, an unseen level adds nothing to the score.
    state = {"_levels": {}, "_column_labels": None} | state
    if "coef_" in state:
        state = {"_neutral_rules": []} | state
    if "_no_summary" in state or "accelerate" in state:
        state = {"_reference_class": 0} | state
    if "weighing" in state.get("_stream", ()):  # an SGDLogistic of 0.2.0
        state = state | {"_stream": _migrate_stream(state["_stream"])}
    if "gap_" in state:
        return state
    # Format 1, of release 0.1.0, which computed no optimality gap.
    state = state | {"gap_": np.inf, "gap_is_bound_": False}
    if "class_weight_" in state:
        state["_is_present"] = None
    if "lam_" in state:
        state["l1_ratio_"] = state["l1_ratio"]
        state["cv_results_"] |= {"l1_ratio": np.full(len(state["cv_results_"]["lam"]), float(state["l1_ratio"]))}
    if "_information" in state:
        information = state.pop("_information")
        state["_errors"] = information and tuple(StandardErrors.from_information(*information))
        state["_evidence"] = tuple(LikelihoodStatistics(np.nan, 0, np.nan, state["history_"]["objective"][-1]))
    if "accelerate" in state:
        state |= {"_no_summary": "it is from release 0.1.0. Fit it again.", "_errors": None, "_evidence": None}
    if "_walk" in state:
        n_rows, moments = state.pop("_seen")
        sgd_state = state.pop("_walk")
        if moments:
            stream = Stream(state["n_updates_"], n_rows, column_statistics=_convert_moments(*moments[:3]))
        else:
            stream = Stream(state["n_updates_"], n_rows, sgd_state=sgd_state)
        state["_stream"] = vars(stream)
    return state


def _convert_moments(total_weight: float, mean: Array, scatter: Array) -> Array:
    """Return `Stream.column_statistics`. Release 0.1.0 stored no densities, so every non-zero column gets density 1."""
    density = 1.0 * ((mean != 0) | (scatter > 0))
    return np.array([density, mean, scatter / total_weight])


def _migrate_stream(stream: dict[str, Any]) -> dict[str, Any]:
    """Rename the fields of the `Stream` and `FTRLState` of release 0.2.0."""
    stream = _rename_keys(stream, weighing="weight_totals", walk="sgd_state", columns="column_statistics")
    if stream["learner"] is not None:
        stream["learner"] = _rename_keys(stream["learner"], table="feature_table", frequent="frequent_columns")
    return stream


def _rename_keys(fields: dict[str, Any], **new_names: str) -> dict[str, Any]:
    return {new_names.get(name, name): value for name, value in fields.items()}
