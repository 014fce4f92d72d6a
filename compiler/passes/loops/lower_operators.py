"""Turn each fused group, and each operator left on its own, into a naive kernel.

Before:                                 After:
    @graph(fused=True)                      @kernel(auto_schedule=True)
    def f(a: f32[64], b: f32[64]):          def f(a: f32[64], b: f32[64], y: Out[f32[64]]):
        c = add(a, b)                           for i in range(64):
        return relu(c)                              y[i] = max(a[i] + b[i], 0.0)

Every operator has a formula for one element of its result. Substituting the formulas of a group
into each other gives one formula for the group, and te/lowering.py puts loops around that.
The few operators without a formula bring their own kernels: see written_kernels.py.

Views stay in the graph, since they move no data, and so do the operators that the VM runs itself.
"""

from dataclasses import replace

from tensorglass.compiler import te
from tensorglass.compiler.arith.expr import Const, Expr, const
from tensorglass.compiler.diagnostics.errors import DiagnosticError, located_at
from tensorglass.compiler.ir.accesses import with_param_scopes
from tensorglass.compiler.ir.attrs import Attrs
from tensorglass.compiler.ir.calls import bind_sizes, explicit_sizes
from tensorglass.compiler.ir.graph import Binding, FunctionRef, GraphFunction
from tensorglass.compiler.ir.loops import Body, For, Kernel, Stmt, map_statements
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.values import Constant, Operand
from tensorglass.compiler.passes.fusion.fuse_ops import UNFUSED
from tensorglass.compiler.passes.fusion.grouping import lone_operators
from tensorglass.compiler.passes.fusion.outlining import Outliner
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.decorators import module_pass
from tensorglass.compiler.passes.loops.insert_checks import with_checks
from tensorglass.compiler.passes.loops.useful_flops import useful_flops
from tensorglass.compiler.passes.loops.written_kernels import call_written_kernels
from tensorglass.compiler.placement.constraints import buffers_of
from tensorglass.compiler.te.operators import tensor_of


@module_pass(is_essential=True)
def LowerOperators(module: IRModule, context: PassContext) -> IRModule:
    """Turn each fused group or lone operator into a naive kernel."""
    module = call_written_kernels(module)
    outliner = Outliner(module)

    def outline(group: list[Binding]) -> Binding:
        op = group[-1].op
        needs_kernel = isinstance(op, Operator) and op.compute is not None and not op.is_view
        return outliner.outline(group, is_fusion=False) if needs_kernel else group[-1]

    unfused = context.config[UNFUSED]
    callers = [
        replace(function, bindings=tuple(map(outline, lone_operators(function, unfused))))
        for function in module.graphs
        if not function.is_fused
    ]
    groups = [function for function in module.graphs if function.is_fused] + outliner.functions()
    if not groups:
        return module
    useful = useful_flops(callers, groups)
    lowered = {g.name: (g, replace(_lower(g), useful_flops=useful.get(g.name))) for g in groups}

    def retarget(binding: Binding) -> Binding:
        """A kernel may need fewer sizes than its group did, if they cancelled in its indices."""
        if not isinstance(binding.op, FunctionRef) or binding.op.name not in lowered:
            return binding
        group, kernel = lowered[binding.op.name]
        sizes = bind_sizes(group, [arg.type for arg in binding.args], binding.attrs)
        return replace(binding, attrs=Attrs({v.name: sizes[v] for v in explicit_sizes(kernel)}))

    callers = [replace(each, bindings=tuple(map(retarget, each.bindings))) for each in callers]
    return module.with_functions([*callers, *(kernel for _, kernel in lowered.values())])


def _lower(group: GraphFunction) -> Kernel:
    inputs = [te.placeholder(p.type.shape, p.type.dtype, p.name) for p in group.params]
    tensors: dict[Operand, te.Tensor] = dict(zip(group.params, inputs, strict=True))
    is_trusted = True

    def tensor(operand: Operand) -> te.Tensor:
        return _number(operand) if isinstance(operand, Constant) else tensors[operand]

    for binding in group.bindings:
        op, result = binding.op, binding.results[0]
        with located_at(binding.origins):
            if not isinstance(op, Operator) or op.compute is None:
                raise DiagnosticError(
                    f"{op.name} has no formula, so it cannot be in the fused {group.name}.",
                    remedy="Call it from an ordinary graph function.",
                )
            args = [tensor(arg) for arg in binding.args]
            formula = tensor_of(op, args, binding.attrs, result.type, result.name)
        tensors[result] = replace(formula, origins=binding.origins)
        is_trusted &= op.is_trusted

    with located_at(group.origins):
        outputs = [_as_output(tensor(result)) for result in group.results]
        kernel = te.kernel(inputs, outputs, group.name, group.origins)
    body = map_statements(kernel.body, _without_single_trip)
    kernel = replace(kernel, name=group.name, body=body, auto_schedule=len(outputs) == 1)
    if any(scopes := [place.memory_scope for place in buffers_of(group)]):
        kernel = with_param_scopes(kernel, scopes)
    return kernel if is_trusted else with_checks(kernel)


def _number(constant: Constant) -> te.Tensor:
    if constant.data.size != 1:
        raise DiagnosticError(
            f"A fused function can hold single numbers, but not the constant {constant.type}.",
            remedy="Pass it as a parameter.",
        )
    value: Expr = const(constant.data.item(), constant.type.dtype)
    return te.compute(constant.type.shape, lambda *index: value)


def _as_output(tensor: te.Tensor) -> te.Tensor:
    if tensor.body is None:
        return te.compute(tensor.shape, lambda *index: tensor[index], "y")
    return replace(tensor, name="y")


def _without_single_trip(stmt: Stmt) -> Stmt | Body:
    """The simplifier has already put 0 for the counter of a loop that runs once."""
    match stmt:
        case For(extent=Const(1)):
            return stmt.body
    return stmt
