"""What a call costs when its kernels cost next to nothing: a tiny perceptron, beside ONNX Runtime.

python benchmarks/overhead.py
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from timing import peer_session, take_turns

import tensorglass as tg

WIDTHS = (16, 32, 32, 4)
ROUNDS = 9
BATCHES_PER_ROUND = 20
CALLS_PER_BATCH = 200  # one call is too short for the clock


def perceptron(batch: int | str) -> onnx.ModelProto:
    generator = np.random.default_rng(0)
    nodes, weights, value = [], [], "x"
    for layer, (inputs, outputs) in enumerate(pairwise(WIDTHS)):
        if layer > 0:
            nodes.append(helper.make_node("Relu", [value], [f"relu{layer}"]))
            value = f"relu{layer}"
        for name, shape in ((f"w{layer}", (inputs, outputs)), (f"b{layer}", (outputs,))):
            array = generator.standard_normal(shape, np.float32)
            weights.append(numpy_helper.from_array(array, name))
        nodes.append(helper.make_node("Gemm", [value, f"w{layer}", f"b{layer}"], [f"dense{layer}"]))
        value = f"dense{layer}"
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch, WIDTHS[0]])
    y = helper.make_tensor_value_info(value, TensorProto.FLOAT, [batch, WIDTHS[-1]])
    graph = helper.make_graph(nodes, "perceptron", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def batch_of(call: Callable[[], object]) -> None:
    for _ in range(CALLS_PER_BATCH):
        call()


def compare(title: str, model: onnx.ModelProto, threads: int) -> str:
    x = np.random.default_rng(1).standard_normal((1, WIDTHS[0]), np.float32)
    vm = tg.VirtualMachine(tg.compile(tg.from_onnx(model)), tg.cpu(), threads=threads)
    session = peer_session(model.SerializeToString(), threads)
    calls = [lambda: vm["main"](x), lambda: session.run(None, {"x": x})]
    batches: list[Callable[[], object]] = [partial(batch_of, call) for call in calls]
    turns = take_turns(batches, ROUNDS, BATCHES_PER_ROUND, threads)
    mine, theirs = (each.typical / CALLS_PER_BATCH * 1e6 for each in turns)
    expected = session.run(None, {"x": x})[0]
    error = np.abs(vm["main"](x) - expected).max() / np.abs(expected).max()
    times = f"{mine:.1f} us | {theirs:.1f} us | {turns[0].over(turns[1]):.2f}"
    return f"| {title} | {threads} | {times} | {error:.0e} |"


def overhead_table() -> str:
    """Measure, and return a Markdown table."""
    lines = ["| Perceptron | Threads | Tensorglass | ONNX Runtime | Ratio | Error |"]
    lines.append("|---" * 6 + "|")
    for title, model in (("Fixed shape", perceptron(1)), ("Symbolic batch", perceptron("n"))):
        lines += [compare(title, model, threads) for threads in (1, 2)]
    return "\n".join(lines)


if __name__ == "__main__":
    print(overhead_table())
