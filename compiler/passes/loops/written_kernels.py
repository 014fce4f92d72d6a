"""Call the kernels of the operators that have theirs written out, such as argsort.

Before, with x: f32[2, 3, n]:        After:
    y = cumsum(x, axis=2)                rows = reshape(x, shape=(6, n, 1))
                                         sums = cumsum_kernel(rows)
                                         y = reshape(sums, shape=(2, 3, n))

Such a kernel has symbolic sizes, so one serves every shape. Its indices come from data, and are
checked like those of a user's kernel.
"""

from dataclasses import replace

from tensorglass.compiler import ops
from tensorglass.compiler.diagnostics.span import Origins
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.graph import Binding, FunctionRef, GraphFunction
from tensorglass.compiler.ir.loops import Kernel, map_statements
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.names import NameSupply
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.passes.loops.insert_checks import with_checks
from tensorglass.compiler.text.parser import parse


def call_written_kernels(module: IRModule) -> IRModule:
    names = NameSupply(module.functions)
    kernels: dict[str, Kernel] = {}  # by their text

    def add_call(binding: Binding, op: Operator, builder: GraphBuilder) -> None:
        assert op.loops is not None
        loops = op.loops(*(arg.type for arg in binding.args), **binding.attrs)
        result, origins = binding.result, binding.origins
        if loops.text not in kernels:
            kernels[loops.text] = _read(loops.text, names.fresh(f"{op.name}_kernel"), origins)
        kernel = kernels[loops.text]
        args = [
            builder.emit(ops.reshape(arg, shape=shape), origins, place=result.place)
            for arg, shape in zip(binding.args, loops.shapes, strict=True)
        ]
        callee, functions = FunctionRef(kernel.name), {kernel.name: kernel}
        [made] = builder.control(callee, functions, args, loops.sizes, origins, (), [result.place])
        builder.emit(ops.reshape(made, shape=result.type.shape), origins, result.name, result.place)

    def rewrite(function: GraphFunction) -> GraphFunction:
        builder = GraphBuilder.for_rewriting(function)
        for binding in function.bindings:
            if isinstance(binding.op, Operator) and binding.op.loops:
                add_call(binding, binding.op, builder)
            else:
                builder.bindings.append(binding)
        return replace(function, bindings=tuple(builder.bindings))

    callers = [rewrite(f) for f in module.graphs if not f.is_fused and _needs_one(f)]
    return module.with_functions([*callers, *kernels.values()])


def _needs_one(function: GraphFunction) -> bool:
    return any(isinstance(each.op, Operator) and each.op.loops for each in function.bindings)


def _read(text: str, name: str, origins: Origins) -> Kernel:
    [kernel] = parse(text).kernels
    body = map_statements(kernel.body, lambda stmt: replace(stmt, origins=origins))
    return with_checks(replace(kernel, name=name, body=body, origins=origins))
