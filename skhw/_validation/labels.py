"""Encoding of class labels as class indices and sample weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from .._compile import kernel
from .._fitting.absent_classes import select_fitted_classes
from .._typing import Array
from .arrays import check_nonnegative_vector


class SupportsMapBlocks(Protocol):
    def map_blocks(self, function: Callable[[Array, Array], Any]) -> list[Any]:
        """Return `function(y, weights)` for each row block, without reading X."""


@dataclass
class Labels:
    classes: Array
    class_weights: Array | None = None
    is_present: Array | None = None  # mask of the classes with non-zero weight; None if that is all of them
    class_codes: Array | None = None  # the encoded value of each class; None means 0, 1, 2, …

    @classmethod
    def from_dataset(cls, dataset: SupportsMapBlocks, class_weight: Any, classes: Array | None = None) -> Labels:
        """Resolve `class_weight`. By default `classes` is every label in y, including those with zero weight."""
        is_present = None
        if classes is None:
            block_classes, block_present_classes = zip(*dataset.map_blocks(_find_block_classes), strict=True)
            classes = _merge_classes(block_classes)
            present_classes = _merge_classes(block_present_classes)
            if not len(present_classes):
                raise ValueError("sample_weight is zero for every row.")
            if len(present_classes) != len(classes):
                is_present = np.isin(classes, present_classes)
        if len(classes) < 2:
            raise ValueError(f"y needs two classes or more, got one class: {classes}.")
        if class_weight is None:
            return cls(classes, None, is_present)
        if isinstance(class_weight, Mapping):
            weights = _check_class_weight(class_weight, classes)
            if not weights.all():
                is_present = weights > 0 if is_present is None else is_present & (weights > 0)
            return cls(classes, weights, is_present)
        # class_weight="balanced": inversely proportional to the class totals.
        totals = cls(classes).compute_class_totals(dataset)
        relative_totals = totals * (np.count_nonzero(totals) / totals.sum())
        return cls(classes, 1 / np.where(totals > 0, relative_totals, 1), is_present)

    def renumber_fitted_classes(self) -> Labels:
        """Return labels that encode the classes included in the fit as 0, 1, 2, …"""
        if self.is_present is None:
            return self
        is_fitted = select_fitted_classes(self.is_present)
        return replace(self, class_codes=np.maximum(np.cumsum(is_fitted) - 1, 0))

    def compute_class_totals(self, dataset: SupportsMapBlocks) -> Array:
        """Return the total sample weight of each class."""
        return np.sum(dataset.map_blocks(self._compute_block_totals), axis=0)

    def encode(self, y: Array, weights: Array) -> tuple[Array, Array]:
        """Return the class code of each sample, and its sample weight multiplied by its class weight."""
        try:
            codes = _find_class_indices(self.classes, y)
            is_unknown = self.classes.take(codes) != y
        except TypeError:  # numbers and strings are not comparable
            codes = y
            is_unknown = np.ones(len(y), dtype=bool)
        if np.count_nonzero(is_unknown):
            unknown_labels = y[is_unknown & (weights > 0)]
            if len(unknown_labels):
                raise ValueError(f"y has labels {np.unique(unknown_labels)} outside the classes {self.classes}.")
        if self.class_weights is not None:
            weights = weights * self.class_weights[codes]
        if self.class_codes is not None:
            codes = self.class_codes[codes]
        return codes, weights

    def _compute_block_totals(self, y: Array, weights: Array) -> Array:
        return np.bincount(*self.encode(y, weights), minlength=len(self.classes))


def _find_class_indices(classes: Array, y: Array) -> Array:
    """Return the index in `classes` of each label. An unknown label gets an arbitrary valid index."""
    # Binary search mispredicts a branch for each sample. A branch-free linear search is faster within these limits.
    max_class_count = 16
    min_sample_count = 500
    if 2 <= len(classes) <= max_class_count and len(y) >= min_sample_count and y.dtype.kind in "biuf":
        return np.add.reduce(y >= classes[1:, None], axis=0, dtype=np.uint8).astype(np.intp)
    return classes[:-1].searchsorted(y)


def _find_block_classes(y: Array, weights: Array) -> tuple[Array, Array]:
    """Return all classes in y, and those with non-zero weight."""
    classes = _find_unique_labels(y)
    present_classes = classes if np.count_nonzero(weights) == len(weights) else _find_unique_labels(y[weights > 0])
    return classes, present_classes


def _find_unique_labels(y: Array) -> Array:
    if y.dtype.kind in "bi":
        classes = np.empty(16, np.int64)
        if (count := _find_few_labels(np.array(y, np.int64), classes)) <= len(classes):
            return classes[:count].astype(y.dtype)
    min_hashed_sample_count = 2000  # hashing avoids a sort of all labels, which would be slower than a pass over X
    if len(y) >= min_hashed_sample_count and y.dtype.kind in "biO":
        return np.sort(pd.unique(y))
    return np.unique(y)


@kernel
def _find_few_labels(y: Array, classes: Array) -> int:
    """Write the distinct labels in increasing order. Return their count, or one more than `classes` can hold."""
    count = 0
    for label in y:
        is_known = False
        for k in range(count):
            is_known |= classes[k] == label
        if not is_known:
            if count == len(classes):
                return count + 1
            index = count
            while index and classes[index - 1] > label:
                classes[index] = classes[index - 1]
                index -= 1
            classes[index] = label
            count += 1
    return count


def _merge_classes(block_classes: tuple[Array, ...]) -> Array:
    if len(block_classes) == 1:
        return block_classes[0]
    nonempty_blocks = [classes for classes in block_classes if len(classes)]
    return np.unique(np.concatenate(nonempty_blocks or block_classes))


def _check_class_weight(class_weight: Mapping[Any, float], classes: Array) -> Array:
    labels = classes.tolist()
    unknown_labels = [label for label in class_weight if label not in labels]
    if unknown_labels and not all(label in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown_labels}, which are not among the classes {labels}.")
    weights = check_nonnegative_vector([class_weight.get(label, 1) for label in labels], "class_weight")
    if np.count_nonzero(weights) < 2:
        raise ValueError("class_weight must be non-zero for two classes or more.")
    return weights
