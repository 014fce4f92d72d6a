"""Checks that a module is well formed, so that a faulty pass is caught where it goes wrong."""

from collections.abc import Sequence
from typing import NoReturn

from tensorglass.compiler.arith.dims import symbols_of
from tensorglass.compiler.diagnostics.errors import DiagnosticError, located_at
from tensorglass.compiler.ir.attrs import Attrs
from tensorglass.compiler.ir.calls import call_result_types, explicit_sizes
from tensorglass.compiler.ir.graph import Binding, Control, GraphFunction
from tensorglass.compiler.ir.handles import Handle
from tensorglass.compiler.ir.kernel_verifier import verify_kernel
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.ir.names import is_identifier
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.values import Constant, TensorType, Value
from tensorglass.compiler.ir.virtual_device import VirtualDevice
from tensorglass.runtime.core.dtypes import size_in_bytes
from tensorglass.runtime.core.resources import within_resources


@within_resources("verify the program")
def verify(mod: IRModule | Function) -> None:
    """Raise a DiagnosticError for the first fault, with its function and its place."""
    module = mod if isinstance(mod, IRModule) else IRModule([mod])
    for kernel in module.kernels:
        verify_kernel(kernel)
    for function in module.graphs:
        with located_at(function.origins):
            _GraphVerifier(module, function).run()
    if "main" in module and (missing := explicit_sizes(module["main"])):
        with located_at(module["main"].origins):
            raise DiagnosticError(
                f"In the function main: no input gives the size {missing[0]} a value.",
                remedy=f"Make {missing[0]} a whole dimension of a parameter, or use a number.",
            )


class _GraphVerifier:
    def __init__(self, module: IRModule, function: GraphFunction) -> None:
        self.module = module
        self.function = function
        self.binding: Binding | None = None  # the one being checked
        self.defined: dict[str, Value] = {}
        # Models repeat themselves, so most calls have been inferred before.
        self.inferred: dict[object, tuple[tuple[TensorType, ...], Attrs]] = {}

    def fail(self, cause: str, remedy: str = "") -> NoReturn:
        place = f"In the function {self.function.name}"
        if self.binding is not None:
            names = ", ".join(str(getattr(result, "name", "?")) for result in self.binding.results)
            place += f", at `{names} = {self.binding.op.name}(...)`"
        origins = self.binding.origins if self.binding else self.function.origins
        raise DiagnosticError(f"{place}: {cause}", origins[0] if origins else None, remedy)

    def run(self) -> None:
        function = self.function
        self.check_name(function.name)
        for param in function.params:
            self.define(param)
            if param.offset is not None and not param.pool:
                self.fail(f"the parameter {param.name} has a place in the workspace.")
        for binding in function.bindings:
            self.check_binding(binding)
        self.binding = None
        self.check_uses(function.results)
        if function.is_fused and not all(isinstance(b.op, Operator) for b in function.bindings):
            self.fail("a fused function can hold only operators.", "Remove fused=True.")
        for var in symbols_of(dim for value in self.defined.values() for dim in value.type.dims):
            self.check_name(var.name)
        names = function.input_names
        if names and not len(names) == len(set(names)) == len(function.params):
            self.fail(f"input_names must be {len(function.params)} different string(s).")

    def check_name(self, name: str) -> None:
        if not is_identifier(name):
            self.fail(f"{name!r} cannot be a name.", "Use letters, digits and underscores.")

    def define(self, value: Value) -> None:
        if not isinstance(value, Value):
            self.fail(f"a {type(value).__name__} stands where a Value must.")
        self.check_name(value.name)
        if value.name in self.defined:
            self.fail(f"{value.name} is defined twice.", "Give each value a name of its own.")
        if not isinstance(value.place, VirtualDevice):
            self.fail(f"the place of {value.name} is not a VirtualDevice.")
        if value.offset is not None and isinstance(value.type, Handle):
            self.fail(f"{value.name} is no tensor, but has a place in the workspace.")
        if value.offset is not None and (
            value.offset < 0 or value.offset % size_in_bytes(value.type.dtype)
        ):
            self.fail(f"{value.name} has a negative or misaligned offset, {value.offset}.")
        if value.pool and value.offset is None:
            self.fail(f"{value.name} has a pool, but no offset.")
        self.defined[value.name] = value

    def check_uses(self, operands: Sequence[object]) -> None:
        for operand in operands:
            if isinstance(operand, Constant):
                continue
            if not isinstance(operand, Value):
                self.fail(f"a {type(operand).__name__} stands where a value or a constant must.")
            defined = self.defined.get(operand.name)
            if defined is None:
                self.fail(f"{operand.name} is used before it is defined.", "Bind it first.")
            if defined is not operand and defined != operand:
                self.fail(f"{operand} is used, but {defined} is defined.", "Update every use.")

    def check_binding(self, binding: Binding) -> None:
        self.binding = None
        if not isinstance(binding, Binding) or not isinstance(binding.op, Operator | Control):
            self.fail("a binding must be a Binding of an operator or of a FunctionRef.")
        self.binding = binding
        if not isinstance(binding.attrs, Attrs):
            self.fail("its attributes are not an Attrs.", "Wrap them in Attrs(...).")
        self.check_uses(binding.args)
        for result in binding.results:
            self.define(result)
        types, attrs = self.infer(binding)
        if (stored := tuple(result.type for result in binding.results)) != types:
            self.fail(f"the result is stored as {_listed(stored)}, but is {_listed(types)}.")
        if attrs != binding.attrs:
            cause = f"the attributes {binding.attrs} should be spelled {attrs}."
            self.fail(cause, "Make bindings with a GraphBuilder, which completes them.")

    def infer(self, binding: Binding) -> tuple[tuple[TensorType, ...], Attrs]:
        op, types = binding.op, tuple(arg.type for arg in binding.args)
        key = (op, types, repr(binding.attrs))
        if key in self.inferred:
            return self.inferred[key]
        for name in op.functions:
            if name not in self.module:
                self.fail(f"the module has no function called {name}.")
        try:
            if not isinstance(op, Operator):
                results = call_result_types(op, types, binding.attrs, self.module.functions)
                self.inferred[key] = results, binding.attrs
            else:
                result, attrs = op.infer(types, dict(binding.attrs))
                self.inferred[key] = (result,), attrs
        except DiagnosticError as error:
            self.fail(error.cause, error.remedy)
        return self.inferred[key]


def _listed(types: Sequence[TensorType]) -> str:
    return ", ".join(map(str, types)) or "nothing"
