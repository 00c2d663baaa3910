"""Column access for pandas, polars and pyarrow data frames.

narwhals reads all three. pandas has its own implementation, because only pandas has sparse and object columns, and
it can return many numeric columns as a single block.
"""

import sys
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from .._typing import Array, Input

# Results of `pd.api.types.infer_dtype` on an object column.
TEMPORAL_INFERRED_TYPES = "date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period"


class Factor(NamedTuple):
    """A dictionary-encoded categorical column."""

    codes: Array  # indices into `values`, or −1 for a missing value
    values: list[Any]
    is_ordered: bool  # whether the dtype defines the values and their order

    def recode(self, values: list[Any]) -> Factor:
        """Return the same column with codes into `values`, a superset of `self.values`."""
        code_by_value = {value: code for code, value in enumerate(values)}
        new_codes = [code_by_value.get(value, -1) for value in self.values]
        return Factor(np.array([*new_codes, -1])[self.codes], values, True)


class Frame:
    def __init__(self, table: Any, labels: list[Any]) -> None:
        self.table = table
        self.labels = labels
        self.shape = table.shape
        self.names = np.array(labels, dtype=object) if all(isinstance(label, str) for label in labels) else None

    def get_column_kinds(self) -> dict[int, str]:
        """Map the index of each non-numeric column to "category", "text", "time" or "nested"."""
        kinds = map(_classify_dtype, self.table.schema.dtypes())
        return {index: kind for index, kind in enumerate(kinds) if kind}

    def read_factor(self, index: int) -> Factor:
        column = self.table[:, index]
        if column.implementation.is_pyarrow():
            return _read_arrow_factor(column.to_native())
        if column.dtype.is_float():
            column = column.fill_nan(None)
        is_ordered = column.dtype == nw.Enum  # the categories of a polars Categorical are shared between columns
        values = list(column.dtype.categories) if is_ordered else column.unique().drop_nulls().to_list()
        if not values:
            return Factor(np.full(len(column), -1), values, is_ordered)
        codes = column.replace_strict(values, range(len(values)), return_dtype=nw.Int32).fill_null(-1)
        return Factor(codes.to_numpy(), values, is_ordered)

    def read_numeric(self, indices: Array) -> Input:
        """Return the columns as a float array, or as a CSR matrix if they are sparse. Missing values become NaN."""
        table = self.table.select(nw.nth(*indices.tolist()))
        dtype = nw.Float32 if set(table.schema.dtypes()) == {nw.Float32} else nw.Float64
        return table.select(nw.all().cast(dtype)).to_numpy()

    def describe_column(self, index: int) -> str:
        return f"column {self.labels[index]!r}"


class _PandasFrame(Frame):
    def get_column_kinds(self) -> dict[int, str]:
        kinds = {
            index: self._classify_column(index, dtype)
            for index, dtype in enumerate(self.table.dtypes.tolist())
            if dtype.kind not in "fiub"
        }
        return {index: kind for index, kind in kinds.items() if kind}

    def read_factor(self, index: int) -> Factor:
        column = self.table.iloc[:, index]
        if isinstance(column.dtype, pd.CategoricalDtype):
            return Factor(column.array.codes, column.array.categories.tolist(), True)
        if isinstance(column.dtype, pd.ArrowDtype):
            return _read_arrow_factor(column.array.__arrow_array__())
        codes, values = pd.factorize(column)
        return Factor(codes, values.tolist(), False)

    def read_numeric(self, indices: Array) -> Input:
        table = self.table if len(indices) == self.shape[1] else self.table.iloc[:, indices]
        dtypes = set(table.dtypes.tolist())
        if any(dtype.kind == "c" for dtype in dtypes):
            raise TypeError("the dtype is complex")
        if any(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes):
            matrix = _build_csc_matrix([column.array for _, column in table.items()])
            return matrix.tocsr() if 2 * matrix.nnz < table.size else matrix.toarray()
        if all(isinstance(dtype, np.dtype) and dtype.kind != "O" for dtype in dtypes):
            is_float32 = np.float32 in dtypes and np.result_type(*dtypes) == np.float32
            return table.to_numpy(np.float32 if is_float32 else np.float64)
        return np.array([_convert_to_float64(column.array) for _, column in table.items()]).T

    def _classify_column(self, index: int, dtype: Any) -> str:
        if isinstance(dtype, pd.CategoricalDtype):
            return "category"
        if isinstance(dtype, pd.PeriodDtype):
            return "time"
        column = self.table.iloc[:, index]
        if column.dtype != object:
            return _classify_dtype(nw.from_native(column, series_only=True).dtype)
        inferred_type = pd.api.types.infer_dtype(column, skipna=True)
        if inferred_type in ("integer", "floating", "mixed-integer-float", "decimal", "boolean"):
            return ""
        return "time" if inferred_type in TEMPORAL_INFERRED_TYPES else "text"


def as_frame(X: Input, accept_array: bool = False) -> Frame | None:
    """Wrap X if it is a data frame, or with `accept_array` any dense 2-D array-like. Otherwise return None."""
    if isinstance(X, pd.DataFrame):
        return _PandasFrame(X, X.columns.tolist())
    if _is_arrow(X) and hasattr(X, "schema"):  # narwhals does not take a RecordBatch
        X = sys.modules["pyarrow"].table(X)
    table = nw.from_native(X, pass_through=True)
    if isinstance(table, nw.LazyFrame):
        raise TypeError("X is a lazy table. Collect it first.")
    if isinstance(table, nw.DataFrame):
        labels = table.columns
        if any(label.startswith(("^", "*")) for label in labels):  # polars would take it for a pattern
            table = table.rename({label: f"column {index}" for index, label in enumerate(labels)})
        return Frame(table, labels)
    if not accept_array or sparse.issparse(X):
        return None
    array = np.asarray(X, dtype=object)
    return as_frame(pd.DataFrame(array)) if array.ndim == 2 else None


def as_column_frame(values: Input) -> Frame | None:
    """Wrap a column of Arrow or polars, or of pandas with an Arrow dtype, as a frame. Otherwise return None."""
    if isinstance(getattr(values, "dtype", None), pd.ArrowDtype) and not hasattr(values, "dask"):
        values = pd.array(values).__arrow_array__()
    if _is_arrow(values):
        table = values if hasattr(values, "schema") else sys.modules["pyarrow"].table({"values": values})
        return as_frame(table) if table.num_columns == 1 else None
    if not type(values).__module__.startswith("polars."):
        return None
    return as_frame(values.to_frame()) if len(values.shape) == 1 else None


def cast_string_views(X: Input) -> Input:
    """Return X with the string views of an Arrow table as strings, since pyarrow cannot select rows of a view."""
    if not _is_arrow(X):
        return X
    pyarrow = sys.modules["pyarrow"]
    fields = [field.with_type(pyarrow.large_string()) if field.type == "string_view" else field for field in X.schema]
    return X.cast(pyarrow.schema(fields))


def _is_arrow(values: Input) -> bool:
    return type(values).__module__.startswith("pyarrow.")


def _read_arrow_factor(column: Any) -> Factor:
    """Each chunk of a dictionary column has its own dictionary, which may hold repeats, nulls and NaN.

    narwhals gives access to neither the chunks nor string views.
    """
    is_ordered = hasattr(column.type, "index_type")
    code_by_value: dict[Any, int] = {}
    codes = [np.empty(0, np.int32)]
    for chunk in column.chunks:
        encoded = chunk if is_ordered else chunk.dictionary_encode()
        new_codes = [
            -1 if value is None or value != value else code_by_value.setdefault(value, len(code_by_value))
            for value in encoded.dictionary.to_pylist()
        ]
        codes.append(np.array([*new_codes, -1], np.int32)[encoded.indices.cast("int32").fill_null(-1).to_numpy()])
    return Factor(np.concatenate(codes), list(code_by_value), is_ordered)


def has_temporal_values(values: Input) -> bool:
    """Return whether an array, a series or a data frame contains dates or durations."""
    dtype_kind = getattr(getattr(values, "dtype", None), "kind", None)
    if dtype_kind == "O":
        return values.ndim == 1 and pd.api.types.infer_dtype(values[:1]) in TEMPORAL_INFERRED_TYPES
    if dtype_kind:
        return dtype_kind in "mM"
    if frame := as_frame(values):
        return "time" in frame.get_column_kinds().values()
    return hasattr(values, "to_numpy") and np.asarray(values).dtype.kind in "mM"


def _classify_dtype(dtype: Any) -> str:
    """Return "category", "text", "time" or "nested" for such a narwhals dtype, and "" for any other."""
    if dtype in (nw.Categorical, nw.Enum):
        return "category"
    if dtype == nw.String:
        return "text"
    if dtype.is_nested():
        return "nested"
    return "time" if dtype.is_temporal() else ""


def _convert_to_float64(values: Any) -> Array:
    if isinstance(values, pd.Categorical | pd.arrays.SparseArray):
        values = pd.array(np.asarray(values), dtype=object)
    return values.to_numpy(np.float64, na_value=np.nan)


def _build_csc_matrix(columns: list[Any]) -> Input:
    row_indices = []
    values = []
    for column in columns:
        if isinstance(column, pd.arrays.SparseArray) and column.fill_value == 0:
            row_indices.append(column.sp_index.to_int_index().indices)
            values.append(column.sp_values)
        else:
            dense_column = _convert_to_float64(column)
            row_indices.append(np.flatnonzero(dense_column))
            values.append(dense_column[row_indices[-1]])
    data = np.concatenate(values, dtype=np.float64)
    indptr = np.cumsum([0, *map(len, row_indices)])
    return sparse.csc_array((data, np.concatenate(row_indices), indptr), shape=(len(columns[0]), len(columns)))
