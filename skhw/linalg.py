"""The pseudoinverse and low-rank approximation, built on NumPy's singular value decomposition.

Everything is computed in float64. For an n × d matrix, singular values of at most
max(n, d) · ε · σ₁ count as zero, where σ₁ is the largest and ε ≈ 2.2e-16 is the machine epsilon of float64.
"""

from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from ._finite import check_finite_array
from ._typing import Array, Input

__all__ = ["compressed_image", "low_rank_approximation", "min_norm_solution", "pseudoinverse"]


def pseudoinverse(A: Input) -> Array:
    """Compute the Moore-Penrose pseudoinverse A⁺ = V S⁻¹ Uᵀ of A = U S Vᵀ.

    Singular values of at most max(n, d) · 2.2e-16 times the largest count as zero.

    Parameters
    ----------
    A : array-like of shape (n, d)
        A dense real matrix of any rank.

    Returns
    -------
    A_plus : ndarray of shape (d, n)

    Examples
    --------
    >>> from skhw.linalg import pseudoinverse
    >>> pseudoinverse([[1, 2], [2, 4]]).round(6)
    array([[0.04, 0.08],
           [0.08, 0.16]])
    """
    U, s, Vt = _compute_compact_svd(A, "A")
    return (Vt.T / s) @ U.T


def min_norm_solution(A: Input, b: Input) -> Array:
    """Compute A⁺b, the minimum-norm w among those that minimise ‖Aw − b‖.

    The rank cut-off is that of `pseudoinverse`.

    Parameters
    ----------
    A : array-like of shape (n, d)
        A dense real matrix of any rank.
    b : array-like of shape (n,) or (n, m)
        One right-hand side, or one in each column.

    Returns
    -------
    w : ndarray of shape (d,) or (d, m)

    Examples
    --------
    >>> from skhw.linalg import min_norm_solution
    >>> min_norm_solution([[1, 1]], [4]).round(6)
    array([2., 2.])
    """
    b = check_finite_array(b, "b", ndim=(1, 2))
    U, s, Vt = _compute_compact_svd(A, "A")
    if len(b) != len(U):
        raise ValueError(f"b has {len(b)} rows, but A has {len(U)}.")
    return (Vt.T / s) @ (U.T @ b)


def low_rank_approximation(A: Input, k: int) -> Array:
    """Compute the matrix of rank at most k that is closest to A in the Frobenius and spectral norms.

    Parameters
    ----------
    A : array-like of shape (n, d)
        A dense real matrix.
    k : int
        The number of singular values to keep. 0 gives zeros; the rank of A or more gives A, up to rounding.

    Returns
    -------
    A_k : ndarray of shape (n, d)

    Examples
    --------
    >>> from skhw.linalg import low_rank_approximation
    >>> low_rank_approximation([[2, 1], [1, 2]], 1).round(6)
    array([[1.5, 1.5],
           [1.5, 1.5]])
    """
    return _approximate_by_truncated_svd(A, "A", k)


def compressed_image(k: int, R: Input, G: Input, B: Input) -> tuple[Array, Array, Array]:
    """Compute the best approximation of rank at most k to each colour channel of an image.

    The result can exceed the range of the input. Clipping would increase its rank, so clip only for display.

    Parameters
    ----------
    k : int
        The number of singular values to keep in each channel.
    R, G, B : array-like of shape (height, width)
        The channels, on any scale.

    Returns
    -------
    R_k, G_k, B_k : ndarray of shape (height, width)

    Examples
    --------
    >>> import numpy as np
    >>> from skhw.linalg import compressed_image
    >>> image = np.random.default_rng(0).random((8, 6, 3))
    >>> channels = compressed_image(2, *image.transpose(2, 0, 1))
    >>> [int(np.linalg.matrix_rank(channel)) for channel in channels]
    [2, 2, 2]
    """
    red = _approximate_by_truncated_svd(R, "R", k)
    green = _approximate_by_truncated_svd(G, "G", k)
    blue = _approximate_by_truncated_svd(B, "B", k)
    if not red.shape == green.shape == blue.shape:
        raise ValueError(f"R, G and B must have one shape, got {red.shape}, {green.shape} and {blue.shape}.")
    return red, green, blue


def _approximate_by_truncated_svd(A: Input, name: str, k: int) -> Array:
    check_scalar(k, "k", Integral, min_val=0)
    U, s, Vt = _compute_compact_svd(A, name)
    return (U[:, :k] * s[:k]) @ Vt[:k]


def _compute_compact_svd(A: Input, name: str) -> tuple[Array, Array, Array]:
    """Return U (n, r), s (r,) and Vᵀ (r, d), where r is the numerical rank."""
    A = check_finite_array(A, name, ndim=(2,))
    U, s, Vt = np.linalg.svd(A, full_matrices=False)
    if np.isinf(s[0]):
        raise ValueError(f"The largest singular value of {name} overflows float64. Scale {name} down.")
    rank = np.count_nonzero(s > max(A.shape) * np.finfo(np.float64).eps * s[0])
    return U[:, :rank], s[:rank], Vt[:rank]
