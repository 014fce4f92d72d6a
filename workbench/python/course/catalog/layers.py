"""Small networks whose tensors differ in size, for the exercises that count bytes."""

from itertools import product

import numpy as np

from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.values import Operand
from tensorglass.compiler.text.parser import parse
from tensorglass.workbench.course.program_text import Body, main_text

_WIDTHS = (1, 2, 4, 8, 16, 32)


def network(text: str) -> IRModule:
    """In the text, `const("w4x8")` is a matrix of 4 by 8, and likewise for the other widths."""
    random = np.random.default_rng(0)
    weights = {
        f"w{rows}x{columns}": random.normal(0, rows**-0.5, (rows, columns)).astype(np.float32)
        for rows, columns in product(_WIDTHS, repeat=2)
    }
    return parse(text, weights)


def random_network(random: np.random.Generator, length: int, reach: int) -> IRModule:
    """Each layer reads one of the `reach` latest values. What nothing reads is returned."""
    widths = {"x": 8}
    body = Body()
    for name in (f"v{number}" for number in range(length)):
        source = other = str(random.choice(list(widths)[-reach:]))
        width = widths[source]
        partners = [each for each in widths if widths[each] == width and each != source]
        operator = str(
            random.choice(["matmul", "softmax", "tanh", "add"], p=[0.35, 0.15, 0.2, 0.3])
        )
        if operator == "add" and partners:
            other = str(random.choice(partners))
            call = f"add({source}, {other})"
        elif operator in ("softmax", "tanh"):
            call = f"{operator}({source})"
        else:
            width = int(random.choice(_WIDTHS))
            call = f'matmul({source}, const("w{widths[source]}x{width}"))'
        widths[name] = width
        body.bind(name, call, reads=(source, other))
    return network(main_text(["x: f32[2, 8]"], body.returning(body.unread)))


def bytes_of(value: Operand) -> int:
    size = value.type.nbytes
    assert isinstance(size, int), "These exercises take fixed shapes."
    return size
