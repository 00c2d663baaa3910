"""exp and log1p as polynomials, accurate to rounding error on the ranges that the losses need.

numba calls the C library for one value at a time. A loop over these functions is vectorised, and several times faster.
Horner's rule runs separately on the odd and the even powers, which halves its latency.
"""

import math

import numpy as np

from .._compile import subroutine

EXP_COEFFICIENTS = np.array([1 / math.factorial(k) for k in reversed(range(14))])
ATANH_COEFFICIENTS = np.array([1 / (2 * k + 1) for k in reversed(range(18))])


@subroutine
def compute_exp(x: float) -> float:
    """Return eˣ = 2ᵏ eʳ with |r| ≤ ½ log 2, for x ≤ 0. NaN is propagated."""
    underflow_limit = -700.0
    log_2 = math.log(2.0)
    exponent = np.int32((x if x > underflow_limit else underflow_limit) * (1 / log_2) - 0.5)
    remainder = x - exponent * log_2
    odd = even = 0.0
    for term in range(0, 14, 2):
        odd = odd * (remainder * remainder) + EXP_COEFFICIENTS[term]
        even = even * (remainder * remainder) + EXP_COEFFICIENTS[term + 1]
    power_of_two = np.int64((exponent + 1023) << 52).view(np.float64)
    return 0.0 if x < underflow_limit else (even + remainder * odd) * power_of_two


@subroutine
def compute_log1p_of_fraction(u: float) -> float:
    """Return log(1 + u) = 2 atanh(u / (2 + u)), for 0 ≤ u ≤ 1."""
    s = u / (2.0 + u)
    square = s * s
    odd = even = 0.0
    for term in range(0, 18, 2):
        odd = odd * (square * square) + ATANH_COEFFICIENTS[term]
        even = even * (square * square) + ATANH_COEFFICIENTS[term + 1]
    return 2.0 * s * (even + square * odd)


@subroutine
def compute_log1p(u: float) -> float:
    """Return log(1 + u) for u ≥ 0, from 1 + u = 2ᵏ (1 + fraction)."""
    exponent = (np.float64(1.0 + u).view(np.int64) >> 52) - 1023
    fraction = (1.0 + u) * np.int64((1023 - exponent) << 52).view(np.float64) - 1.0
    return exponent * math.log(2.0) + compute_log1p_of_fraction(fraction if u >= 1 else u)
