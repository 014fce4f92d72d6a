"""Runs graph IR, one binding at a time."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from tensorglass.compiler import te
from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.arith.expr import Expr, Var
from tensorglass.compiler.interpreter.kernels import concrete_shape, run_kernel
from tensorglass.compiler.interpreter.memory import poison
from tensorglass.compiler.ir.builder import GraphBuilder, as_module
from tensorglass.compiler.ir.calls import bind_sizes
from tensorglass.compiler.ir.graph import Binding, FunctionRef, GraphFunction
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.values import Constant, Operand, TensorType, Value
from tensorglass.compiler.ir.verifier import verify
from tensorglass.compiler.te.operators import tensor_of
from tensorglass.runtime import executable
from tensorglass.runtime.core.dtypes import Array, to_numpy
from tensorglass.runtime.core.errors import BadTypeError, BadValueError, Error, OutOfMemoryError
from tensorglass.runtime.core.registry import get_global_func
from tensorglass.runtime.vm.arguments import check_arguments


def interpret(
    program: IRModule | Function, /, *inputs: object, **by_name: object
) -> Array | tuple[Array, ...]:
    """Run "main" with NumPy, at any stage of the pipeline. Return one array, or a tuple."""
    module = as_module(program)
    main = module["main"]
    if isinstance(main, Kernel):
        return interpret(main, *inputs, **by_name)
    run, arrays = start_main(module, inputs, by_name)
    results = tuple(np.array(result) for result in run.run(arrays))  # the caller's own
    return results[0] if len(results) == 1 else results


def start_main(
    module: IRModule, inputs: Sequence[object], by_name: Mapping[str, object]
) -> tuple["GraphRun", list[Array]]:
    """Check the module and the inputs. Return a run that has not begun, and its arguments."""
    main = module["main"]
    assert isinstance(main, GraphFunction)
    verify(module)
    signature = _signature(main)
    arrays = [tensor.numpy() for tensor in check_arguments(signature, inputs, by_name)]
    run = GraphRun(module, main, {})
    for param, array in zip(main.params, arrays, strict=True):
        run.learn_sizes(param.type, array)
    for param, checked, array in zip(main.params, signature.parameters, arrays, strict=True):
        run.require_shape(f"Parameter {checked.name!r} of main", param.type, array)
    return run, arrays


def _signature(function: GraphFunction) -> executable.Function:
    """What the VM's entry checks need to know. They leave a size such as `n + 1` to us."""
    names = function.input_names or [param.name for param in function.params]
    parameters = []
    for name, type_ in zip(names, function.input_types, strict=True):
        shape = tuple(
            dim.name if isinstance(dim, Var) else None if isinstance(dim, Expr) else dim
            for dim in type_.shape
        )
        parameters.append(executable.Parameter(name, executable.TensorSpec(type_.dtype, shape)))
    bounds = tuple(executable.Bound(r.symbol.name, r.lowest, r.highest) for r in function.bounds)
    return executable.Function(function.name, tuple(parameters), (), bounds)


class GraphRun:
    """One call of a graph function."""

    def __init__(self, module: IRModule, function: GraphFunction, sizes: dict[Var, int]) -> None:
        self.module = module
        self.function = function
        self.sizes = sizes
        self.values: dict[Operand, Array] = {}  # those that are still needed
        self.workspace: Array | None = None

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        for _ in self.steps(arrays):
            pass
        return [self.array_of(result) for result in self.function.results]

    def array_of(self, operand: Operand) -> Array:
        return operand.data if isinstance(operand, Constant) else self.values[operand]

    def steps(self, arrays: Sequence[Array]) -> Iterator[Binding]:
        """Yield each binding once it has run, while its arguments and results are at hand."""
        function, values = self.function, self.values
        self.require_bounds()
        values.update(zip(function.params, arrays, strict=True))
        last_use = {
            operand: binding
            for binding in function.bindings
            for operand in (*binding.results, *binding.args)
        }
        for result in function.results:
            last_use.pop(result, None)
        for binding in function.bindings:
            place = str(binding.origins[0]) if binding.origins else f"In {function.name}."
            try:
                args = [self.array_of(arg) for arg in binding.args]
                values.update(zip(binding.results, self.call(binding, args), strict=True))
            except Error as error:
                error.place = error.place or place
                raise
            except MemoryError:
                cause = f"There is not enough memory to interpret {binding.op.name}."
                raise OutOfMemoryError(cause, place, "Use smaller inputs.") from None
            yield binding
            for operand in (*binding.results, *binding.args):
                if last_use.get(operand) is binding:
                    values.pop(operand, None)

    def call(self, binding: Binding, args: list[Array]) -> list[Array]:
        op = binding.op
        if isinstance(op, FunctionRef):
            callee = self.module[op.name]
            bound = bind_sizes(callee, [arg.type for arg in binding.args], binding.attrs)
            sizes = dict(zip(bound, concrete_shape([*bound.values()], self.sizes), strict=True))
            return self.call_function(callee, args, sizes, binding.results)
        if op.binds_sizes:
            return [self.bind_at_run_time(binding, args)]
        if op.is_view:
            return [args[0].reshape(self.shape_of(binding.result))]
        if op.reference is None:
            return self.call_function(_expand(op, binding), args, self.sizes, binding.results)
        attrs = {name: self.concrete(value) for name, value in binding.attrs.items()}
        result = self.storage(binding.result)
        result[...] = op.reference(*args, **attrs)
        return [result]

    def call_function(
        self, callee: Function, args: list[Array], sizes: dict[Var, int], results: Sequence[Value]
    ) -> list[Array]:
        outputs = [self.storage(result) for result in results]
        if isinstance(callee, Kernel):
            run_kernel(callee, [*args, *outputs], sizes)
        else:
            computed = GraphRun(self.module, callee, dict(sizes)).run(args)
            for output, array in zip(outputs, computed, strict=True):
                output[...] = array
        return outputs

    def bind_at_run_time(self, binding: Binding, args: list[Array]) -> Array:
        """`match_shape` and `call_external`: an array of unknown shape meets its declared type."""
        type_ = binding.result.type
        assert isinstance(binding.op, Operator)
        if binding.op.is_view:
            array, subject = args[0], f"The argument of {binding.op.name}"
        else:
            array = _call_registered(binding.attrs["name"], args, type_)
            subject = f"The result of the registered function {binding.attrs['name']!r}"
        self.learn_sizes(type_, array)
        self.require_shape(subject, type_, array)
        self.require_bounds()
        if binding.op.is_view:
            return array
        result = self.storage(binding.result)
        result[...] = array
        return result

    def learn_sizes(self, type_: TensorType, array: Array) -> None:
        for dim, size in zip(type_.shape, array.shape, strict=False):
            if isinstance(dim, Var):
                self.sizes.setdefault(dim, size)

    def require_shape(self, subject: str, type_: TensorType, array: Array) -> None:
        expected: object = type_.shape
        if array.ndim == type_.rank:
            expected = tuple(evaluate_dim(dim, self.sizes) for dim in type_.shape)
        if array.ndim != type_.rank or array.shape != expected:
            raise BadValueError(
                f"{subject} must be {type_}.",
                remedy=f"Expected shape {expected}, but got {array.shape}.",
            )

    def require_bounds(self) -> None:
        for bound in self.function.bounds:
            size = self.sizes.get(bound.symbol, bound.lowest)
            if not bound.lowest <= size <= bound.highest:
                raise BadValueError(
                    f"In {self.function.name}, {bound.symbol} is {size}.",
                    remedy=f"It must be from {bound.lowest} to {bound.highest}.",
                )

    def shape_of(self, value: Value) -> tuple[int, ...]:
        return concrete_shape(value.type.shape, self.sizes)

    def concrete(self, attribute: Any) -> Any:
        if isinstance(attribute, tuple):
            return tuple(map(self.concrete, attribute))
        if isinstance(attribute, TensorType):
            return attribute.substitute(self.sizes)
        return evaluate_dim(attribute, self.sizes) if isinstance(attribute, Expr) else attribute

    def storage(self, value: Value) -> Array:
        """Memory for a result. It is spoiled at once, and so is any live value that it overlaps."""
        shape, dtype = self.shape_of(value), to_numpy(value.type.dtype)
        if value.offset is None:
            return poison(np.empty(shape, dtype))
        if self.workspace is None:
            self.workspace = np.empty(_workspace_bytes(self.function, self.sizes), np.uint8)
        place = self.workspace[value.offset :][: prod(shape) * dtype.itemsize]
        return poison(place.view(dtype).reshape(shape))


def _workspace_bytes(function: GraphFunction, sizes: Mapping[Var, int]) -> int:
    largest = {bound.symbol: bound.highest for bound in function.bounds} | dict(sizes)
    ends = []
    for value in (result for binding in function.bindings for result in binding.results):
        if value.offset is not None:
            nbytes = value.type.substitute(largest).nbytes
            if not isinstance(nbytes, int):
                raise BadValueError(f"{value.name} is in the workspace, but its size has no bound.")
            ends.append(value.offset + nbytes)
    return max(ends)


def _expand(op: Operator, binding: Binding) -> Function:
    """A function that does the work of an operator with no NumPy reference."""
    types = [arg.type for arg in binding.args]
    if op.compute is not None:
        inputs = [te.placeholder(type_.shape, type_.dtype) for type_ in types]
        output = tensor_of(op, inputs, binding.attrs, binding.result.type, "y")
        return te.kernel(inputs, output, op.name, binding.origins)
    if op.decompose is None:
        raise BadValueError(
            f"The operator {op.name} cannot be interpreted.",
            remedy="Give it a reference, a compute or a decomposition.",
        )
    builder = GraphBuilder()
    params = tuple(builder.new_value("x", type_) for type_ in types)
    result = builder.emit(op.decompose(*params, **binding.attrs), binding.origins)
    return GraphFunction(op.name, params, tuple(builder.bindings), (result,))


def _call_registered(name: str, args: Sequence[Array], type_: TensorType) -> Array:
    result = get_global_func(name)(*map(np.array, args))  # copies, which it may keep or change
    expected = to_numpy(type_.dtype)
    is_array = isinstance(result, np.ndarray | np.generic)
    if not is_array or result.dtype.newbyteorder("=") != expected:
        raise BadTypeError(
            f"The registered function {name!r} returned "
            f"{result.dtype.name if is_array else f'a {type(result).__name__}'}, "
            f"but the program expects an array of {expected.name}.",
            remedy=f"Return np.asarray(result, np.{expected.name}).",
        )
    return np.asarray(result)
