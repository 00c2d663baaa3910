"""The mapping from input columns to model features: one feature per numeric column, and one per factor level."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from .._matrices.mixed_type import MIN_SCHUR_LEVEL_COUNT
from .._typing import Array

# Maps the column index of each factor to its levels. None is the missing value, and the first level is the reference.
Levels = dict[int, list[Any]]


@dataclass
class Layout:
    n_columns: int
    names: Array | None  # the column names, if all are strings
    levels: Levels
    labels: list[Any] | None = None  # of the columns, if they are neither strings nor the positions

    @classmethod
    def from_estimator(cls, estimator: Any) -> Layout:
        names = getattr(estimator, "feature_names_in_", None)
        return cls(estimator.n_features_in_, names, estimator._levels, estimator._column_labels)

    @cached_property
    def feature_offsets(self) -> Array:
        """The index of the first feature of each column, followed by `n_features`."""
        feature_counts = np.ones(self.n_columns + 1, np.intp)
        feature_counts[0] = 0
        feature_counts[[column + 1 for column in self.levels]] = list(map(len, self.levels.values()))
        return feature_counts.cumsum()

    @property
    def n_features(self) -> int:
        return int(self.feature_offsets[-1]) if self.levels else self.n_columns

    @property
    def numeric_columns(self) -> Array:
        """The indices of the columns that are not factors."""
        return np.delete(np.arange(self.n_columns), list(self.levels))

    @property
    def largest_factor(self) -> range:
        """The features of the factor with the most levels, or none if they are too few for a Schur complement."""
        features = max(map(self.get_features, self.levels), key=len, default=range(0))
        return features if len(features) >= MIN_SCHUR_LEVEL_COUNT else range(0)

    def get_features(self, column: int) -> range:
        return range(self.feature_offsets[column], self.feature_offsets[column + 1])

    def expand_to_features(self, values: Array) -> Array:
        """Expand the last axis from one entry per column to one entry per feature."""
        return values.repeat(np.diff(self.feature_offsets), axis=-1) if self.levels else values

    def get_column_name(self, column: int) -> str:
        return f"x{column}" if self.names is None else self.names[column]

    def get_feature_names(self) -> Array:
        """A level whose name is taken, as `1` and "1" would be, gets a number after it."""
        column_names = [f"x{column}" for column in range(self.n_columns)] if self.names is None else self.names.tolist()
        if not self.levels:
            return np.array(column_names, dtype=object)
        taken = {name for column, name in enumerate(column_names) if column not in self.levels}
        names: list[str] = []
        for column, column_name in enumerate(column_names):
            if column not in self.levels:
                names.append(column_name)
            for level in self.levels.get(column, ()):
                name = base = f"{column_name}={format_level(level)}"
                copy_number = 1
                while name in taken:
                    copy_number += 1
                    name = f"{base} ({copy_number})"
                taken.add(name)
                names.append(name)
        return np.array(names, dtype=object)

    def describe_feature(self, feature: int) -> str:
        """Return the name of a feature for error and warning messages."""
        column = int(self.feature_offsets.searchsorted(feature, side="right")) - 1 if self.levels else feature
        name = self.get_column_name(column)
        if column in self.levels:
            level = self.levels[column][feature - self.feature_offsets[column]]
            return repr(f"{name}={format_level(level)}")
        return name if self.names is None else repr(name)

    def find_columns(self, keys: Collection[Any], parameter_name: str) -> list[int]:
        """Return the index of the column for each key, which is a label or else a position."""
        by_label = {label: column for column, label in enumerate(self.labels or ())}
        columns = [by_label[key] if key in by_label else self._find_column(key, parameter_name) for key in keys]
        positions = [key for key in keys if key not in by_label]
        labels = [key for key in keys if key in by_label and key in range(self.n_columns) and by_label[key] != key]
        if positions and labels:
            raise ValueError(
                f"{parameter_name} is ambiguous: its key {positions[0]!r} is a position, but {labels[0]!r} is both a "
                "position and the label of another column. Use labels only."
            )
        if len(set(columns)) < len(columns):
            raise ValueError(f"{parameter_name} has two keys for the same column, among {format_values(list(keys))}.")
        return columns

    def _find_column(self, key: Any, parameter_name: str) -> int:
        if isinstance(key, Integral) and not isinstance(key, bool) and -self.n_columns <= int(key) < self.n_columns:
            return int(key) % self.n_columns
        if isinstance(key, str) and self.names is not None and key in self._column_by_name:
            return self._column_by_name[key]
        if isinstance(key, str) and self.names is None:
            hint = "Its columns have no names. In a pipeline, call set_output(transform='pandas')."
        else:
            hint = f"Its {self.n_columns} columns are {format_values(list(self._column_by_name))}."
        raise ValueError(f"{parameter_name} has the key {key!r}, which is not a column of X. {hint}")

    @cached_property
    def _column_by_name(self) -> dict[str, int]:
        return {self.get_column_name(column): column for column in range(self.n_columns)}


def format_level(level: Any) -> str:
    return "<missing>" if level is None else str(level)


def format_values(values: list[Any], max_count: int = 10) -> str:
    """Return a comma-separated list for a message, truncated after `max_count` values."""
    return ", ".join(map(repr, values[:max_count])) + (", …" if len(values) > max_count else "")
