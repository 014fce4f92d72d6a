"""What `vm["main"]` is: a function that checks its arguments, then interprets or replays.

The first call with some shapes is interpreted, the second is recorded, and the rest are replayed.
Shapes that never come back therefore cost no recording.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorglass.runtime.builtins.tensors import Tensor
from tensorglass.runtime.core.dtypes import to_numpy
from tensorglass.runtime.vm.arguments import check_arguments
from tensorglass.runtime.vm.interpreter import Interpreter
from tensorglass.runtime.vm.recording import can_record, record
from tensorglass.runtime.vm.replay import Plan
from tensorglass.runtime.vm.results import export

MAX_PLANS = 64

# The shape and the dtype of each argument, in one flat tuple.
Signature = tuple[object, ...]


def make_entry(interpreter: Interpreter, name: str) -> Callable[..., Any]:
    function = interpreter.functions[name].function
    names = [parameter.name for parameter in function.parameters]
    name_set = set(names)
    is_recordable = can_record(function, interpreter)
    start_workers = interpreter.pool.start_workers
    primary = interpreter.memory.allocator.location
    plans: dict[Signature, Plan | None] = {}  # None: seen, but not recorded yet.

    def call(*arrays: Any, **arrays_by_name: object) -> Any:
        start_workers()
        if arrays_by_name and not arrays and arrays_by_name.keys() == name_set:
            arrays, arrays_by_name = tuple(map(arrays_by_name.__getitem__, names)), {}
        # Dense arrays with the signature of a plan would pass the checks, as its first call did.
        signature: Signature = ()
        for array in arrays:
            if type(array) is not np.ndarray:
                break
            flags = array.flags
            if not (flags.c_contiguous and flags.aligned):
                break
            signature += (array.shape, array.dtype)
        else:
            if (
                not arrays_by_name
                and (plan := plans.get(signature))
                and not interpreter.instrumented
            ):
                return plan.replay(arrays)
        return run_checked(check_arguments(function, arrays, arrays_by_name, primary))

    def run_checked(arguments: Sequence[Any]) -> Any:
        if not is_recordable or interpreter.instrumented:
            return export(interpreter.run(name, arguments), interpreter.memory)
        signature = _signature_of(arguments)
        if plan := plans.get(signature):
            return plan.replay([tensor.numpy() for tensor in arguments])
        if signature in plans:
            result, plans[signature] = record(interpreter, name, arguments)
        else:
            result = interpreter.run(name, arguments)
            if len(plans) >= MAX_PLANS:
                plans.clear()  # Those still in use are soon recorded again.
            plans[signature] = None
        return export(result, interpreter.memory)

    call.__name__ = call.__qualname__ = name
    call.__doc__ = "\n".join(f"{each.name}: {each.spec}" for each in function.parameters)
    return call


def _signature_of(tensors: Sequence[Tensor]) -> Signature:
    return tuple(part for each in tensors for part in (each.shape, to_numpy(each.dtype)))
