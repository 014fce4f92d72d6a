"""A case is a module with inputs. Any set of its bindings can be cut out as a smaller case.

Whole:                              With only `b` kept:
    def main(x):                        def main(a):
        a = exp(x)                          b = relu(a)
        b = relu(a)                         return b
        c = sum(b)
        return c

The new parameter `a` is given the very values that `a` had, so `b` computes what it did before.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.driver.checking.work import Work
from tensorglass.compiler.interpreter.graphs import leaves_of, own_copy, start_main
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.calls import explicit_sizes
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.handles import Handle
from tensorglass.compiler.ir.liveness import storage_owners
from tensorglass.compiler.ir.module import IRModule, main_of
from tensorglass.compiler.ir.values import Constant, Operand, TensorType, Value
from tensorglass.compiler.passes.infrastructure.call_graph import keep_reachable
from tensorglass.runtime.core.dtypes import Array


@dataclass(frozen=True, eq=False)
class Case:
    module: IRModule
    inputs: tuple[Array, ...]

    @property
    def takes_tensors(self) -> bool:
        """Only then can it be shrunk: a tuple or a closure cannot be cut down or written out."""
        return not any(isinstance(each, Handle) for each in self.main.input_types)

    @property
    def main(self) -> GraphFunction:
        return main_of(self.module)


@dataclass(frozen=True, eq=False)
class Run:
    """What the interpreter computed for a case."""

    results: tuple[Array, ...]
    values: Mapping[str, Array]  # the parameters, and what the watched bindings read and made
    sizes: Mapping[Var, int]


def run_case(
    case: Case, activity: str, watches: Callable[[Binding], bool] = lambda binding: False
) -> Work[Run]:
    main = case.main
    run, arrays = start_main(case.module, case.inputs, {})
    values = {param.name: array for param, array in zip(main.params, arrays, strict=True)}
    yield activity
    for binding in run.steps(arrays):
        if watches(binding):
            for operand in (*binding.args, *binding.results):
                if isinstance(operand, Value) and operand.name not in values:
                    # A copy, because its place in the workspace will be used again.
                    values[operand.name] = own_copy(run.array_of(operand))
        yield activity
    results = leaves_of([run.array_of(each) for each in main.results])
    return Run(tuple(map(np.array, results)), values, run.sizes)


def outputs_of(main: GraphFunction, kept: Sequence[Binding]) -> list[Operand]:
    """What the kept bindings hand to the rest of the function, and to its caller."""
    identities = set(map(id, kept))
    others = [binding for binding in main.bindings if id(binding) not in identities]
    made_elsewhere = {result for binding in others for result in binding.results}
    returned = [result for result in main.results if result not in made_elsewhere]
    needed = {arg for binding in others for arg in binding.args} - set(returned)
    return returned + [result for binding in kept for result in binding.results if result in needed]


def cut(module: IRModule, run: Run, kept: Sequence[Binding], results: Sequence[Operand]) -> Case:
    """The case whose main has only these bindings. `run` must have watched them."""
    whole = main_of(module)
    main = replace(whole, bindings=tuple(kept), results=tuple(results))
    main = replace(main, input_names=(), result_places=())
    made = main.producers()
    read = (each for each in main.operands() if isinstance(each, Value) and each not in made)
    main = _out_of_workspace(replace(main, params=tuple(dict.fromkeys(read))))
    inputs = [run.values[param.name] for param in main.params]
    # A size that no parameter's shape gives any longer gets a parameter of its own.
    for size in explicit_sizes(main):
        builder = GraphBuilder.for_rewriting(main)
        carrier = builder.new_value(f"gives_{size}", TensorType([size], "bool"))
        main = replace(main, params=(*main.params, carrier))
        inputs.append(np.zeros(run.sizes[size], np.bool_))
    mentioned = {*main.sizes, *(size for binding in kept for size in binding.attrs.symbols)}
    main = replace(main, bounds=tuple(each for each in main.bounds if each.symbol in mentioned))
    return Case(keep_reachable(module.with_functions([main]), ["main"]), tuple(inputs))


def with_operands(main: GraphFunction, new: Mapping[Operand, Operand]) -> GraphFunction:
    """Replace values and constants, where they are defined and wherever they are used."""

    def values(old: Sequence[Value]) -> tuple[Value, ...]:
        return tuple(each for each in operands(old) if not isinstance(each, Constant))

    def operands(old: Sequence[Operand]) -> tuple[Operand, ...]:
        return tuple(new.get(each, each) for each in old)

    bindings = tuple(
        replace(each, results=values(each.results), args=operands(each.args))
        for each in main.bindings
    )
    return replace(
        main, params=values(main.params), bindings=bindings, results=operands(main.results)
    )


def _out_of_workspace(main: GraphFunction) -> GraphFunction:
    """Parameters and results belong to the caller, so they cannot keep a planned place."""
    owners = storage_owners(main)
    outside = (*main.params, *(owners.get(result, result) for result in main.results))
    planned = [each for each in outside if isinstance(each, Value) and each.offset is not None]
    if not planned:
        return main
    return with_operands(main, {each: replace(each, offset=None, pool="") for each in planned})
