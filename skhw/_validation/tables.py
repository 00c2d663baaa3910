"""Encoding of a data frame as a matrix: detection of factors, selection of their levels, and categorical codes."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from .._matrices.mixed_type import MixedTypeMatrix, allocate_codes, build_one_hot_csr
from .._typing import Array, Input
from .._warnings import warn
from .frames import Factor, Frame
from .layout import Layout, Levels, format_level, format_values

# A number with an optional sign, currency symbol, digit separators, exponent and percent sign.
NUMERIC_TEXT_PATTERN = re.compile(r"\s*[-+−(]?[$€£¥]?\s*[-+]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s*[%€)-]?\s*")

# A date with or without a time, with its month as a number or a name; or a time of day.
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE_TEXT_PATTERN = re.compile(
    rf"\s*(([a-z]+, )?(\d{{4}}([-/.])\d\d?\4\d\d?|\d\d?([-/])\d\d?\5(\d\d){{1,2}}|\d\d?\.\d\d?\.\d{{4}}"
    rf"|\d\d?[-/ ]?{_MONTH}[-/ ,]*\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([T ,:].*)?|\d\d?:\d\d:\d\d.*)\s*",
    re.IGNORECASE,
)


def read_factors(frame: Frame, is_stream: bool = False) -> dict[int, Factor]:
    """Return the categorical and text columns by column index."""
    factors = {}
    for column, kind in _check_column_kinds(frame).items():
        factors[column] = _read_factor(frame, column)
        if kind == "text":
            _check_text_factor(factors[column], frame.describe_column(column))
        if is_stream and not factors[column].is_ordered:
            raise TypeError(
                f"partial_fit needs all levels of {frame.describe_column(column)} on its first call, and text does not "
                "list them. Give it a pandas CategoricalDtype or a polars Enum with every level of the stream."
            )
    return factors


def count_values(factor: Factor, weights: Array | None = None) -> Array:
    """Return the sample count or total weight of each value. The last entry is that of missing values."""
    counts = np.bincount(np.add(factor.codes, 1, dtype=np.intp), weights, len(factor.values) + 1)
    return np.concatenate([counts[1:], counts[:1]])


def compute_level_statistics(factor: Factor, weights: Array | None) -> Array:
    """Return two rows: `count_values`, and a row that is positive for the values with non-zero weight."""
    counts = count_values(factor)
    weighted_counts = counts if weights is None or weights.all() else count_values(factor, weights)
    return np.array([counts, weighted_counts], dtype=np.float64)


def select_levels(values: list[Any], statistics: Array, is_ordered: bool, is_stream: bool) -> list[Any]:
    """Return the values that occur. The first one with non-zero weight is moved to index 0 as the reference level.

    With `is_stream`, all `values` are kept in order, because they may occur in a later batch.
    """
    counts, weighted_counts = statistics
    codes = np.flatnonzero((counts[:-1] > 0) | is_stream).tolist()
    if not is_ordered:
        codes.sort(key=lambda code: str(values[code]))
    if counts[-1] or not codes:
        codes.append(-1)  # the missing value
    if not is_stream:
        reference_index = int((weighted_counts[codes] > 0).argmax())
        codes.insert(0, codes.pop(reference_index))
    return [None if code < 0 else values[code] for code in codes]


def learn_levels(factors: dict[int, Factor], weights: Array | None, is_stream: bool) -> Levels:
    return {
        column: select_levels(factor.values, compute_level_statistics(factor, weights), factor.is_ordered, is_stream)
        for column, factor in factors.items()
    }


def encode_frame(
    frame: Frame,
    layout: Layout,
    factors: dict[int, Factor] | None = None,
    ensure_finite: bool = True,
    warns: bool = True,
) -> Input:
    """Return a float array, CSR matrix or `MixedTypeMatrix`. `factors` is a result of `read_factors` to consume."""
    if factors is None:
        _check_column_kinds(frame)
    row_count = frame.shape[0]
    numeric_columns = layout.numeric_columns
    numeric_values = _read_numeric(frame, numeric_columns) if len(numeric_columns) else np.empty((row_count, 0))
    if ensure_finite:
        check_finite(numeric_values, lambda index: frame.describe_column(numeric_columns[index]))
    if not layout.levels:
        return numeric_values
    codes = allocate_codes(row_count, len(layout.levels), layout.n_features)
    for index, column in enumerate(layout.levels):
        factor = factors.pop(column) if factors else _read_factor(frame, column)
        feature_indices = _map_values_to_features(factor, layout, column)
        is_unseen = feature_indices == layout.n_features
        if warns and (is_unseen[:-1].any() or (is_unseen[-1] and factor.codes.min() < 0)):
            warn_about_unseen_levels(frame.describe_column(column), find_unseen_levels(factor, layout.levels[column]))
        codes[:, index] = feature_indices.astype(codes.dtype).take(factor.codes)
    numeric_indices = layout.feature_offsets[numeric_columns]
    if sparse.issparse(numeric_values):
        return build_one_hot_csr(numeric_values, numeric_indices, codes, layout.n_features)
    numeric_values = numeric_values.astype(np.float64, copy=False)
    return MixedTypeMatrix(numeric_values, numeric_indices, codes, layout.n_features, layout.largest_factor)


def find_unseen_levels(factor: Factor, levels: list[Any]) -> list[Any]:
    """Return the values that occur and are not among `levels`."""
    known = set(levels)
    pairs = zip([*factor.values, None], count_values(factor), strict=True)
    return [value for value, count in pairs if count and value not in known]


def warn_about_unseen_levels(description: str, values: list[Any]) -> None:
    if values:
        names = format_values([format_level(value) if value is None else value for value in values])
        warn(
            f"In X, {description} has levels not seen in training, which get the neutral effect: {names}.", UserWarning
        )


def _map_values_to_features(factor: Factor, layout: Layout, column: int) -> Array:
    """Return the feature index of each value, followed by that of missing values. Unseen values get `n_features`."""
    column_features = layout.get_features(column)
    if factor.values == layout.levels[column]:
        return np.append(np.arange(column_features.start, column_features.stop), layout.n_features)
    feature_by_value = dict(zip(layout.levels[column], column_features, strict=True))
    return np.array([feature_by_value.get(value, layout.n_features) for value in [*factor.values, None]])


def _check_column_kinds(frame: Frame) -> dict[int, str]:
    kinds = frame.get_column_kinds()
    for column, kind in kinds.items():
        if kind == "time":
            raise _make_date_error(frame.describe_column(column))
        if kind == "nested":
            raise TypeError(f"In X, {frame.describe_column(column)} holds structs or lists. Unnest it into columns.")
    return kinds


def _make_date_error(description: str) -> TypeError:
    return TypeError(
        f"X contains dates or durations in {description}. Convert them to numbers in a unit of your choice."
    )


def _read_factor(frame: Frame, column: int) -> Factor:
    try:
        return frame.read_factor(column)
    except TypeError as error:
        raise TypeError(f"In X, {frame.describe_column(column)} holds neither numbers nor levels: {error}") from error


def _check_text_factor(factor: Factor, description: str) -> None:
    """Reject a text column that is mostly dates or numbers, or is likely an identifier."""
    max_inspected_count = 1000  # bounds the time spent on pattern matching
    values = factor.values[:max_inspected_count]
    counts = count_values(factor)[: len(values)]
    if 2 * sum(bool(DATE_TEXT_PATTERN.fullmatch(str(value))) for value in values) > len(values):
        raise _make_date_error(f"{description}, as text such as {values[0]!r}")
    is_numeric = np.array([bool(NUMERIC_TEXT_PATTERN.fullmatch(str(value))) for value in values], dtype=bool)
    if 2 * is_numeric.sum() > len(is_numeric) or 2 * counts @ is_numeric > counts.sum():
        examples = [values[index] for mask in (is_numeric, ~is_numeric) for index in np.flatnonzero(mask)[:2]]
        raise ValueError(
            f"In X, {description} is text that mostly looks like numbers ({format_values(examples)}), so it could be "
            "a quantity or a factor. Convert it to numbers (pd.to_numeric), or make it categorical "
            "(astype('category'))."
        )

    max_levels_per_sample = 0.8  # above this, most levels have one sample, which is too few to estimate a coefficient
    max_exempt_level_count = 10  # a very small data frame can validly have one sample per level
    level_count = len(factor.values)
    sample_count = len(factor.codes)
    if level_count > max(max_levels_per_sample * sample_count, max_exempt_level_count):
        raise ValueError(
            f"In X, {description} has {level_count:,} different values in {sample_count:,} rows, like an identifier "
            "or free text. Drop it, or make it categorical to fit a coefficient for each."
        )


def _read_numeric(frame: Frame, columns: Array) -> Input:
    """Read numeric columns. On failure, bisect them to name the invalid column in the error."""
    try:
        return frame.read_numeric(columns)
    except MemoryError:
        raise
    except Exception as error:  # the exception type depends on the data frame library
        if len(columns) == 1:
            raise ValueError(f"In X, {frame.describe_column(columns[0])} must hold real numbers: {error}") from error
        for half in np.array_split(columns, 2):
            _read_numeric(frame, half)
        raise


@np.errstate(all="ignore")
def check_finite(values: Input, describe_column: Callable[[int], str]) -> None:
    max_magnitude = 1e150  # sums of squares of larger values can overflow float64
    is_sparse = sparse.issparse(values)
    if is_sparse:
        candidate_columns = np.unique(values.indices[~(np.abs(values.data) < max_magnitude)])
    else:
        candidate_columns = np.flatnonzero(~np.isfinite(np.einsum("ij,ij->j", values, values)))
    for column in candidate_columns.tolist():
        column_values = values[:, [column]].toarray()[:, 0] if is_sparse else values[:, column].astype(np.float64)
        is_valid = np.abs(column_values) < max_magnitude
        row = int(is_valid.argmin())
        if not is_valid[row]:
            cause = "NaN" if np.isnan(column_values[row]) else "infinity or a value too large to square (about 1e150)"
            raise ValueError(
                f"X contains {cause} in {describe_column(column)}, first in row {row}. Fill it or drop such rows."
            )
