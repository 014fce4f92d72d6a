"""From an executable to a program: name the inputs, walk the function, and deliver the results."""

from collections.abc import Iterator
from typing import Any

from tensorglass.runtime.core.errors import UnknownNameError
from tensorglass.runtime.executable import Executable, Function, PlainSpec, Spec, TupleSpec
from tensorglass.runtime.export.pools import PoolRegions
from tensorglass.runtime.export.program import Program, Tensor, whole_region
from tensorglass.runtime.export.storage import Homes, at_home, deliver, place_the_rest
from tensorglass.runtime.export.values import NotExportableError
from tensorglass.runtime.export.walking import Walk


def flatten(executable: Executable, name: str) -> Program:
    function = _function_named(executable, name)
    pools = PoolRegions(executable, function)
    mapped = executable.mapped if name == "main" else ()
    if mapped:
        arguments = [pools.tensor_of(each) for each in mapped if each.is_input]
    else:
        arguments = [_argument(each.name, each.spec) for each in function.parameters]
    named = zip(function.parameters, arguments, strict=True)
    inputs = [leaf for each, value in named for leaf in _leaves(each.name, value)]

    walk = Walk(executable, pools)
    result = walk.invoke(function, arguments)
    homes: Homes = {}
    outputs = []
    for label, tensor in _leaves("output", result if isinstance(result, tuple) else (result,)):
        outputs.append((label, tensor if mapped else deliver(label, tensor, walk.steps, homes)))
    place_the_rest(walk.steps, homes, pools.extra_workspace)
    steps = [at_home(step, homes) for step in walk.steps]
    return Program(pools.regions, inputs, outputs, steps, io_in_workspace=bool(mapped))


def _function_named(executable: Executable, name: str) -> Function:
    for function in executable.functions:
        if function.name == name:
            return function
    known = ", ".join(function.name for function in executable.functions)
    raise UnknownNameError(f"There is no function {name!r}.", remedy=f"Functions: {known}.")


def _argument(name: str, spec: Spec) -> Any:
    if isinstance(spec, TupleSpec):
        return tuple(_argument(f"{name}[{at}]", field) for at, field in enumerate(spec.fields))
    if spec is PlainSpec.CLOSURE:
        raise NotExportableError(
            f"Cannot export the parameter {name!r}: C cannot pass a closure.",
            remedy="Export a function that takes only tensors.",
        )
    if isinstance(spec, PlainSpec) or not all(isinstance(size, int) for size in spec.shape):
        raise NotExportableError(
            f"Cannot export symbolic shapes: the parameter {name!r} is {spec}.",
            remedy="Fix every dimension, as from_onnx(path, shapes=...) does, and compile again.",
        )
    return whole_region(name, "input", spec.dtype, tuple(int(size or 0) for size in spec.shape))


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, tuple):
        for at, field in enumerate(value):
            yield from _leaves(f"{name}[{at}]", field)
    elif isinstance(value, Tensor):
        yield name, value
    else:
        raise NotExportableError(
            f"Cannot export {name}: it is not a tensor, and C could not call a closure.",
            remedy="Export a function that returns only tensors.",
        )
