"""Programs for the tests of the Graph view."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import tensorglass as tg
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.target import as_targets

AWKWARD = "<img src=x onerror=alert(1)> \"];} \\N &lt; '\\"


def layered_model(layers=6, naming="paths", stem="layer", last_width=8):
    """Layers of matmul, bias, mask and relu. `naming` is "paths", "metadata" or "weights"."""
    nodes = [helper.make_node("Neg", ["mask"], ["minus_mask"], name="negate")]
    weights, x = [], "x"
    for number in range(layers):
        layer = f"{stem}.{number}"
        width = last_width if number == layers - 1 else 8
        # Exporters rename a matrix that they transpose.
        w, b = f"onnx::MatMul_{number}", f"encoder.{layer}.dense.bias"
        weights += [
            numpy_helper.from_array(np.full((8, width), number + 2, "f"), w),
            numpy_helper.from_array(np.arange(width, dtype="f") + number, b),
        ]
        steps = [("MatMul", [w], ["dense"]), ("Add", [b], ["dense"])]
        for op, others, inner in [*steps, ("Mul", ["minus_mask"], []), ("Relu", [], [])]:
            scope = ["encoder", layer, *inner]
            name = "/".join(["", *scope, op]) if naming == "paths" else f"node_{len(nodes)}"
            node = helper.make_node(op, [x, *others], [x := f"v{len(nodes)}"], name=name)
            if naming == "metadata":
                full = [".".join(scope[:depth]) for depth in range(len(scope) + 1)]
                node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=str([*full, op]))
            nodes.append(node)
    shapes = {"x": [4, 8], "mask": [4, 1], x: [4, last_width]}
    *inputs, output = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in shapes.items()
    )
    graph = helper.make_graph(nodes, "layered", inputs, [output], weights)
    return tg.from_onnx(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]))


def nameless_program(operators, reach=3, seed=0):
    """Each operator reads the one before it, and one up to `reach` places further back."""
    random = np.random.default_rng(seed)
    lines = ["@graph", "def main(v0: f32[4]):"]
    for number in range(1, operators + 1):
        other = max(0, number - 1 - random.integers(reach))
        op = random.choice(["add", "multiply", "maximum"])
        lines.append(f"    v{number} = {op}(v{number - 1}, v{other})")
    return tg.parse("\n".join([*lines, f"    return v{operators}"]))


def unstarted(module):
    """A trace with no steps, so that a huge program need not be compiled."""
    return Trace(module, as_targets("cpu"), tg.PassContext.current(), [])


def step_named(trace, name):
    return [step.name for step in trace.steps].index(name)
