"""Work out the type of every value again, from the parameters down.

Before, with x edited by hand:          After:
    def main(x: f32[2, 8]):                 def main(x: f32[2, 8]):
        y: f32[4, 8] = exp(x)                   y: f32[2, 8] = exp(x)

A binding gets its type when it is built, so there is nothing to do unless a module was edited by
hand. A binding that no longer fits keeps its old type, and the walk goes on: one run reports
every error.

Callees come first, because the type of a call is that of the function's results.
"""

from collections.abc import Mapping
from dataclasses import replace

from tensorglass.compiler.diagnostics.errors import DiagnosticError, ShapeError
from tensorglass.compiler.diagnostics.report import emit
from tensorglass.compiler.diagnostics.span import Origins
from tensorglass.compiler.ir.calls import call_result_types
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.values import Constant, Operand, TensorType
from tensorglass.compiler.passes.infrastructure.call_graph import callees_first
from tensorglass.compiler.passes.infrastructure.decorators import module_pass


@module_pass
def InferType(module: IRModule) -> IRModule:
    """Infer every type again, and report all the bindings that do not fit."""
    functions = dict(module.functions)
    for function in callees_first(module):
        functions[function.name] = _infer_function(function, functions)
    return module.with_functions(functions.values())


def _infer_function(function: GraphFunction, functions: Mapping[str, Function]) -> GraphFunction:
    # By name, because a use may still carry the type that its value had before the edit.
    values = {param.name: param for param in function.params}

    def look_up(operand: Operand, origins: Origins) -> Operand:
        if isinstance(operand, Constant):
            return operand
        if operand.name not in values:
            emit("error", f"{operand.name} is not defined.", origins, "Define it before its use.")
        return values.setdefault(operand.name, operand)

    bindings = []
    for binding in function.bindings:
        args = tuple(look_up(arg, binding.origins) for arg in binding.args)
        binding = replace(binding, args=args)
        try:
            binding = _infer_binding(binding, functions)
        except DiagnosticError as error:
            emit("error", error.cause, binding.origins, error.remedy)
        values.update((result.name, result) for result in binding.results)
        bindings.append(binding)
    results = tuple(look_up(result, function.origins) for result in function.results)
    inferred = replace(function, bindings=tuple(bindings), results=results)
    return function if inferred == function else inferred


def _infer_binding(binding: Binding, functions: Mapping[str, Function]) -> Binding:
    arg_types = [arg.type for arg in binding.args]
    attrs = binding.attrs
    types: tuple[TensorType, ...]
    if isinstance(binding.op, Operator):
        type_, attrs = binding.op.infer(arg_types, dict(attrs))
        types = (type_,)
    else:
        types = call_result_types(binding.op, arg_types, attrs, functions)
    if len(types) != len(binding.results):
        raise ShapeError(
            f"{binding.op.name} has {len(types)} result(s), not {len(binding.results)}.",
            remedy="Give each result one name.",
        )
    results = (replace(old, type=new) for old, new in zip(binding.results, types, strict=True))
    return replace(binding, results=tuple(results), attrs=attrs)
