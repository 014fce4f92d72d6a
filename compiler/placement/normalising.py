"""An annotation on a tuple that is then indexed moves to the field, so that only that is copied.

u = on_device(t, device="cpu:1")        a_field = tuple_item(t, index=1)
a = tuple_item(u, index=1)        ->    a = on_device(a_field, device="cpu:1")
"""

from dataclasses import replace

from tensorglass.compiler import ops
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.values import Operand


def normalised(function: GraphFunction) -> GraphFunction:
    if not any(binding.op is ops.tuple_item for binding in function.bindings):
        return function
    builder = GraphBuilder.for_rewriting(function)
    annotations: dict[Operand, Binding] = {}
    fields: dict[tuple[Operand, int], Operand] = {}  # taken once each, so as to be copied once

    for binding in function.bindings:
        if binding.op is not ops.tuple_item or binding.args[0] not in annotations:
            builder.bindings.append(binding)
        else:
            layers, whole = [], binding.args[0]
            while whole in annotations:
                layers.append(annotations[whole])
                whole = layers[-1].args[0]
            key, result = (whole, binding.attrs["index"]), binding.result
            if key not in fields:
                name = builder.names.fresh(f"{result.name}_field")
                fields[key] = builder.emit(ops.tuple_item(*key), binding.origins, name)
            field = fields[key]
            for layer in reversed(layers):
                value = result if layer is layers[0] else builder.new_value("on", result.type)
                annotations[value] = replace(layer, results=(value,), args=(field,))
                builder.bindings.append(annotations[value])
                field = value
        if binding.op is ops.on_device:
            annotations[binding.result] = binding
    return replace(function, bindings=tuple(builder.bindings)) if fields else function
