"""A quadratic plus a separable penalty, minimised from the accurate Cholesky factor of its Hessian.

This is the active-set method of `dense.py` with a QR factorisation on the support. It never forms the Hessian, so it is
slow, but accurate for nearly dependent columns.
"""

import numpy as np
from scipy.linalg import qr, qr_delete, qr_insert, solve_triangular

from ..._objective.cholesky import PivotedCholesky
from ..._penalties import Penalty
from ..._penalties.pieces import find_linear_pieces
from ..._precision import EPS, NULL_SPACE_TOL, SUM_ROUNDING_ERROR
from ..._typing import Array


def solve_by_qr(
    cholesky: PivotedCholesky, whitened_gradient: Array, penalty: Penalty, lam: float, columns: Array, start: Array
) -> Array:
    """Return the d that minimises ½ ‖R d + whitened_gradient‖² + the non-quadratic part of λP at start + d.

    The result is NaN if the method cycles.
    """
    scale = cholesky.scale
    # A dependent column gets a tiny length. The penalty then leads along the dependency to a kink.
    R = np.vstack([cholesky.to_matrix() * scale, EPS / NULL_SPACE_TOL * np.eye(len(start))[cholesky.dependent]])
    residual = np.append(whitened_gradient, np.zeros(len(cholesky.dependent)))
    step = np.zeros(len(start))  # in units of `scale`
    slopes, low, high = find_linear_pieces(penalty, columns, start, 0.0)  # low == high at a kink
    is_barred = np.zeros(len(start), dtype=bool)
    support = np.flatnonzero(low < high)
    full_q, full_r = qr(R[:, support], check_finite=False)
    for _ in range(10 * len(start) + 10):  # each entry joins and leaves a few times at most
        Q = full_q[:, : len(support)]
        upper = full_r[: len(support)]
        penalty_term = solve_triangular(upper, (lam * slopes * scale)[support], trans="T", check_finite=False)
        descent = -(Q.T @ residual + penalty_term)
        move = solve_triangular(upper, descent, check_finite=False)
        ends = np.where(move < 0, low[support], high[support])
        lengths = np.abs(((ends - start[support]) / scale[support] - step[support]) / move)
        lengths = np.append(np.where(move == 0, np.inf, lengths), 1.0)
        position = lengths.argmin()
        step[support] += lengths[position] * move
        residual = residual + lengths[position] * (Q @ descent)
        if position < len(support):  # an entry has reached a kink
            index = support[position]
            low[index] = high[index] = ends[position]
            step[index] = (ends[position] - start[index]) / scale[index]
            is_barred[index] |= lengths[position] == 0  # it had only just joined, because of rounding error
            full_q, full_r = qr_delete(full_q, full_r, position, which="col", overwrite_qr=True, check_finite=False)
            support = np.delete(support, position)
            continue

        gradient = residual @ R
        is_at_kink = low == high
        directions = np.array([[1.0], [-1.0]])
        pieces = np.array([find_linear_pieces(penalty, columns, low, side) for side in directions])
        violations = -directions * (gradient + lam * pieces[:, 0] * scale)
        violations[(pieces[:, 1] == pieces[:, 2]) | ~is_at_kink | is_barred] = 0
        side, index = np.unravel_index(violations.argmax(), violations.shape)
        if not violations[side, index] > SUM_ROUNDING_ERROR * np.linalg.norm(residual):
            return np.where(is_at_kink, low - start, np.clip(step * scale, low - start, high - start))
        slopes[index], low[index], high[index] = pieces[side, :, index]
        full_q, full_r = qr_insert(full_q, full_r, R[:, index], len(support), "col", check_finite=False)
        support = np.append(support, index)
    return np.full(len(start), np.nan)
