"""Operations that compiled code needs and numba lacks without reference counting."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.extending import get_cython_function_address, intrinsic
from numba.np.arrayobj import populate_array

TILE_SIZE = 256  # of the array that `allocate_tile` returns


def bind_lapack(name: str, argument_count: int) -> Any:
    """Return SciPy's LAPACK routine for compiled code. It is linked by name, so its callers can be cached on disk."""
    binding.add_symbol(f"skhw_{name}", get_cython_function_address("scipy.linalg.cython_lapack", name))
    return types.ExternalFunction(f"skhw_{name}", types.void(*[types.uintp] * argument_count))


def _generate_prefetch(context: Any, array: Any, index: Any) -> Any:
    """Start loading array[index] of a contiguous vector into the CPU cache, without waiting for it."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        byte_pointer = ir.IntType(8).as_pointer()
        flag = ir.IntType(32)
        address = builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])
        function_type = ir.FunctionType(ir.VoidType(), [byte_pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [byte_pointer], function_type)
        # The flags mean: for a write, into all cache levels, as data.
        builder.call(function, [builder.bitcast(address, byte_pointer), flag(1), flag(3), flag(1)])

    return numba.void(array, index), generate_code


def _generate_tile(context: Any) -> Any:
    """Allocate TILE_SIZE floats on the stack of the calling function."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            return builder.alloca(ir.DoubleType(), TILE_SIZE)

    return types.CPointer(numba.float64)(), generate_code


def _generate_flat_view(context: Any, array: Any) -> Any:
    """View a C-ordered array as a vector. numba's own `ravel` needs reference counting."""
    vector_type = array.copy(ndim=1)

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        view = context.make_array(vector_type)(context, builder)
        populate_array(view, source.data, [source.nitems], [source.itemsize], source.itemsize, meminfo=None)
        return view._getvalue()

    return (vector_type(array), generate_code) if array.layout == "C" else None


prefetch: Callable[..., None] = intrinsic(_generate_prefetch)
allocate_tile: Callable[..., Any] = intrinsic(_generate_tile)
flatten: Callable[..., Any] = intrinsic(_generate_flat_view)
