"""Single operators beside ONNX Runtime, over many shapes, to show where speed is not general.

    python benchmarks/sweep.py [WORD ...]

Only the cases whose titles hold one of the words are run. Each is a model of one node, so the
times include any change of layout at its ends.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper
from timing import peer_session, take_turns

import tensorglass as tg

ROUNDS = 5
CALLS_PER_ROUND = 9
RANDOM = np.random.default_rng(0)


def floats(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32)


@dataclass(frozen=True)
class Case:
    title: str
    operator: str
    inputs: list[np.ndarray]
    weights: list[np.ndarray] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)

    def model(self) -> ModelProto:
        inputs = [
            helper.make_tensor_value_info(
                f"x{n}", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
            )
            for n, x in enumerate(self.inputs)
        ]
        weights = [numpy_helper.from_array(w, f"w{n}") for n, w in enumerate(self.weights)]
        names = [each.name for each in [*inputs, *weights]]
        node = helper.make_node(self.operator, names, ["y"], **self.attributes)
        result = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
        graph = helper.make_graph([node], self.title, inputs, [result], weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def matmuls() -> Iterator[Case]:
    sizes = [(m, 768, 768) for m in (1, 2, 7, 32, 128, 512)]
    for m, k, n in [*sizes, (2048, 2048, 2048), (127, 509, 251), (1024, 512, 10)]:
        yield Case(f"matmul {m}x{k}x{n}, weights", "MatMul", [floats(m, k)], [floats(k, n)])
    for m, k, n in [(1, 1024, 1024), (1024, 1024, 1), (127, 509, 251), (1024, 1024, 1024)]:
        yield Case(f"matmul {m}x{k}x{n}, both variable", "MatMul", [floats(m, k), floats(k, n)])
    for b, m, k, n in [(12, 197, 64, 197), (12, 128, 128, 32), (256, 16, 16, 16)]:
        yield Case(f"matmul {b} of {m}x{k}x{n}", "MatMul", [floats(b, m, k), floats(b, k, n)])


def convolutions() -> Iterator[Case]:
    def conv(title: str, image: tuple[int, ...], outputs: int, size: int, **options: int) -> Case:
        rank, group = len(image) - 1, options.get("group", 1)
        stride, dilation = options.get("stride", 1), options.get("dilation", 1)
        attributes = {
            "strides": [stride] * rank,
            "dilations": [dilation] * rank,
            "pads": [size // 2 * dilation] * 2 * rank,
            "group": group,
        }
        weights = [floats(outputs, image[0] // group, *[size] * rank), floats(outputs)]
        shape = "x".join(map(str, image))
        return Case(
            f"conv {title}, {shape} to {outputs}", "Conv", [floats(1, *image)], weights, attributes
        )

    yield conv("1x1", (256, 56, 56), 64, 1)
    yield conv("1x1", (512, 7, 7), 2048, 1)
    yield conv("3x3", (64, 56, 56), 64, 3)
    yield conv("3x3", (512, 7, 7), 512, 3)
    yield conv("3x3 strided", (128, 56, 56), 128, 3, stride=2)
    yield conv("3x3 dilated", (128, 28, 28), 128, 3, dilation=2)
    yield conv("3x3 in 4 groups", (256, 28, 28), 256, 3, group=4)
    yield conv("3x3 in 32 groups", (256, 28, 28), 256, 3, group=32)
    yield conv("3x3 depthwise", (144, 56, 56), 144, 3, group=144)
    yield conv("7x7 depthwise", (192, 28, 28), 192, 7, group=192)
    yield conv("7x7 strided", (3, 224, 224), 64, 7, stride=2)
    yield conv("1-D", (80, 3000), 384, 3)


def the_rest() -> Iterator[Case]:
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    for pool in ("MaxPool", "AveragePool"):
        yield Case(f"{pool} 3x3, 64x112x112", pool, [floats(1, 64, 112, 112)], [], window)
    yield Case("GlobalAveragePool 2048x7x7", "GlobalAveragePool", [floats(1, 2048, 7, 7)])
    for shape, axis in [((1536, 128), 1), ((8, 50257), 1), ((21, 4096), 0), ((20000, 10), 1)]:
        yield Case(f"softmax {shape}, axis {axis}", "Softmax", [floats(*shape)], [], {"axis": axis})
    for rows, width in [(197, 768), (4096, 96)]:
        weights = [floats(width), floats(width)]
        yield Case(
            f"layer norm {rows}x{width}", "LayerNormalization", [floats(rows, width)], weights
        )
    for operator in ("ReduceSum", "ReduceMax"):
        for axes in ([0], [1], [2], [0, 1, 2]):
            title = f"{operator} 64x128x256, axes {axes}"
            yield Case(title, operator, [floats(64, 128, 256)], [np.array(axes)])
    for shape, order in [
        ((1024, 1024), (1, 0)),
        ((1, 64, 56, 56), (0, 2, 3, 1)),
        ((1, 56, 56, 64), (0, 3, 1, 2)),
        ((1, 197, 12, 64), (0, 2, 1, 3)),
    ]:
        yield Case(
            f"transpose {shape} by {order}", "Transpose", [floats(*shape)], [], {"perm": order}
        )
    rows, columns = RANDOM.integers(0, 5000, 512), RANDOM.integers(0, 768, 300)
    yield Case("gather 512 rows of 768", "Gather", [floats(5000, 768), rows])
    yield Case("gather 300 columns", "Gather", [floats(500, 768), columns], [], {"axis": 1})


def compare(case: Case, threads: int) -> str:
    model = case.model()
    ours = tg.VirtualMachine(tg.compile(tg.from_onnx(model)), tg.cpu(), threads=threads)["main"]
    peer = peer_session(model.SerializeToString(), threads)
    feed = {f"x{n}": array for n, array in enumerate(case.inputs)}
    [expected] = peer.run(None, feed)
    np.testing.assert_allclose(ours(**feed), expected, rtol=0, atol=1e-4 * np.abs(expected).max())
    contenders = [lambda: ours(*case.inputs), lambda: peer.run(None, feed)]
    mine, theirs = take_turns(contenders, ROUNDS, CALLS_PER_ROUND, threads)
    return f"{mine.typical * 1e6:,.0f} | {theirs.typical * 1e6:,.0f} | {mine.over(theirs):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    arguments = parser.parse_args()
    print("\n| Kernel | 1 thread (us) | Peer (us) | Ratio | 2 threads (us) | Peer (us) | Ratio |")
    print("|---" * 7 + "|")
    for case in (*matmuls(), *convolutions(), *the_rest()):
        if any(word in case.title for word in arguments.words):
            print(f"| {case.title} | {compare(case, 1)} | {compare(case, 2)} |", flush=True)


if __name__ == "__main__":
    main()
