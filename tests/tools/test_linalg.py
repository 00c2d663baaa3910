import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import hilbert, invhilbert

from skhw.linalg import compressed_image, low_rank_approximation, min_norm_solution, pseudoinverse

seeds = st.integers(0, 2**32 - 1)


@st.composite
def factored_matrices(draw):
    """A of any shape, rank and scale, with the singular values and the null space it was built from."""
    n = draw(st.integers(1, 9))
    d = draw(st.integers(1, 9))
    rank = draw(st.integers(0, min(n, d)))
    values = draw(st.lists(st.floats(0.01, 1), min_size=rank, max_size=rank))
    s = np.sort(values)[::-1] * draw(st.sampled_from([1, 1e-100, 1e100]))
    rng = np.random.default_rng(draw(seeds))
    U, V = (np.linalg.qr(rng.normal(size=(size, size))).Q for size in (n, d))
    return (U[:, :rank] * s) @ V[:, :rank].T, s, V[:, rank:]


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    assert_allclose(actual, expected, rtol=0, atol=1e-10 * np.abs(expected).max())


@given(factored_matrices())
def test_moore_penrose_conditions(matrix):
    A = matrix[0]
    P = pseudoinverse(A)
    assert_close(A @ P @ A, A)
    assert_close(P @ A @ P, P)
    assert_close((A @ P).T, A @ P)
    assert_close((P @ A).T, P @ A)


@given(factored_matrices(), seeds, st.sampled_from([(), (1,), (3,)]))
def test_solution_has_the_minimum_norm_and_solves_the_normal_equations(matrix, seed, columns):
    A, _, null_space = matrix
    b = np.random.default_rng(seed).normal(size=(len(A), *columns))
    w = min_norm_solution(A, b)
    assert_close(A.T @ (A @ w), A.T @ b)
    # Every other solution adds a null vector, which increases the norm of a w that is orthogonal to it.
    assert np.linalg.norm(null_space.T @ w) <= 1e-10 * np.linalg.norm(w)


@given(factored_matrices(), st.integers(0, 10))
def test_eckart_young_error(matrix, k):
    A, s, _ = matrix
    A_k = low_rank_approximation(A, k)
    rounding = 1e-12 * s.max(initial=0)
    assert np.linalg.matrix_rank(A_k, tol=rounding) == min(k, len(s))
    assert np.linalg.norm(A - A_k) == pytest.approx(np.linalg.norm(s[k:]), abs=rounding)
    assert np.linalg.norm(A - A_k, 2) == pytest.approx(s[k:].max(initial=0), abs=rounding)


def test_zero_matrix():
    A = np.zeros((2, 3))
    assert_array_equal(pseudoinverse(A), A.T, strict=True)
    assert_array_equal(min_norm_solution(A, [1, 2]), np.zeros(3), strict=True)
    assert_array_equal(low_rank_approximation(A, 1), A, strict=True)


@pytest.mark.parametrize(("small", "inverse"), [(2.3e-15, 1 / 2.3e-15), (2.2e-15, 0)])
def test_the_rank_tolerance_is_the_larger_dimension_times_epsilon(small, inverse):
    assert pseudoinverse(np.eye(10, 2) * [1, small])[1, 1] == pytest.approx(inverse)


def test_an_ill_conditioned_matrix_keeps_its_full_rank():
    assert_allclose(pseudoinverse(hilbert(8)), invhilbert(8), rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_channels_are_compressed_separately_in_float64(dtype):
    image = np.random.default_rng(0).integers(256, size=(3, 7, 5))
    for channel, result in zip(image, compressed_image(2, *image.astype(dtype)), strict=True):
        top = np.linalg.eigh(channel.T @ channel).eigenvectors[:, -2:]
        assert_close(result, channel @ top @ top.T)


SQUARE = np.eye(2)


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        (pseudoinverse, ([1, 2],), ValueError, r"^A .*2-D, got shape \(2,\)"),
        (pseudoinverse, (np.ones((0, 2)),), ValueError, "^A .*0 sample"),
        (pseudoinverse, ([[1, 2], [3]],), ValueError, "^A .*inhomogeneous"),
        (pseudoinverse, ([[np.nan]],), ValueError, "^A .*NaN"),
        (pseudoinverse, ([["one"]],), ValueError, "^A .*string"),
        (pseudoinverse, (1j * SQUARE,), ValueError, "^A .*Complex"),
        (pseudoinverse, (sparse.csr_array(SQUARE),), TypeError, "^A .*toarray"),
        (pseudoinverse, (np.full((2, 2), 1e308),), ValueError, "A overflows"),
        (min_norm_solution, (SQUARE, [1, 2, 3]), ValueError, "b has 3 rows, but A has 2"),
        (min_norm_solution, (SQUARE, [1, np.inf]), ValueError, "^b .*infinity"),
        (low_rank_approximation, (SQUARE, -1), ValueError, "k == -1"),
        (low_rank_approximation, (SQUARE, 1.5), TypeError, "^k .*int"),
        (compressed_image, (1, SQUARE, SQUARE, np.eye(3)), ValueError, "one shape"),
        (compressed_image, (1, SQUARE, SQUARE * np.nan, SQUARE), ValueError, "^G .*NaN"),
    ],
)
def test_bad_input_is_named(function, arguments, error, message):
    with pytest.raises(error, match=message):
        function(*arguments)
