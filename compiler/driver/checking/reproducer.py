"""A counterexample as a short Python script, which raises for as long as the fault is there."""

import numpy as np

from tensorglass.compiler import passes
from tensorglass.compiler.codegen.executable import GenerateCode
from tensorglass.compiler.driver.checking.shrinking import MOST_SPELLED, seeded_like, tensors_of
from tensorglass.compiler.driver.checking.trials import Trial
from tensorglass.compiler.ir.values import Constant
from tensorglass.compiler.passes.infrastructure.base import Pass
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.decorators import FunctionPass
from tensorglass.compiler.target import as_target
from tensorglass.compiler.text.printer import INLINE_ELEMENTS
from tensorglass.runtime.core.closeness import TOLERANCE
from tensorglass.runtime.core.dtypes import Array

_COMPARISON = f"""\
for actual, expected in zip(got, wanted, strict=True):
    is_float = expected.dtype.kind == "f"
    slack = {TOLERANCE:g} * np.abs(expected[np.isfinite(expected)]).max(initial=0) * is_float
    np.testing.assert_allclose(actual, expected, rtol=0, atol=slack, strict=True)"""


def write_reproducer(trial: Trial, guilty: Pass, context: PassContext) -> str:
    case = trial.case
    tensors = tensors_of(case)
    seeds = {operand: position for position, (operand, _) in enumerate(tensors)}
    lines = ["import numpy as np", "import tensorglass as tg", ""]
    constants = [
        f"    {name!r}: {_array(each.data, seeds.get(each, 0), f'module.constants[{name!r}]')},"
        for each, name in case.module.constant_names.items()
        if not 0 < each.data.size <= INLINE_ELEMENTS
    ]
    if constants:
        lines += ["constants = {", *constants, "}"]
    text = str(case.module).replace("\\", "\\\\").replace("'''", "\\'\\'\\'")
    lines.append(f"mod = tg.parse('''\\\n{text}'''{', constants' * bool(constants)})")
    call = _call(guilty, context)
    if trial.fault and trial.fault.kind in ("raises", "invalid IR"):
        return "\n".join([*lines, *call, *["tg.verify(after)"] * bool(trial.after)]) + "\n"
    inputs = [
        f"    {_array(array, position, f'inputs[{position}]')},"
        for position, (operand, array) in enumerate(tensors)
        if not isinstance(operand, Constant)
    ]
    actual = "tg.interpret(after, *inputs)"
    if isinstance(guilty, GenerateCode):
        actual = 'tg.VirtualMachine(executable, executable.devices)["main"](*inputs)'
    expected = "tg.interpret(mod, *inputs)"
    if len(case.main.results) == 1:
        actual, expected = f"[{actual}]", f"[{expected}]"
    lines += ["inputs = [", *inputs, "]", *call, f"got = {actual}", f"wanted = {expected}"]
    return "\n".join([*lines, _COMPARISON]) + "\n"


def _array(array: Array, seed: int, attribute: str) -> str:
    if array.size == 0:
        return f'np.empty({array.shape}, "{array.dtype}")'
    if array.size <= MOST_SPELLED:
        return f'np.array({_elements(array)}, "{array.dtype}")'
    seeded, python = seeded_like(array, seed)
    # Too large to write out, and the fault needs these very values.
    return python if np.array_equal(seeded, array) else f"trace.last_blame.{attribute}"


def _elements(array: Array) -> str:
    if array.ndim:
        return f"[{', '.join(map(_elements, array))}]"
    return str(array[()]).replace("nan", "np.nan").replace("inf", "np.inf")


def _call(guilty: Pass, context: PassContext) -> list[str]:
    if isinstance(guilty, GenerateCode):
        call = f"executable = tg.compile(mod, {guilty.target.description!r})"
    else:
        call = f"after = {_spell(guilty)}(mod)"
    defaults = PassContext().config
    config = {
        key: value
        for key, value in context.config.items()
        if value != defaults.get(key) and key not in ("add_graph_pass", "add_lower_pass")
    }
    return [f"with tg.PassContext(config={config!r}):", f"    {call}"] if config else [call]


def _spell(guilty: Pass) -> str:
    name = guilty.info.name
    if isinstance(guilty, FunctionPass):
        own_name = getattr(guilty.transform, "__name__", "")
        if guilty.is_builtin or own_name.isidentifier():
            return f"tg.passes.{name}" if guilty.is_builtin else own_name
    elif guilty.is_builtin and name in passes.__all__:
        target = getattr(guilty, "target", None)
        return f"tg.passes.{name}({repr(as_target(target).description) if target else ''})"
    return "trace.last_blame.guilty"  # it has options, or no name that Python knows
