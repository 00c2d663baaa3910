"""Dask collections as lists of row blocks, in which each row of X stays with its y, weight and group."""

import re
import sys
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from scipy import sparse

from .._typing import Array, Input
from .arrays import is_dask

# The tasks of a DataFrame's shuffle or join, which order the rows of a partition differently in each execution.
_SHUFFLE_PATTERN = re.compile(r"((disk|task|simple|p2p)shuffle|hashjoinp2p)-")


def zip_row_blocks(collections: dict[str, Input]) -> list[Any]:
    """Return one `Delayed` tuple for each block of rows, with a block of every collection from one execution.

    The collections must be aligned by `align_rows`. None and scalars are repeated.
    """
    lazy = {name: collection for name, collection in collections.items() if is_dask(collection)}
    (first_name, first), *_ = lazy.items()
    shuffles = find_shuffles(first)
    for name, collection in collections.items():
        if name in lazy and find_shuffles(collection) != shuffles:
            raise ValueError(
                f"{first_name} and {name} do not come from the same shuffle or join, whose row order is not fixed. "
                "Pass columns of one DataFrame, or persist that DataFrame before converting them."
            )
    if len(lazy) > 1 and not any(isinstance(collection, da.Array) for collection in lazy.values()):
        options = {"enforce_metadata": False, "align_dataframes": False, "transform_divisions": False}
        joint = first.map_partitions(_pack, *list(collections.values())[1:], meta=first._meta, **options)
        simplified = joint.simplify()  # it could give each projection a shuffle of its own
        joint = joint if shuffles and len(find_shuffles(simplified)) > len(shuffles) else simplified
        return list(joint.to_delayed(optimize_graph=False))
    block_count = len(get_block_lengths(first))
    blocks = [
        split_row_blocks(collection, may_optimize=not shuffles) if name in lazy else [collection] * block_count
        for name, collection in collections.items()
    ]
    return [dask.delayed(_pack)(*row) for row in zip(*blocks, strict=True)]


def align_rows(values: Input, X: Input, name: str, check_values: Callable[[Input], Array]) -> Input:
    """Return `values` with the row blocks of X. `check_values` converts in-memory input to an array."""
    lengths = get_block_lengths(X)
    if values is None or np.isscalar(values):
        return values
    if not is_dask(values):
        values = da.from_array(check_values(values), chunks=-1)
    if isinstance(values, da.Array) and not np.isnan(values.shape[0] + sum(lengths)):
        if len(values) != sum(lengths):
            raise ValueError(f"X and {name} have inconsistent numbers of samples: {sum(lengths)} and {len(values)}.")
        values = values.rechunk({0: lengths})
    if (block_count := len(get_block_lengths(values))) != len(lengths):
        raise ValueError(
            f"X has {len(lengths)} blocks of rows and {name} has {block_count}, and their sizes are not all known. "
            "Partition them alike, or call compute_chunk_sizes() or to_dask_array(lengths=True)."
        )
    return values


def split_row_blocks(collection: Input, may_optimize: bool = True) -> list[Any]:
    """Return one `Delayed` for each block of complete rows."""
    if not isinstance(collection, da.Array):
        # Full optimisation fuses files according to the fraction of columns read, so it partitions X and y differently.
        return list((collection.simplify() if may_optimize else collection).to_delayed(optimize_graph=False))
    # Optimisation drops the futures of a persisted array, which keep its blocks in worker memory.
    blocks = collection.to_delayed(optimize_graph=may_optimize and not is_persisted(collection))
    block_rows = blocks.reshape(collection.numblocks[0], -1)
    return [row[0] if len(row) == 1 else dask.delayed(_concatenate_columns)(*row) for row in block_rows]


def get_block_lengths(collection: Input) -> tuple[float, ...]:
    """Return the row count of each block, or NaN if it is unknown."""
    return collection.chunks[0] if isinstance(collection, da.Array) else (np.nan,) * collection.npartitions


def find_shuffles(collection: Input) -> set[str]:
    names = {key[0] if isinstance(key, tuple) else key for key in collection.__dask_graph__()}
    return {name for name in names if isinstance(name, str) and _SHUFFLE_PATTERN.match(name)}


def is_persisted(collection: Input) -> bool:
    """Return whether the blocks are in worker memory, which requires the optional package `distributed`."""
    distributed = sys.modules.get("distributed")
    return bool(distributed and distributed.futures_of(collection))


def prepare_block(block: Input, columns: list[Any] | None) -> Input:
    """Return a block of X as a SciPy matrix if it is sparse, or with its `columns` in this order if it is a table.

    The partitions of one DataFrame may order their columns differently, as their files do.
    """
    if columns is not None and (labels := block.columns.tolist()) != columns:
        if set(labels) != set(columns):
            raise ValueError(f"A partition of X has the columns {labels}, but X has {columns}.")
        return block[columns]
    return block.to_scipy_sparse() if hasattr(block, "to_scipy_sparse") else block  # from the `sparse` package


def _pack(*blocks: Input) -> tuple[Input, ...]:
    return blocks


def _concatenate_columns(*blocks: Input) -> Input:
    matrices = [prepare_block(block, None) for block in blocks]
    if any(map(sparse.issparse, matrices)):
        return sparse.hstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")
    return np.ma.hstack(matrices) if any(map(np.ma.is_masked, matrices)) else np.hstack(matrices)
