"""Compilation with numba. Start with decorators.py."""

from .decorators import SUBROUTINE_OPTIONS, compiled_class, kernel, subroutine
from .intrinsics import TILE_SIZE, allocate_tile, bind_lapack, flatten, prefetch

__all__ = [
    "SUBROUTINE_OPTIONS",
    "TILE_SIZE",
    "allocate_tile",
    "bind_lapack",
    "compiled_class",
    "flatten",
    "kernel",
    "prefetch",
    "subroutine",
]
