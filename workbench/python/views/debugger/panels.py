"""What the view shows at a stop: the reason, the call stack, the registers and the allocators."""

from collections.abc import Iterator
from dataclasses import astuple
from typing import Any

import numpy as np

from tensorglass.compiler.driver.debugging import Debugging
from tensorglass.runtime.builtins.tensors import borrow
from tensorglass.runtime.core.dtypes import dtype_name
from tensorglass.runtime.cuda.arrays import on_host
from tensorglass.runtime.executable import TensorSpec
from tensorglass.runtime.vm.debugger import Debugger
from tensorglass.runtime.vm.debugging.ledger import Ledger
from tensorglass.runtime.vm.debugging.text import headline, operand_names
from tensorglass.runtime.vm.debugging.values import (
    ClosureValue,
    Snapshot,
    TensorValue,
    WorkspaceValue,
    snapshot,
)
from tensorglass.workbench.views.debugger.code import Code
from tensorglass.workbench.views.registry import JSON

_FRAMES_SHOWN = 50  # A recursion may be thousands deep.


def describe_stop(debugging: Debugging, code: Code, frame: int) -> JSON:
    debugger = debugging.debugger
    stack = debugger.stack
    frame = frame if 0 <= frame < len(stack) else 0  # Python may have moved on meanwhile.
    nan = debugger.nan if debugger.status == "nan" else None
    counters = debugger.allocators.items()
    return {
        "status": debugger.status,
        "headline": headline(debugger.status, stack, debugger.executed, debugger.error or nan),
        "executed": debugger.executed,
        "seed": debugging.seed,
        "stopsAtNan": bool(debugger.stop_at_nan),
        "nan": nan and {"tensor": nan.tensor, "site": [nan.function, nan.position]},
        "breakpoints": sorted(debugger.breakpoints),
        "stack": stack[:_FRAMES_SHOWN],
        "depth": len(stack),
        "frame": frame,
        "registers": list(_register_rows(debugger, code, frame)),
        "allocators": [[name, *astuple(each)] for name, each in counters],
    }


def stop_text(debugger: Debugger) -> str:
    values = [f"{name} = {value!r}" for name, value in _values(debugger, 0).items()]
    allocators = [f"{name}: {each}" for name, each in debugger.allocators.items()]
    return "\n".join([repr(debugger), "", "Registers", *values, "", "Allocators", *allocators, ""])


def with_fields(name: str, value: Snapshot) -> Iterator[tuple[str, Snapshot]]:
    yield name, value
    fields = value.captured if isinstance(value, ClosureValue) else value
    for index, field in enumerate(fields if isinstance(fields, tuple) else ()):
        yield from with_fields(f"{name}[{index}]", field)


def result_snapshot(result: Any) -> Snapshot:
    if isinstance(result, tuple):
        return tuple(map(result_snapshot, result))
    if isinstance(result := on_host(result), np.ndarray):
        result = borrow(result, dtype_name(result.dtype))
    return snapshot(result, Ledger())


def _values(debugger: Debugger, frame: int) -> dict[str, Snapshot]:
    if debugger.status == "finished":
        return {"result": result_snapshot(debugger.result)}
    return debugger.registers(frame)


def _register_rows(debugger: Debugger, code: Code, frame: int) -> Iterator[JSON]:
    """The highest register comes first, being the newest. The instruction's constants follow."""
    values = dict(reversed(_values(debugger, frame).items()))
    function, parameters, operands = "", {}, []
    if stack := debugger.stack:
        function, position = stack[frame]
        running = code.functions[function]
        parameters = {f"r{at}": each.name for at, each in enumerate(running.parameters)}
        operands = operand_names(running.instructions[position])
        values |= {name: debugger.inspect(name) for name in operands if name.startswith("c")}
    for register, whole in values.items():
        origins = code.register_origins.get((function, register), [])
        for name, value in with_fields(register, whole):
            row = {"name": name, "parameter": parameters.get(name, ""), "origins": origins}
            yield row | {"isOperand": register in operands} | _cells(value)


def _cells(value: Snapshot) -> dict[str, JSON]:
    match value:
        case TensorValue():
            spec = str(TensorSpec(value.dtype, value.shape))
            tensor = {"state": str(value.state), "hasNan": value.nan_count > 0}
            return {"type": spec, "value": value.summary, **tensor}
        case WorkspaceValue(size, location):
            return {"type": "workspace", "value": f"{size:,} bytes on {location}"}
        case ClosureValue(function):
            return {"type": "closure", "value": function}
        case tuple():
            return {"type": "tuple", "value": f"of {len(value)}"}
    return {"type": "size", "value": str(value)}
