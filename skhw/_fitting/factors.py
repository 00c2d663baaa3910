"""The parametrisation of factors.

Each sample has one level of a factor. So a constant can move from all of its effects to the intercept, and no
prediction changes. Unless a penalty or a bound decides that constant, it is chosen in three ways:

- For the solvers, the level with the most weight is 0. The Hessian is then regular, whatever the order of the levels.
- For the user, the first level is 0, as the reference.
- For predictions, the neutral effect is 0. That is then the effect of a level that had no samples.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._precision import NULL_SPACE_TOL
from .._typing import Array

# A factor's first feature, a weight for each level, and whether the neutral effect is the median and not the mean.
# Estimators pickle these tuples.
NeutralRule = tuple[int, Array, bool]


class FactorSpec(NamedTuple):
    features: range
    levels: list[Any]
    is_penalized: bool  # at a positive λ
    is_bounded: bool

    @property
    def span(self) -> slice:
        return slice(self.features.start, self.features.stop)


def list_free_factors(factors: Sequence[FactorSpec], has_penalty: bool) -> list[FactorSpec]:
    """Return those whose constant is undetermined."""
    return [factor for factor in factors if not (factor.is_bounded or (has_penalty and factor.is_penalized))]


class FactorCoding(NamedTuple):
    """Its methods take the user's θ, whose intercept is at x = 0, or a stack of them."""

    factors: Sequence[FactorSpec]
    has_penalty: bool
    fit_intercept: bool
    weights: Array  # for each feature that is a level, the total weight of its samples
    l1_slopes: Array | None  # for each feature, if the penalty is a pure L1 term

    def at_lam(self, lam: float) -> FactorCoding:
        return self if lam else self._replace(has_penalty=False)

    @property
    def free_factors(self) -> list[FactorSpec]:
        return list_free_factors(self.factors, self.has_penalty)

    @property
    def reference_levels(self) -> list[int]:
        """Without an intercept, the first free factor replaces it, and has no reference."""
        return [factor.features.start for factor in self.free_factors[not self.fit_intercept :]]

    def select_levels(self, scores: Array) -> list[int]:
        """Return the feature of each free factor that has the highest score. Ties go by name, and not by position."""
        features = []
        for factor in self.free_factors:
            own_scores = scores[factor.span]
            tied = np.flatnonzero(own_scores >= own_scores.max() * (1 - NULL_SPACE_TOL)).tolist()
            features.append(factor.features[min(tied, key=lambda index: repr(factor.levels[index]))])
        return features

    def subtract_levels(self, theta: Array, features: Sequence[int], sign: float = 1.0) -> Array:
        """Return the θ in which these features, one for each free factor, are 0.

        With `sign=-1`, add what would be subtracted. On |θ|, that gives the size of the terms in each entry.
        """
        theta = theta.copy()
        for factor, feature in zip(self.free_factors, features, strict=True):
            theta[..., -1] += theta[..., feature]
            theta[..., factor.span] -= sign * theta[..., feature, None]
        return theta

    def to_reference_coding(self, theta: Array, sign: float = 1.0) -> Array:
        """Return θ as the user sees it. `sign` is as in `subtract_levels`."""
        free_factors = self.free_factors
        theta = self.subtract_levels(theta, [factor.features.start for factor in free_factors], sign)
        if free_factors and not self.fit_intercept:
            theta[..., free_factors[0].span] += theta[..., -1:]
            theta[..., -1] = 0
        return theta

    def report(self, theta: Array) -> Array:
        """Return the reference coding, in which an unpenalised level without weight has the neutral effect."""
        if not self.free_factors and not any(factor.is_bounded for factor in self.factors):
            return theta
        theta = theta.copy()
        for start, weights, is_median in self.list_neutral_rules():
            if not is_median:
                effects = theta[..., start : start + len(weights)]
                effects[..., weights == 0] = _compute_neutral_effect(effects, weights, is_median)
        return self.to_reference_coding(theta)

    def list_neutral_rules(self) -> list[NeutralRule]:
        """An unpenalised factor's neutral effect is its mean. A penalised one's is the value that it is shrunk to.

        That is 0, and needs no rule. But an L1 term is least at any constant between two middle effects.
        """
        rules = []
        for factor in self.factors:
            weights = self.weights[factor.span]
            if not (self.has_penalty and factor.is_penalized):
                rules.append((factor.features.start, weights, False))
            elif self.l1_slopes is not None and self.fit_intercept and not factor.is_bounded:
                rules.append((factor.features.start, self.l1_slopes[factor.span] * (weights > 0), True))
        return [rule for rule in rules if rule[1].any()]


def center_effects(theta: Array, rules: Sequence[NeutralRule], origin: Array | None = None) -> Array:
    """Return the θ whose neutral effects are 0, as are those of the levels without weight.

    Its intercept is at x = origin, by default 0.
    """
    theta = theta.copy() if rules else theta
    for start, weights, is_median in rules:
        span = slice(start, start + len(weights))
        neutral = _compute_neutral_effect(theta[..., span], weights, is_median)
        centered = (theta[..., span] - neutral) * (weights > 0)
        theta[..., -1] += neutral[..., 0] + (0 if origin is None else (centered - theta[..., span]) @ origin[span])
        theta[..., span] = centered
    return theta


def apply_by_penalty(function: Callable[[Array, float], Array], thetas: Array, lams: Array) -> Array:
    """Return function(θ, λ) for each pair, given that it takes a stack and depends only on whether λ is 0."""
    result = function(thetas, float(lams.max()))
    if lams.all():
        return result
    return np.where(lams[:, None, None] == 0, function(thetas, 0.0), result)


def _compute_neutral_effect(effects: Array, weights: Array, is_median: bool) -> Array:
    """Reduce the last axis to length 1. A median is the midpoint of the lower and the upper one."""
    if not is_median:
        return effects @ weights[:, None] / weights.sum()
    levels = [0.5 - NULL_SPACE_TOL, 0.5 + NULL_SPACE_TOL]
    return np.quantile(effects, levels, axis=-1, keepdims=True, method="inverted_cdf", weights=weights).mean(axis=0)
