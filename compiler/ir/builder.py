"""Builds the bindings of a graph function, inferring and checking each type on the way."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.diagnostics.errors import located_at
from tensorglass.compiler.diagnostics.span import Origins
from tensorglass.compiler.ir.attrs import Attrs
from tensorglass.compiler.ir.calls import call_result_types, explicit_sizes
from tensorglass.compiler.ir.graph import Binding, Control, FunctionRef, GraphFunction
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.ir.names import NameSupply
from tensorglass.compiler.ir.operator import Call, Term, as_tensor
from tensorglass.compiler.ir.values import Operand, TensorType, Value
from tensorglass.compiler.ir.virtual_device import UNCONSTRAINED, VirtualDevice


class GraphBuilder:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.names = NameSupply(taken)
        self.bindings: list[Binding] = []

    @staticmethod
    def for_rewriting(function: GraphFunction) -> "GraphBuilder":
        """An empty builder whose new names cannot clash with any in `function`."""
        values = (*function.params, *function.producers())
        symbols = (*function.sizes, *(s for b in function.bindings for s in b.attrs.symbols))
        return GraphBuilder([*(value.name for value in values), *(var.name for var in symbols)])

    def new_value(self, hint: str, type_: TensorType) -> Value:
        return Value(self.names.fresh(hint), type_)

    def emit(
        self,
        term: Term,
        origins: Origins = (),
        name: str | None = None,
        place: VirtualDevice = UNCONSTRAINED,
    ) -> Operand:
        """Add a binding for each call in `term`. The outermost gets exactly `name`, if given."""
        emitted: dict[Call, Operand] = {}

        def visit(node: Call | Operand, name: str | None = None) -> Operand:
            if not isinstance(node, Call):
                return node
            if node not in emitted:
                args = tuple(map(visit, node.operands))
                type_, attrs = node.inferred
                result = Value(name or self.names.fresh(node.op.name), type_, place=place)
                self.bindings.append(Binding((result,), node.op, args, attrs, origins))
                emitted[node] = result
            return emitted[node]

        with located_at(origins):
            return visit(as_tensor(term), name)

    def call(
        self,
        callee: Function,
        args: Sequence[Operand],
        sizes: Mapping[str, Dim],
        origins: Origins = (),
        names: Sequence[str] = (),
    ) -> tuple[Value, ...]:
        """Add a call of a function. The results get exactly `names`, if given."""
        op, functions = FunctionRef(callee.name), {callee.name: callee}
        return self.control(op, functions, args, sizes, origins, names)

    def control(
        self,
        op: Control,
        functions: Mapping[str, Function],
        args: Sequence[Operand],
        sizes: Mapping[str, Dim],
        origins: Origins = (),
        names: Sequence[str] = (),
        places: Sequence[VirtualDevice] = (),
    ) -> tuple[Value, ...]:
        """Add a call, a branch or a closure. `functions` holds those that it names."""
        with located_at(origins):
            attrs = Attrs(sizes)
            types = call_result_types(op, [arg.type for arg in args], attrs, functions)
        if len(names) != len(types):
            names = [self.names.fresh(op.name) for _ in types]
        parts = zip(names, types, places or [UNCONSTRAINED] * len(types), strict=True)
        results = tuple(Value(name, type_, place=place) for name, type_, place in parts)
        self.bindings.append(Binding(results, op, (*args,), attrs, origins))
        return results


def as_module(program: IRModule | Function) -> IRModule:
    """Accept a lone function wherever a module is expected: it becomes the module's "main"."""
    if isinstance(program, IRModule):
        return program
    if not isinstance(program, Kernel):
        return IRModule({"main": program})
    kernel = replace(program, name="main_kernel") if program.name == "main" else program
    builder = GraphBuilder(buffer.name for buffer in kernel.params)
    params = tuple(map(Value, (buffer.name for buffer in kernel.inputs), kernel.input_types))
    sizes: dict[str, Var] = {var.name: var for var in explicit_sizes(kernel)}
    names = [buffer.name for buffer in kernel.outputs]
    results = builder.call(kernel, params, sizes, kernel.origins, names)
    main = GraphFunction("main", params, tuple(builder.bindings), results, origins=kernel.origins)
    return IRModule([kernel, main])
