"""The program of a trace as Python: the call that made it, or else its text and its constants."""

import hashlib
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.values import Constant, Operand, Value
from tensorglass.compiler.text.printer import INLINE_ELEMENTS
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.files import atomic_write
from tensorglass.workbench.session.script.literals import LARGEST_ARRAY, literal, text_block

INLINE_BUDGET = 8192  # elements, over all the constants of a script


def program_source(module: IRModule, omissions: list[str]) -> tuple[str, Path | None]:
    """An expression for the module, and the file in which its large constants were saved."""
    if module.recipe:
        function, args = module.recipe
        if all(arg.exists() for arg in args if isinstance(arg, Path)):
            return f"tg.{function}({', '.join(literal(arg) for arg in args if arg)})", None

    operators = {binding.op for graph in module.graphs for binding in graph.bindings}
    own = sorted(op.name for op in operators if isinstance(op, Operator) and not op.is_trusted)
    omissions += [f"the operator {name}, which you defined" for name in own]

    names = _constants_to_name(module)
    spelled = IRModule(
        _with_references(each, names, module) if isinstance(each, GraphFunction) else each
        for each in module.functions.values()
    )
    entries, large, budget = [], list[Array](), INLINE_BUDGET
    for constant, name in names.items():
        # NumPy alone cannot spell bf16.
        if constant.data.size <= min(LARGEST_ARRAY, budget) and constant.type.dtype != "bf16":
            budget -= constant.data.size
            entries.append(f"    {literal(name)}: {literal(constant.data)},\n")
        else:
            entries.append(f'    {literal(name)}: weights["arr_{len(large)}"],\n')
            large.append(constant.data)
    constants = f", {{\n{''.join(entries)}}}" if entries else ""
    return f"tg.parse({text_block(str(spelled))}{constants})", _save(large) if large else None


def _constants_to_name(module: IRModule) -> dict[Constant, str]:
    """Written out in the text, a constant loses its name and who shares it. Passes can see both."""
    uses = Counter(operand for graph in module.graphs for operand in graph.operands())

    def is_anonymous(constant: Constant) -> bool:
        is_small = 0 < constant.data.size <= INLINE_ELEMENTS
        return is_small and uses[constant] == 1 and constant.name in ("constant", "literal")

    return {each: name for each, name in module.constant_names.items() if not is_anonymous(each)}


def _with_references(
    function: GraphFunction, names: dict[Constant, str], module: IRModule
) -> GraphFunction:
    """For printing only: stand-ins for constants, which print as `const("name")`."""
    maker = "tg.const" if "const" in module else "const"

    def reference(operand: Operand) -> Operand:
        if isinstance(operand, Constant) and operand in names:
            return Value(f"{maker}({literal(names[operand])})", operand.type)
        return operand

    bindings = (replace(each, args=tuple(map(reference, each.args))) for each in function.bindings)
    results = map(reference, function.results)
    return replace(function, bindings=tuple(bindings), results=tuple(results))


def _save(arrays: list[Array]) -> Path:
    """The file is named after its contents, so it never takes the place of another."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).view(np.uint8).data)
    path = Path(f"weights-{digest.hexdigest()[:12]}.npz").absolute()
    if not path.exists():
        with atomic_write(path) as file:
            np.savez(file, *arrays)
    return path
