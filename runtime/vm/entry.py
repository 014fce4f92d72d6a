"""What `vm["main"]` is: a function that checks its arguments, then interprets or replays.

The first call with some shapes is interpreted, the second is recorded, and the rest are replayed.
Shapes that never come back therefore cost no recording.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, wraps
from typing import Any

import numpy as np

from tensorglass.runtime.builtins.tensors import Tensor
from tensorglass.runtime.core.dtypes import to_numpy
from tensorglass.runtime.vm.arguments import check_arguments
from tensorglass.runtime.vm.gpu_calls import make_gpu_call
from tensorglass.runtime.vm.interpreter import Interpreter
from tensorglass.runtime.vm.recording import can_record, record
from tensorglass.runtime.vm.replay import Plan
from tensorglass.runtime.vm.results import export

MAX_PLANS = 64

# The shape and the dtype of each argument, in one flat tuple.
Signature = tuple[object, ...]


def make_entry(interpreter: Interpreter, name: str) -> Callable[..., Any]:
    pools = interpreter.pools
    entry = pools.guarded(interpreter.functions[name].function, _make_call(interpreter, name))
    if name != "main" or not interpreter.executable.mapped:
        return entry
    inputs, outputs = (tuple(pools.mapped(are_inputs).values()) for are_inputs in (True, False))
    run_in_place = partial(_make_call(interpreter, name, wants_results=False), *inputs)

    @wraps(entry)
    def call_mapped(*arrays: object, **arrays_by_name: object) -> Any:
        if arrays or arrays_by_name:
            return entry(*arrays, **arrays_by_name)
        pools.claiming(run_in_place)
        return outputs[0] if len(outputs) == 1 else outputs

    return call_mapped


def _make_call(
    interpreter: Interpreter, name: str, wants_results: bool = True
) -> Callable[..., Any]:
    function = interpreter.functions[name].function
    names = [parameter.name for parameter in function.parameters]
    name_set = set(names)
    is_recordable = can_record(function, interpreter)
    start_workers = interpreter.pool.start_workers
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
        return run_checked(check_arguments(function, arrays, arrays_by_name, interpreter.memory))

    def run_checked(arguments: Sequence[Any]) -> Any:
        if not is_recordable or interpreter.instrumented:
            return finish(interpreter.run(name, arguments))
        signature = _signature_of(arguments)
        if plan := plans.get(signature):
            return plan.replay([tensor.numpy() for tensor in arguments])
        if signature in plans:
            result, plan = record(interpreter, name, arguments)
            if plan and not wants_results:
                plan = replace(plan, results=(), returns_tuple=True)
            plans[signature] = plan
        else:
            result = interpreter.run(name, arguments)
            if len(plans) >= MAX_PLANS:
                plans.clear()  # Those still in use are soon recorded again.
            plans[signature] = None
        return finish(result)

    def finish(result: Any) -> Any:
        return export(result, interpreter.memory) if wants_results else None

    chosen = make_gpu_call(interpreter, name, wants_results) if interpreter.memory.gpus else call
    chosen.__name__ = chosen.__qualname__ = name
    chosen.__doc__ = "\n".join(f"{each.name}: {each.spec}" for each in function.parameters)
    return chosen


def _signature_of(tensors: Sequence[Tensor]) -> Signature:
    return tuple(part for each in tensors for part in (each.shape, to_numpy(each.dtype)))
