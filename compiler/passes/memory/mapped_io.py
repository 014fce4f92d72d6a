"""Prepare main for having its inputs and results in the workspace."""

from dataclasses import replace

from tensorglass.compiler import ops
from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.expr import Load, Var, as_expr
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.graph import FunctionRef, GraphFunction
from tensorglass.compiler.ir.handles import Handle
from tensorglass.compiler.ir.liveness import storage_owners
from tensorglass.compiler.ir.loops import For, Kernel, Store
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.names import NameSupply
from tensorglass.compiler.ir.values import Operand, TensorType
from tensorglass.compiler.passes.infrastructure.call_graph import callees_of
from tensorglass.runtime.core.errors import BadValueError


def with_mappable_results(module: IRModule) -> IRModule:
    """A result that no kernel writes, such as a constant, gets a kernel that copies it."""
    main = _mappable_main(module)
    kernels = {kernel.name for kernel in module.kernels}
    calls = [b for b in main.bindings if isinstance(b.op, FunctionRef) and b.op.name in kernels]
    written: set[Operand] = {*main.params, *(value for call in calls for value in call.results)}
    written -= {call.args[0] for call in main.bindings if call.op is ops.alloc_tensor}
    owners, builder = storage_owners(main), GraphBuilder.for_rewriting(main)
    names, copies, results = NameSupply(module.functions), [], list(main.results)
    for at, result in enumerate(results):
        if owners.get(result, result) not in written:
            copies.append(_copying_kernel(names.fresh("copy_result"), result.type))
            op, place = FunctionRef(copies[-1].name), main.place_of_result(at)
            functions = {op.name: copies[-1]}
            [results[at]] = builder.control(op, functions, [result], {}, main.origins, (), [place])
    if not copies:
        return module
    main = replace(main, bindings=(*main.bindings, *builder.bindings), results=tuple(results))
    return module.with_functions([main, *copies])


def _mappable_main(module: IRModule) -> GraphFunction:
    main, remedy = module["main"], "Leave out io_in_workspace."
    if not isinstance(main, GraphFunction) or any("main" in callees_of(f) for f in module.graphs):
        cause = "io_in_workspace needs a main that is a graph function, which nothing calls."
        raise BadValueError(cause, remedy=remedy)
    for each in (*main.params, *main.results):
        if isinstance(each.type, Handle) or not each.type.is_static:
            raise BadValueError(
                f"io_in_workspace needs tensors of fixed shapes, but {each.name} is {each.type}.",
                remedy="Fix the shapes, or leave out io_in_workspace.",
            )
    return main


def _copying_kernel(name: str, type_: TensorType) -> Kernel:
    x, y = (Buffer(each, type_.shape, type_.dtype) for each in "xy")
    i = Var("i")
    index = (i,) if type_.rank else ()
    loop = For(i, as_expr(type_.size), (Store(Load(y, index), Load(x, index)),))
    return Kernel(name, (x,), (y,), (loop,))
