"""call_external: a call of a function registered with `tg.register_func`. The VM makes it."""

from tensorglass.compiler.ir.operator import Kind, Operator, register_operator
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops.checks import bad_attribute


def call_external_type(*xs: TensorType, name: object, type: object) -> TensorType:
    if not isinstance(name, str) or not name:
        raise bad_attribute("name", name, "the name of a registered function, as a string")
    if not isinstance(type, TensorType):
        raise bad_attribute("type", type, "the type of the result, such as f32[n, 4]")
    return type


call_external = register_operator(
    Operator("call_external", Kind.OPAQUE, call_external_type, has_effects=True, binds_sizes=True)
)
