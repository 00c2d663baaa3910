"""Two of the 20 Newsgroups: four sparse matrices in a MATLAB file, and their vocabulary."""

import io
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.io import loadmat
from sklearn.utils import Bunch

from .._typing import Array
from ._files import DataHome, Source, decode_lines


@dataclass(frozen=True, kw_only=True)
class NewsgroupsSource(Source):
    message_counts: dict[str, int]  # by MATLAB variable name
    n_words: int


SOURCE = NewsgroupsSource(
    mirrors=("https://raw.githubusercontent.com/tomcohen13/LR-SGD-Text/c2f587c8d35f66f924b776214d1ef14d834414c4/",),
    sha256={
        "news_crypt_space.mat": "248c3c6dddde4751858a833da03b0fff78da79c1315928771b8dcbed6406b71d",
        "news.vocab.txt": "3c0f0d64a814ba8836334a0f23925cef751fb3636baea55772f1f8ede4b791bc",
    },
    message_counts={"crypt": 594, "space": 593, "crypt_test": 395, "space_test": 392},
    n_words=61_188,
)


def fetch_crypt_space(*, data_home: DataHome = None) -> Bunch:
    """Load messages from the newsgroups sci.crypt and sci.space as binary word vectors.

    Parameters
    ----------
    data_home : str or path, default=None
        Directory of the files. None means ``SKHW_DATA``, or else ``skhw`` in scikit-learn's data home.

    Returns
    -------
    data : Bunch
        ``X_train`` (1187, 61188) and ``X_test`` (787, 61188) are float64 CSR arrays, with 1 where a
        message contains a word. ``y_train`` (1187,) and ``y_test`` (787,) are -1 for sci.crypt, whose
        rows come first, and +1 for sci.space. ``feature_names`` (61188,) is an array of the words.

    Raises
    ------
    OSError
        If a file is missing and cannot be downloaded.
    ValueError
        If a file in the directory is truncated or does not hold the expected data.

    Examples
    --------
    >>> from skhw.datasets import fetch_crypt_space
    >>> fetch_crypt_space().X_train.shape  # doctest: +SKIP
    (1187, 61188)
    """
    groups = SOURCE.read_file("news_crypt_space.mat", data_home, parse_groups)
    words = SOURCE.read_file("news.vocab.txt", data_home, parse_vocabulary)
    X_train, y_train = stack_groups(groups["crypt"], groups["space"])
    X_test, y_test = stack_groups(groups["crypt_test"], groups["space_test"])
    return Bunch(X_train=X_train, y_train=y_train, X_test=X_test, y_test=y_test, feature_names=words)


def stack_groups(crypt: sparse.csr_array, space: sparse.csr_array) -> tuple[sparse.csr_array, Array]:
    X = sparse.vstack([crypt, space], format="csr")
    y = np.repeat([-1, 1], [crypt.shape[0], space.shape[0]])
    return X, y


def parse_groups(raw: bytes) -> dict[str, sparse.csr_array]:
    variables = loadmat(io.BytesIO(raw), spmatrix=False)
    for name, n_rows in SOURCE.message_counts.items():
        if np.shape(variables.get(name)) != (n_rows, SOURCE.n_words):
            raise ValueError(f"it has no matrix {name!r} of shape {(n_rows, SOURCE.n_words)}")
    return {name: sparse.csr_array(variables[name], dtype=np.float64) for name in SOURCE.message_counts}


def parse_vocabulary(raw: bytes) -> Array:
    words = " ".join(decode_lines(raw)).split()  # a table reader would turn the word "null" into NaN
    if len(words) != SOURCE.n_words:
        raise ValueError(f"expected {SOURCE.n_words} words, found {len(words)}")
    return np.array(words, dtype=object)
