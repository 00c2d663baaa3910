"""The real data sets, and their bundled or generated offline substitutes."""

import os
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import load_diabetes, load_digits
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import minmax_scale
from sklearn.utils import Bunch

from skhw.datasets import fetch_crime, fetch_crypt_space, fetch_mnist

PROJECT_ROOT = Path(__file__).resolve().parents[2]


class DataUnavailableError(Exception):
    """A file is missing and cannot be downloaded, or has invalid content."""


def load_crime(offline):
    if not offline:
        return fetch_dataset("Communities and Crime", fetch_crime)
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    source = "scikit-learn's diabetes data, standing in for Communities and Crime"
    return split_dataset(source, (X - X.mean()) / X.std(), minmax_scale(y), feature_names=X.columns)


def load_mnist(offline, digits=range(10)):
    digits_suffix = "" if len(digits) == 10 else f", digits {' and '.join(map(str, digits))}"
    if not offline:
        return fetch_dataset(f"MNIST{digits_suffix}", fetch_mnist, digits=digits)
    X, y = load_digits(return_X_y=True)
    digit_mask = np.isin(y, digits)
    return split_dataset(
        f"scikit-learn's 8 × 8 images{digits_suffix}, standing in for MNIST", X[digit_mask] / 16, y[digit_mask]
    )


def load_newsgroups(offline):
    if not offline:
        return fetch_dataset("20 Newsgroups, sci.crypt (−1) and sci.space (+1)", fetch_crypt_space)
    rng = np.random.default_rng(0)
    n_messages = 600
    n_words = 3000
    y = rng.choice([-1, 1], n_messages)
    # Word frequencies follow Zipf's law, and each word is more frequent in one of the two topics.
    frequencies = 8 / (np.arange(n_words) + 20)
    topic_effects = rng.normal(0, 0.25, n_words)
    occurrence_mask = rng.random((n_messages, n_words)) < frequencies * np.exp(np.outer(y, topic_effects))
    words = np.array([f"word{index}" for index in range(n_words)])
    source = "generated messages on two topics, standing in for 20 Newsgroups"
    return split_dataset(source, sparse.csr_array(occurrence_mask, dtype=float), y, feature_names=words)


def fetch_dataset(source, fetch, **fetch_params):
    try:
        data = fetch(data_home=os.environ.get("SKHW_DATA") or PROJECT_ROOT / "data", **fetch_params)
    except (OSError, ValueError) as error:
        raise DataUnavailableError(error) from error
    return Bunch(source=source, **data)


def split_dataset(source, X, y, **extra_fields):
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=0)
    return Bunch(source=source, X_train=X_train, y_train=y_train, X_test=X_test, y_test=y_test, **extra_fields)
