"""The entry point of validation: conversion of X, y and sample_weight to a `Dataset`."""

from typing import Any, Protocol

import numpy as np

from .._execution.shards import Data
from .._matrices.backend import HOST, ArrayBackend
from .._typing import Input
from .arrays import is_dask
from .columns import check_row_order, get_categories
from .device_dataset import DeviceDataset, check_device_features
from .devices import get_backend
from .features import read_features
from .labels import Labels, SupportsMapBlocks
from .layout import Layout
from .local_dataset import LocalDataset, check_outcomes, check_row_counts


class Dataset(SupportsMapBlocks, Protocol):
    """Validated samples in memory, on Dask or on a device. Class labels in y are not yet encoded."""

    @property
    def dtype(self) -> np.dtype[Any]: ...

    @property
    def backend(self) -> ArrayBackend:
        """The array namespace and device of the results."""

    @property
    def y_ndim(self) -> int: ...

    @property
    def n_targets(self) -> int: ...

    @property
    def layout(self) -> Layout: ...

    @property
    def categories(self) -> list[Any] | None:
        """Those of y, if its dtype gives them an order."""

    def describe_weights(self) -> tuple[bool, bool]:
        """Return whether all are whole numbers, and whether all are 0 or 1."""

    def to_data(self, labels: Labels | None = None) -> Data:
        """Return the solver input. With `labels=None`, y contains regression targets."""

    def to_data_if_weighted(self, labels: Labels) -> Data | None:
        """Return `to_data(labels)`, or None if all sample weights are zero."""


def read_dataset(
    X: Input,
    y: Input,
    sample_weight: Input,
    classify: bool,
    estimator: Any = None,
    reset: bool = True,
    is_stream: bool = False,
    groups: Input = None,
) -> Dataset:
    """Validate the input. With `reset`, store the columns of X on `estimator`; otherwise check X against them."""
    if get_backend(X) is not HOST:
        X = check_device_features(X)
        _, layout = read_features(np.zeros((1, X.shape[1])), estimator, reset)
        targets, weights = check_outcomes(y, sample_weight, classify)
        check_row_counts(X, targets)
        return DeviceDataset(X, targets, weights, layout, None, get_categories(y)).with_groups(groups)
    if not is_dask(X):
        return read_local_dataset(X, y, sample_weight, classify, estimator, reset, is_stream, groups).with_groups(
            groups
        )
    from .dask_dataset import DaskDataset

    return DaskDataset(X, y, sample_weight, groups, classify, estimator, reset, is_stream)


def read_local_dataset(
    X: Input,
    y: Input,
    sample_weight: Input,
    classify: bool,
    estimator: Any = None,
    reset: bool = True,
    is_stream: bool = False,
    groups: Input = None,
) -> LocalDataset:
    """`groups` is only checked for its row order."""
    if is_dask(X):
        raise TypeError(
            f"{type(estimator).__name__} cannot split a Dask collection into folds. Pass X in memory and "
            "distribute the folds with joblib's Dask backend, or fit with X_val and y_val."
        )
    if type(X) is not np.ndarray or sample_weight is not None or groups is not None:
        check_row_order(X=X, y=y, sample_weight=sample_weight, groups=groups)
    targets, weights = check_outcomes(y, sample_weight, classify)
    X, layout = read_features(X, estimator, reset, weights, is_stream)
    check_row_counts(X, targets)
    return LocalDataset(X, targets, weights, layout, None, get_categories(y) if classify else None)
