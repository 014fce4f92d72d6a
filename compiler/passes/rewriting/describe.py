"""One-line texts of what a rewrite replaced and what it made, such as `add(exp(x), 1.0)`."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from tensorglass.compiler.ir.graph import Binding
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.values import Constant, Operand

MAX_CHARACTERS = 200


def describe(results: Iterable[Operand], bindings: Collection[Binding]) -> str:
    """Write `results` as nested calls of `bindings`, which are in program order."""
    texts: dict[Operand, str] = {}

    def text_of(operand: Operand) -> str:
        if isinstance(operand, Constant) and operand.data.ndim == 0:
            return str(operand.data[()])
        return texts.get(operand, operand.name)

    for binding in bindings:
        parts = [*map(text_of, binding.args), *_attributes(binding)]
        text = f"{binding.op.name}({', '.join(parts)})"
        if len(text) > MAX_CHARACTERS:
            text = text[: MAX_CHARACTERS - 3] + "..."
        texts.update(dict.fromkeys(binding.results, text))
    return ", ".join(dict.fromkeys(map(text_of, results)))


def _attributes(binding: Binding) -> list[str]:
    defaults: Mapping[str, Any] = binding.op.defaults if isinstance(binding.op, Operator) else {}
    return [
        f"{key}={value!r}" for key, value in binding.attrs.items() if value != defaults.get(key)
    ]
