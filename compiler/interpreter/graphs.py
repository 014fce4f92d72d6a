"""Runs graph IR, one binding at a time."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from math import prod
from typing import Any

import numpy as np

from tensorglass.compiler import ops, te
from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.arith.expr import Expr, Var
from tensorglass.compiler.interpreter.kernels import concrete_shape, run_kernel
from tensorglass.compiler.interpreter.memory import poison
from tensorglass.compiler.ir.builder import GraphBuilder, as_module
from tensorglass.compiler.ir.calls import bind_first
from tensorglass.compiler.ir.graph import Binding, Branch, Closure, GraphFunction, Invoke
from tensorglass.compiler.ir.handles import Handle
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import Function, IRModule, main_of
from tensorglass.compiler.ir.offsets import WorkspaceKey, workspace_of, workspace_sizes
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.signatures import signature_of
from tensorglass.compiler.ir.values import Constant, Operand, TensorType, Value
from tensorglass.compiler.ir.verifier import verify
from tensorglass.compiler.te.operators import tensor_of
from tensorglass.runtime.core.dtypes import Array, is_array_of, numpy_spelling, to_numpy
from tensorglass.runtime.core.errors import (
    BadTypeError,
    BadValueError,
    Error,
    OutOfMemoryError,
)
from tensorglass.runtime.core.registry import get_global_func
from tensorglass.runtime.core.resources import within_resources
from tensorglass.runtime.vm.arguments import check_arguments
from tensorglass.runtime.vm.interpreter import require_room

Data = Any  # an array, a tuple or an InterpretedClosure


@dataclass(frozen=True)
class InterpretedClosure:
    """`interpret` returns one where the VM would return a closure. Call it to go on."""

    module: IRModule = field(repr=False)
    function: GraphFunction = field(repr=False)
    sizes: Mapping[Var, int]
    captured: Sequence[Data] = field(repr=False)

    def __call__(self, *inputs: object) -> Data:
        run = GraphRun(self.module, self.function, dict(self.sizes))
        return _as_returned(run.run([*self.captured, *map(own_copy, inputs)]))


@within_resources("interpret the program")
def interpret(program: IRModule | Function, /, *inputs: object, **by_name: object) -> Data:
    """Run "main" with NumPy, at any stage of the pipeline. Return one array, or a tuple."""
    module = as_module(program)
    main = module["main"]
    if isinstance(main, Kernel):
        return interpret(main, *inputs, **by_name)
    run, arrays = start_main(module, inputs, by_name)
    return _as_returned(run.run(arrays))


def _as_returned(results: Sequence[Data]) -> Data:
    return own_copy(results[0] if len(results) == 1 else tuple(results))


def own_copy(data: Data) -> Data:
    if isinstance(data, tuple):
        return tuple(map(own_copy, data))
    return data if isinstance(data, InterpretedClosure) else np.array(data)


def leaves_of(data: Data) -> list[Array]:
    """The arrays in a result or an argument, however its tuples nest."""
    if isinstance(data, tuple | list):
        return [leaf for each in data for leaf in leaves_of(each)]
    return [np.asarray(data)] if isinstance(data, np.ndarray | np.generic) else []


def start_main(
    module: IRModule, inputs: Sequence[object], by_name: Mapping[str, object]
) -> tuple["GraphRun", list[Array]]:
    """Check the module and the inputs. Return a run that has not begun, and its arguments."""
    main = main_of(module)
    verify(module)
    signature = signature_of(main)
    arrays = list(map(_as_arrays, check_arguments(signature, inputs, by_name)))
    run = GraphRun(module, main, {})
    pairs = [
        (checked.name, type_, array)
        for param, checked, data in zip(main.params, signature.parameters, arrays, strict=True)
        for type_, array in zip(param.type.tensors, leaves_of(data), strict=True)
    ]
    for _, type_, array in pairs:
        run.learn_sizes(type_, array)
    for name, type_, array in pairs:
        run.require_shape(f"Parameter {name!r} of main", type_, array)
    return run, arrays


def _as_arrays(checked: Any) -> Data:
    return tuple(map(_as_arrays, checked)) if isinstance(checked, tuple) else checked.numpy()


# A call in progress. It yields each binding that is done, and each call that it needs made.
Activation = Generator["Binding | Activation", Any, list[Data]]


class GraphRun:
    """One call of a graph function."""

    def __init__(self, module: IRModule, function: GraphFunction, sizes: dict[Var, int]) -> None:
        self.module = module
        self.function = function
        self.sizes = sizes
        self.values: dict[Operand, Data] = {}  # those that are still needed
        self.workspaces: dict[WorkspaceKey, Array] = {}
        self.depth = self.callers_bytes = 0
        self.ticks = count()

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        for _ in self.steps(arrays):
            pass
        return [self.array_of(result) for result in self.function.results]

    def array_of(self, operand: Operand) -> Array:
        return operand.data if isinstance(operand, Constant) else self.values[operand]

    def steps(self, arrays: Sequence[Data]) -> Iterator[Binding]:
        """Yield each binding once it has run, while its arguments and results are at hand.

        The stack of calls is our own, since a recursion may go deeper than Python's can.
        """
        stack, returned = [self.activate(arrays)], None
        while stack:
            try:
                event, returned = stack[-1].send(returned), None
            except StopIteration as end:
                stack.pop()
                returned = end.value
                continue
            if isinstance(event, Binding):
                yield from [event] if len(stack) == 1 else []
            else:
                stack.append(event)

    def activate(self, arrays: Sequence[Data]) -> Activation:
        function, values = self.function, self.values
        self.require_bounds()
        for param, array in zip(function.params, arrays, strict=True):
            values[param] = array if param.offset is None else self.stored(param, array)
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
                results = yield from self.call(binding, args)
                values.update(zip(binding.results, results, strict=True))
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
        return [self.array_of(result) for result in function.results]

    def call(self, binding: Binding, args: list[Data]) -> Activation:
        op, types = binding.op, [arg.type for arg in binding.args]
        if isinstance(op, Operator):
            if op.reference or op.binds_sizes or op.takes_handles or op.is_view:
                return [self.apply(op, binding, args)]
            callee, sizes = _expand(op, binding), self.sizes
        elif isinstance(op, Invoke):
            callee, sizes, args = args[0].function, args[0].sizes, [*args[0].captured, *args[1:]]
        else:
            name = op.functions[0]
            if isinstance(op, Branch):
                name, types, args = op.then if args[0].item() else op.otherwise, types[1:], args[1:]
            callee = self.module[name]
            bound = bind_first(callee, types, binding.attrs)
            # One by one: together they need not make the shape of any tensor.
            sizes = {var: concrete_shape([size], self.sizes)[0] for var, size in bound.items()}
        if isinstance(callee, Kernel):
            # The result may lie on these inputs, and its memory is spoiled before the kernel runs.
            args = [np.array(arg) if at in callee.in_place else arg for at, arg in enumerate(args)]
            outputs = list(map(self.storage, binding.results))
            run_kernel(callee, [*args, *outputs], sizes)
            return outputs
        if isinstance(op, Closure):
            return [InterpretedClosure(self.module, callee, sizes, args)]
        computed = yield self.run_within(callee, sizes).activate(args)
        return list(map(self.stored, binding.results, computed))

    def run_within(self, callee: GraphFunction, sizes: Mapping[Var, int]) -> "GraphRun":
        made = [data for value, data in self.values.items() if value not in self.function.params]
        run = GraphRun(self.module, callee, dict(sizes))
        run.depth, run.ticks = self.depth + 1, self.ticks
        run.callers_bytes = self.callers_bytes + sum(array.nbytes for array in leaves_of(made))
        require_room(run.depth, run.callers_bytes)
        return run

    def stored(self, value: Value, data: Data) -> Data:
        if isinstance(value.type, Handle):
            return data
        result = self.storage(value)
        result[...] = data
        return result

    def apply(self, op: Operator, binding: Binding, args: list[Data]) -> Data:
        if op is ops.make_tuple:
            return tuple(args)
        if op is ops.tuple_item:
            return args[0][binding.attrs["index"]]
        if op is ops.on_device or isinstance(binding.result.type, Handle):
            return args[0]
        if op.binds_sizes:
            return self.bind_at_run_time(op, binding, args)
        if op.is_view:
            return args[0].reshape(self.shape_of(binding.result))
        assert op.reference
        attrs = {name: self.concrete(value) for name, value in binding.attrs.items()}
        return self.stored(binding.result, op.reference(*args, **attrs))

    def bind_at_run_time(self, op: Operator, binding: Binding, args: list[Array]) -> Array:
        """An array of unknown shape meets its declared type."""
        type_ = binding.result.type
        if op.host_inputs and op.reference:
            array, subject = op.reference(*args, **binding.attrs), f"The result of {op.name}"
        elif op is ops.tick:
            array, subject = np.empty((0, next(self.ticks)), np.uint8), "The result of tick"
        elif op.is_view:
            array, subject = args[0], f"The argument of {op.name}"
        else:
            array = _call_registered(binding.attrs["name"], args, type_)
            subject = f"The result of the registered function {binding.attrs['name']!r}"
        self.learn_sizes(type_, array)
        self.require_shape(subject, type_, array)
        self.require_bounds()
        return array if op.is_view else self.stored(binding.result, array)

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
        if not self.workspaces:
            sizes = workspace_sizes(self.function)
            self.workspaces = {key: np.empty(size, np.uint8) for key, size in sizes.items()}
        place = self.workspaces[workspace_of(value)][value.offset :][: prod(shape) * dtype.itemsize]
        return poison(place.view(dtype).reshape(shape))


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
    if not is_array or not is_array_of(result, type_.dtype):
        raise BadTypeError(
            f"The registered function {name!r} returned "
            f"{result.dtype.name if is_array else f'a {type(result).__name__}'}, "
            f"but the program expects an array of {expected.name}.",
            remedy=f"Return np.asarray(result, {numpy_spelling(type_.dtype)}).",
        )
    return np.asarray(result)
