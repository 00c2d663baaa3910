"""Named tuples that compiled code passes by reference.

numba passes a tuple as one argument for each scalar in it, which is several hundred for an objective and its model.
Here a kernel receives one pointer instead, and loads a field where it is used.
"""

import hashlib
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, typeof_impl, unbox


class Reference(types.Type):
    """A pointer to a named tuple, which is valid until the kernel returns to Python."""

    def __init__(self, target: Any) -> None:
        self.target = target
        self.instance_class = target.instance_class
        # The name is part of every symbol, so a digest stands for the fields' types.
        digest = hashlib.sha256(str(target).encode()).hexdigest()[:12]
        super().__init__(f"{self.instance_class.__name__}_{digest}")


def register_reference_type(cls: type) -> None:
    find_tuple_type = typeof_impl.dispatch(tuple)
    typeof_impl.register(cls, lambda value, context: Reference(find_tuple_type(value, context)))


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        super().__init__(manager, reference, manager.lookup(reference.target).get_value_type().as_pointer())


@unbox(Reference)
def _unbox_reference(reference: Reference, python_object: Any, context: Any) -> NativeValue:
    native = context.unbox(reference.target, python_object)
    return NativeValue(cgutils.alloca_once_value(context.builder, native.value), native.is_error, native.cleanup)


@infer_getattr
class _AttributeTypes(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:  # type: ignore[override]
        if name in reference.target.fields:
            return reference.target[reference.target.fields.index(name)]
        constant = getattr(reference.instance_class, name, None)
        return self.context.resolve_value_type(constant) if isinstance(constant, bool | float) else None


@lower_getattr_generic(Reference)
def _generate_attribute(context: Any, builder: Any, reference: Reference, pointer: Any, name: str) -> Any:
    if name in reference.target.fields:
        return _load_invariant(builder, pointer, 0, reference.target.fields.index(name))
    constant = getattr(reference.instance_class, name)
    return context.get_constant(context.typing_context.resolve_value_type(constant), constant)


def _load_invariant(builder: Any, pointer: Any, *indices: int) -> Any:
    """Tell LLVM that no store changes the field, so that it can move the load out of a loop and vectorise that."""
    address = cgutils.gep_inbounds(builder, pointer, *indices)
    value_type = address.type.pointee
    if not isinstance(value_type, ir.Aggregate):
        value = builder.load(address)
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value
    value = value_type(ir.Undefined)
    for index in range(len(value_type)):  # LLVM would drop the metadata when it splits the load of an aggregate
        value = builder.insert_value(value, _load_invariant(builder, pointer, *indices, index), index)
    return value
