"""What a user specifies about a model, apart from λ."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._matrices.moments import Moments
from .._penalties import Penalty, make_elastic_net
from .._typing import Array
from .factors import FactorCoding, FactorSpec, list_free_factors


class ModelConfig(NamedTuple):
    fit_intercept: bool = True
    l1_ratio: float = 0.0
    penalty_factor: Array | None = None
    standardize: bool = False
    bounds: Array | None = None  # a row of lower and a row of upper bounds
    factors: tuple[FactorSpec, ...] = ()  # the categorical columns that the bounds do not fix
    has_penalty: bool = True  # False if λ is known to be 0
    pins_levels: bool = True  # whether the solver holds one level of each free factor at 0
    ridge_factor: float = 1.0  # multiplies the L2 term: ½ where one output stands for two

    @property
    def needs_intercept(self) -> bool:
        """Two free factors each imply a constant. The solver then pins both, and fits that constant as an intercept."""
        if self.fit_intercept or not self.pins_levels:
            return bool(self.fit_intercept)
        return len(list_free_factors(self.factors, self.has_penalty)) > 1

    def make_factor_coding(self, moments: Moments) -> FactorCoding:
        l1_slopes = None
        if self.l1_ratio == 1:
            scale = self.compute_scale(moments)
            l1_slopes = np.ones(len(moments.mean)) if scale is None else scale
        weights = moments.weight * moments.mean
        return FactorCoding(self.factors, self.has_penalty, bool(self.fit_intercept), weights, l1_slopes)

    def compute_scale(self, moments: Moments) -> Array | None:
        """Return the units in which the coefficients are penalised, unless they are those of X."""
        return np.sqrt(np.where(moments.scatter > 0, moments.variance, 1)) if self.standardize else None

    def make_penalty(self, n_features: int, kept: slice | Array = slice(None), scale: Array | None = None) -> Penalty:
        """Return the penalty on the kept columns."""
        is_uniform = self.penalty_factor is None and self.bounds is None and scale is None
        if is_uniform and isinstance(kept, slice) and n_features <= 1000:
            return _make_uniform_penalty(float(self.l1_ratio), n_features, self.ridge_factor)
        factors = np.ones(n_features) if self.penalty_factor is None else self.penalty_factor
        bounds = None if self.bounds is None else self.bounds[:, kept]
        return make_elastic_net(float(self.l1_ratio), factors[kept], scale, bounds, self.ridge_factor)

    def find_required_features(self, n_features: int, start: Array | None) -> Array:
        """Return the mask of the features that matter even if their column is empty: they are not 0 at the start."""
        mask = np.zeros(n_features, dtype=bool) if self.bounds is None else np.clip(0, *self.bounds) != 0
        if start is not None and start.shape[1] == n_features + 1:
            mask |= start[:, :-1].any(axis=0)
        return mask


@lru_cache(maxsize=16)
def _make_uniform_penalty(l1_ratio: float, n_features: int, ridge_factor: float) -> Penalty:
    """A penalty is never modified, so small fits and folds can share one."""
    return make_elastic_net(l1_ratio, np.ones(n_features), ridge_factor=ridge_factor)
