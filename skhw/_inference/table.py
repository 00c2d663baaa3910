"""Estimates with their Wald tests and confidence intervals."""

import numpy as np
import pandas as pd
from scipy import special

from .._fitting.reports import FeatureDescriber, list_columns
from .._typing import Array
from .._warnings import SeparationWarning, warn
from .standard_errors import StandardErrors, compute_contrasts


def build_wald_table(
    theta: Array,
    errors: StandardErrors,
    names: Array,
    notes: Array,
    classes: Array | None,
    reference_class: int,
    level: float,
    odds_ratios: bool,
) -> pd.DataFrame:
    """`names` and `notes` have an entry for each feature. Without classes, the tests are t tests."""
    order = np.arange(-int(errors.has_intercept), len(names))
    terms = np.append(names, "(intercept)" if "intercept" in names else "intercept")[order]
    coef = compute_contrasts(theta, reference_class)[:, order].ravel() + 0.0  # and not −0
    std_err = errors.values[:, order].ravel()
    statistic = coef / std_err
    notes = np.resize(np.append(notes, "")[order], len(coef))
    degrees_of_freedom = np.full(len(coef), errors.degrees_of_freedom)
    if errors.effective_counts is not None:
        effective = errors.effective_counts[:, order].ravel() - 1
        is_reduced = (effective < degrees_of_freedom) & ~np.isnan(std_err)
        degrees_of_freedom[is_reduced] = effective[is_reduced]
        notes[is_reduced] = [f"df={value:.1f}" for value in effective[is_reduced]]
    distinct, inverse = np.unique_inverse(degrees_of_freedom)  # a quantile is slow to compute
    half_width = -special.stdtrit(distinct, (1 - level) / 2)[inverse] * std_err
    columns = {"coef": coef, "std_err": std_err, "t" if classes is None else "z": statistic}
    columns["p_value"] = 2 * special.stdtr(degrees_of_freedom, -np.abs(statistic))
    interval = {"ci_lower": coef - half_width, "ci_upper": coef + half_width}
    if odds_ratios:
        interval = {name: np.exp(values) for name, values in ({"odds_ratio": coef} | interval).items()}
    if notes.any():
        interval["note"] = notes
    if classes is not None and len(classes) > 2:
        terms = pd.MultiIndex.from_product([np.delete(classes, reference_class), terms], names=["class", "term"])
    return pd.DataFrame(columns | interval, index=terms)


def warn_about_untested(errors: StandardErrors, describe: FeatureDescriber) -> None:
    if errors.dependent_mask[:-1].any():
        warn(
            f"The columns {list_columns(errors.dependent_mask, describe)} are constant or linearly dependent, so their "
            "coefficients are not identified and get no test. Drop one column of each dependent group.",
            UserWarning,
        )
    if errors.degenerate_mask is not None and errors.degenerate_mask.any():
        names = ", ".join(
            filter(
                None,
                ["the intercept" * bool(errors.degenerate_mask[-1]), list_columns(errors.degenerate_mask, describe)],
            )
        )
        warn(
            f"The robust variance is degenerate for {names}: the estimate rests on one or two "
            f"{'clusters' if errors.n_clusters else 'rows'}, or on residuals that do not vary. There is no test. Merge "
            "rare levels, drop any factor that repeats groups, or use covariance='model'.",
            UserWarning,
        )
    if errors.separated_mask.any():
        warn(
            f"The columns {list_columns(errors.separated_mask, describe)} separate some rows perfectly, so their "
            "coefficients have no finite estimate and get no test. Drop them, merge rare categories or, for two "
            "classes, fit with firth=True and use covariance='model'.",
            SeparationWarning,
        )
