"""Programs of any size, in the shapes that make a compiler's cost grow faster than its input.

Each function takes about how many operators to make, and returns an ONNX model or IR text.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import tensorglass as tg

WIDTH = 16
OPSETS = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]


class Model:
    """Collects the parts of an ONNX model, and names them."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.functions: list[onnx.FunctionProto] = []
        self.random = np.random.default_rng(0)

    def input(self, *shape: int | str, dtype: int = TensorProto.FLOAT) -> str:
        self.inputs.append(helper.make_tensor_value_info(f"x{len(self.inputs)}", dtype, shape))
        return self.inputs[-1].name

    def constant(self, array: Any) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape: int) -> str:
        return self.constant(self.random.uniform(0.01, 0.1, shape).astype(np.float32))

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def linear(self, x: str) -> str:
        product = self.node("MatMul", x, self.weight(WIDTH, WIDTH))
        return self.node("Add", product, self.weight(WIDTH))

    def returning(self, *outputs: str) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, "large", self.inputs, _floats(outputs), self.weights)
        return helper.make_model(
            graph, opset_imports=OPSETS, functions=self.functions, ir_version=10
        )


def _floats(names: Sequence[str]) -> list[onnx.ValueInfoProto]:
    return [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]


def chain(operators: int) -> onnx.ModelProto:
    model = Model()
    y = x = model.input(4, WIDTH)
    for _ in range(operators // 4):
        y = model.node("Abs", model.node("Sub", model.node("Mul", model.node("Sin", y), x), x))
    return model.returning(y)


def mlp(operators: int) -> onnx.ModelProto:
    model = Model()
    y = model.input(4, WIDTH)
    for _ in range(operators // 3):
        y = model.node("Tanh", model.linear(y))
    return model.returning(y)


def residual(operators: int) -> onnx.ModelProto:
    model = Model()

    def layer(x: str) -> str:
        convolved = model.node("Conv", x, model.weight(4, 4, 3, 3), pads=[1] * 4)
        return model.node("BatchNormalization", convolved, *(model.weight(4) for _ in range(4)))

    y = model.input(1, 4, 4, 4)
    for _ in range(operators // 7):
        y = model.node("Tanh", model.node("Add", y, layer(model.node("Relu", layer(y)))))
    return model.returning(y)


def transformer(operators: int) -> onnx.ModelProto:
    """With a symbolic length, which each block reads from a shape, as exported models do."""
    model = Model()
    y = model.input("length", WIDTH)
    while len(model.nodes) < operators:
        normed = model.node("LayerNormalization", y, model.weight(WIDTH), model.weight(WIDTH))
        length = model.node("Gather", model.node("Shape", y), model.constant([0]))
        split = model.node("Concat", length, model.constant([2, WIDTH // 2]), axis=0)
        query, key, value = (
            model.node("Transpose", model.node("Reshape", model.linear(normed), split), perm=order)
            for order in ([1, 0, 2], [1, 2, 0], [1, 0, 2])
        )
        attention = model.node("Softmax", model.node("MatMul", query, key))
        heads = model.node("Transpose", model.node("MatMul", attention, value), perm=[1, 0, 2])
        y = model.node("Add", y, model.linear(model.node("Reshape", heads, model.node("Shape", y))))
    return model.returning(y)


def fan_out(operators: int) -> onnx.ModelProto:
    """One value has thousands of users, each with a constant, and each an output."""
    model = Model()
    shared = model.node("Exp", model.input(4, WIDTH))
    return model.returning(
        *(model.node("Mul", shared, model.weight(WIDTH)) for _ in range(operators))
    )


def wide_sum(operators: int) -> onnx.ModelProto:
    """One Sum of thousands of inputs."""
    model = Model()
    return model.returning(model.node("Sum", *(model.input(4, WIDTH) for _ in range(operators))))


def wide_concat(operators: int) -> onnx.ModelProto:
    model = Model()
    x = model.input(4, WIDTH)
    parts = [model.node("MatMul", x, model.weight(WIDTH, 2)) for _ in range(operators)]
    return model.returning(model.node("Concat", *parts, axis=1))


def skips(operators: int) -> onnx.ModelProto:
    """As in a U-Net, every layer of the first half is read again in the second."""
    model = Model()
    kept = [model.input(4, WIDTH)]
    for _ in range(operators // 3):
        kept.append(model.node("Softmax", kept[-1]))
    y = kept.pop()
    while kept:
        y = model.node("Softmax", model.node("Add", y, kept.pop()))
    return model.returning(y)


def views(operators: int) -> onnx.ModelProto:
    model = Model()
    y = model.input(4, WIDTH)
    for _ in range(operators // 4):
        y = model.node("Transpose", model.node("Reshape", y, model.constant([8, WIDTH // 2])))
        y = model.node("Flatten", model.node("Unsqueeze", y, model.constant([0])), axis=2)
    return model.returning(y)


def onnx_functions(operators: int) -> onnx.ModelProto:
    model = Model()
    y = model.input(4, WIDTH)
    body = [helper.make_node("Sin", ["a"], ["b"]), helper.make_node("Softmax", ["b"], ["c"])]
    for number in range(operators // 3):
        name = f"layer{number}"
        model.functions.append(helper.make_function("local", name, ["a"], ["c"], body, OPSETS))
        y = model.node(name, y, domain="local")
    return model.returning(y)


def onnx_branches(operators: int) -> onnx.ModelProto:
    model = Model()

    def arm(operator: str, x: str) -> onnx.GraphProto:
        name = f"{operator}_{x}"
        return helper.make_graph(
            [helper.make_node(operator, [x], [name])], name, [], _floats([name])
        )

    y, flag = model.input(4, WIDTH), model.input(dtype=TensorProto.BOOL)
    for _ in range(operators // 3):
        y = model.node("If", flag, then_branch=arm("Sin", y), else_branch=arm("Cos", y))
    return model.returning(y)


def _main(lines: Sequence[str], more_parameters: str = "") -> str:
    heading = ["@graph", f"def main(x: f32[4, {WIDTH}]{more_parameters}):"]
    return "\n    ".join(["\n".join(heading), "y = x", *lines, "return y\n"])


def text_chain(operators: int) -> str:
    return _main(["y = abs(sin(y) * x - x)"] * (operators // 4))


def functions(operators: int) -> str:
    count = operators // 3
    layer = f"@graph\ndef layer{{}}(x: f32[n, {WIDTH}]):\n    return softmax(sin(x))\n"
    calls = [f"y = layer{number}(y)" for number in range(count)]
    return "".join([*map(layer.format, range(count)), _main(calls)])


def branches(operators: int) -> str:
    lines = ["if flag:", "    y = sin(y)", "else:", "    y = cos(y)"]
    return _main(lines * (operators // 3), ", flag: bool")


def kernels(operators: int) -> str:
    """Every fortieth operator brings a kernel that no other shares."""
    lines = []
    for number in range(operators // 40):
        lines += ["y = softmax(y)"] * 38 + [f"y = y * x + {number + 1}"]
    return _main(lines)


def placed(operators: int) -> str:
    lines = ['y = on_device(softmax(y), device="cpu:1")', 'y = on_device(y + x, device="cpu:0")']
    return _main(lines * (operators // 4))


def pooled(operators: int) -> str:
    """Tensors of three sizes, too many of which are live at once for the first pool."""
    lines = ["a = softmax(y)", "b = matmul(transpose(a), y)", "c = sum(b, axes=0)"]
    return _main([*lines, "y = softmax(matmul(a, b) + c)"] * (operators // 7))


@dataclass(frozen=True)
class Shape:
    build: Callable[[int], onnx.ModelProto | str]
    pools: Sequence[tg.PoolInfo] | None = None


SHAPES = {
    build.__name__: Shape(build)
    for build in (
        *(chain, mlp, residual, transformer, fan_out, wide_sum, wide_concat, skips, views),
        *(onnx_functions, onnx_branches, text_chain, functions, branches, kernels, placed),
    )
} | {"pooled": Shape(pooled, [tg.PoolInfo("sram", size_cap=1280), tg.PoolInfo("dram")])}
