"""numba pipelines that keep the compile time of a deep call tree short.

numba optimises every function and generates its machine code, and then does both again for each caller that links it.
The Newton loop is eight calls deep, so that would triple its compile time. Here a subroutine stops at LLVM's
intermediate representation, and the kernel at the top optimises everything once.

numba has no public API for this. The implementation depends on the steps of `JITCodeLibrary.finalize`.
"""

import gc
from types import SimpleNamespace
from typing import Any

from llvmlite import binding
from numba.core.cgutils import normalize_ir_text
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _UnoptimizedLibrary(JITCodeLibrary):
    codegen: Any = SimpleNamespace(set_env=lambda name, environment: None)  # only calls from Python need one

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    def add_ir_module(self, ir_module: Any) -> None:
        module = binding.parse_assembly(normalize_ir_text(str(ir_module)))
        module.data_layout = self._codegen._data_layout
        self._final_module.link_in(module)

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """Link this function with all that it calls, directly or not. Only a kernel asks for this."""
        module = self._final_module.clone()
        libraries = [self]
        for library in libraries:  # a breadth-first search
            for callee in library._linking_libraries if isinstance(library, _UnoptimizedLibrary) else ():
                if callee not in libraries:
                    libraries.append(callee)
                    is_unoptimized = isinstance(callee, _UnoptimizedLibrary)
                    module.link_in(callee._final_module if is_unoptimized else callee._get_module_for_linking(), True)
        for function in module.functions:
            if not function.is_declaration:
                function.linkage = "linkonce_odr"
        return module


class KernelCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        """Suspend the cyclic garbage collector, which would take a tenth of the time."""
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_enabled:
                gc.enable()


class SubroutineCompiler(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _UnoptimizedLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()
