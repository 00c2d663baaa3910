"""MNIST: four IDX files."""

import hashlib
import math
import struct
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from sklearn.utils import Bunch

from .._typing import Array
from ._files import DataHome, Source


@dataclass(frozen=True, kw_only=True)
class MnistSource(Source):
    n_train: int
    n_test: int
    image_shape: tuple[int, int]
    content_sha256: dict[str, str]  # after decompression. Other data sets have the same file names and shapes.


SOURCE = MnistSource(
    mirrors=(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
    ),
    sha256={
        "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    },
    n_train=60_000,
    n_test=10_000,
    image_shape=(28, 28),
    content_sha256={
        "train-images-idx3-ubyte.gz": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "train-labels-idx1-ubyte.gz": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "t10k-images-idx3-ubyte.gz": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "t10k-labels-idx1-ubyte.gz": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    },
)


def fetch_mnist(*, digits: Iterable[int] | None = None, data_home: DataHome = None) -> Bunch:
    """Load MNIST's 70,000 handwritten digits of 28 × 28 pixels.

    Parameters
    ----------
    digits : iterable of int, default=None
        Keep only the images of these digits, such as ``(2, 7)``. None keeps all ten.
    data_home : str or path, default=None
        Directory of the files. None means ``SKHW_DATA``, or else ``skhw`` in scikit-learn's data home.

    Returns
    -------
    data : Bunch
        ``X_train`` (60000, 784) and ``X_test`` (10000, 784) hold the pixels divided by 255, as float64.
        ``y_train`` (60000,) and ``y_test`` (10000,) hold the digits. With `digits` there are fewer rows.

    Raises
    ------
    OSError
        If a file is missing and cannot be downloaded.
    ValueError
        If a file in the directory is truncated, or does not have MNIST's checksum.

    Examples
    --------
    >>> from skhw.datasets import fetch_mnist
    >>> fetch_mnist(digits=(2, 7)).X_train.shape  # doctest: +SKIP
    (12223, 784)
    """
    digits = range(10) if digits is None else digits
    selected_digits = list(digits) if np.iterable(digits) else []
    if not selected_digits or not all(np.ndim(digit) == 0 and digit in range(10) for digit in selected_digits):
        raise ValueError(f"digits must list one or more of 0 to 9, such as (2, 7); got {digits!r}.")

    def read_array(name: str, shape: tuple[int, ...]) -> Array:
        return SOURCE.read_file(name, data_home, parse_idx, shape, SOURCE.content_sha256[name])

    def load_split(prefix: str, n_rows: int) -> tuple[Array, Array]:
        images = read_array(f"{prefix}-images-idx3-ubyte.gz", (n_rows, *SOURCE.image_shape))
        labels = read_array(f"{prefix}-labels-idx1-ubyte.gz", (n_rows,))
        is_selected = np.isin(labels, selected_digits)
        return images.reshape(n_rows, -1)[is_selected] / 255, labels[is_selected].astype(np.int64)

    X_train, y_train = load_split("train", SOURCE.n_train)
    X_test, y_test = load_split("t10k", SOURCE.n_test)
    return Bunch(X_train=X_train, y_train=y_train, X_test=X_test, y_test=y_test)


def parse_idx(content: bytes, shape: tuple[int, ...], sha256: str) -> Array:
    unsigned_byte_code = 0x08  # the IDX format's type code for uint8
    header = struct.pack(f">2x2B{len(shape)}I", unsigned_byte_code, len(shape), *shape)
    if not content.startswith(header) or len(content) != len(header) + math.prod(shape):
        raise ValueError(f"it is not a complete IDX array of bytes with shape {shape}")
    if hashlib.sha256(content).hexdigest() != sha256:
        raise ValueError("its SHA256 checksum is not MNIST's, so it may belong to another data set")
    return np.frombuffer(content, dtype=np.uint8, offset=len(header)).reshape(shape)
