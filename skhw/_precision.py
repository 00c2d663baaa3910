"""Tolerances that follow from the precision of float64.

With the loss's limit on the relative decrease of a probability and three constants of the convergence check, they
determine every convergence status. Directions are measured on columns scaled to unit norm, so no tolerance depends on
the units of the data.
"""

EPS = 2.0**-52

# The relative rounding error of a long sum: EPS times the square root of a few thousand terms.
SUM_ROUNDING_ERROR = 1e-14

# Tolerance of the pivoted Cholesky factorisation. A unit-diagonal Gram matrix has an error of SUM_ROUNDING_ERROR,
# so a squared pivot above 1e-8 has 6 correct digits. Smaller pivots are recomputed from X.
CHOLESKY_PIVOT_TOL = 1e-8

# A pivot recomputed from X has an error of SUM_ROUNDING_ERROR, which is 1% of this value. It is the smallest rank
# cutoff: a shorter direction counts as a linear dependency.
MIN_CHOLESKY_PIVOT = 1e-12

# The error in a computed direction of length σ is EPS / σ, which is this at σ = 2e-10, the largest rank cutoff. A
# smaller entry of a direction, or a smaller change along it, is treated as zero.
NULL_SPACE_TOL = 1e-6
