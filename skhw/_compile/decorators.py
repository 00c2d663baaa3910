"""Decorators that compile functions and methods with numba.

Compiled code allocates nothing: callers pass in the arrays for results and scratch work. numba can then omit reference
counting, which halves the compile time and speeds up short loops.

| Decorator     | Called from Python | Called from compiled code |
|---------------|--------------------|---------------------------|
| `kernel`      | compiled           | compiled                  |
| `subroutine`  | interpreted        | compiled                  |

A subroutine that only calls kernels and methods therefore runs in either mode from one source, as the Newton loop does.
"""

import inspect
from annotationlib import Format
from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn, cast

import numba
from numba import types
from numba.extending import overload, overload_method

from .cache import NUMBA_CONFIG, Cache
from .linking import KernelCompiler, SubroutineCompiler
from .references import Reference, register_reference_type

OPTIONS: Any = {
    "fastmath": {"reassoc", "contract"},  # vectorises sums and, unlike True, propagates NaN
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
SUBROUTINE_OPTIONS: Any = OPTIONS | {"pipeline_class": SubroutineCompiler}

_method_names: set[str] = set()


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from compiled code."""
    return numba.extending.register_jitable(**SUBROUTINE_OPTIONS)(function)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use, release the GIL while it runs, and cache the machine code on disk."""
    dispatcher: Any = _raise_jit_disabled
    if not NUMBA_CONFIG.DISABLE_JIT:
        dispatcher = numba.njit(function, nogil=True, pipeline_class=KernelCompiler, **OPTIONS)
        dispatcher._cache = Cache(f"{function.__module__}.{function.__qualname__}")

    @wraps(function)
    def wrapper(*args: Any) -> Any:
        return dispatcher(*args)

    # A compiled caller bypasses the dispatcher, whose code to unbox Python objects would double the compile time.
    overload(wrapper, jit_options=SUBROUTINE_OPTIONS, strict=False)(_copy_signature(function, lambda *args: function))
    return cast(Function, wrapper)


def compiled_class[Class: type](cls: Class) -> Class:
    """Let compiled code use a named tuple's class constants, and call its methods that are kernels or subroutines.

    numba resolves both by the tuple's class at compile time, so a protocol costs nothing at run time.
    """
    register_reference_type(cls)
    for name, member in inspect.getmembers(cls, inspect.isfunction):
        if name not in _method_names and not member.__module__.startswith("collections") and name[1] != "_":
            _method_names.add(name)
            for receiver in Reference, types.BaseNamedTuple:  # a tuple that compiled code creates is no reference
                register_method: Any = overload_method
                register_method(receiver, name, jit_options=SUBROUTINE_OPTIONS, strict=False)(
                    _copy_signature(member, _make_method_resolver(name))
                )
    return cls


def _make_method_resolver(name: str) -> Callable[..., Any]:
    return lambda self, *args: inspect.unwrap(getattr(self.instance_class, name))


def _copy_signature(function: Callable[..., Any], resolver: Any) -> Callable[..., Any]:
    resolver.__signature__ = inspect.signature(function, annotation_format=Format.FORWARDREF)
    return resolver


def _raise_jit_disabled(*args: Any) -> NoReturn:
    raise RuntimeError("skhw's solvers run only when compiled, and NUMBA_DISABLE_JIT forbids that. Unset it.")
