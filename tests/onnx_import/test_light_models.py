"""The nine image classifiers in the onnx package, against ONNX Runtime.

As shipped, each of their weights is one repeated number, and so all classes get the same score.
"""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support.native import IS_FULL_RUN
from support.onnx_models import run_onnx_runtime

import tensorglass as tg

FOLDER = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
SMALL = ["squeezenet", "shufflenet"]
LARGE = [
    "bvlc_alexnet",
    "densenet121",
    "inception_v1",
    "inception_v2",
    "resnet50",
    "vgg19",
    "zfnet512",
]


def random_weights(generator, shape, reader, position):
    """Of sizes that keep the signal from dying out or blowing up."""
    noise = generator.random(shape, np.float32) - 0.5
    if len(shape) > 1:
        return noise * np.float32(
            np.sqrt(24 / np.prod(shape[-3:] if reader == "Conv" else shape[-1]))
        )
    is_factor = reader == "Mul" or (reader == "BatchNormalization" and position in (1, 4))
    return 1 + noise / 2 if is_factor else noise / 5


def with_random_weights(name, generator):
    """The model up to its logits."""
    model = onnx.load(FOLDER / f"light_{name}.onnx")
    graph, stored = model.graph, {tensor.name: tensor for tensor in model.graph.initializer}
    fillers = [node for node in graph.node if node.op_type == "ConstantOfShape"]
    nodes = [node for node in graph.node if node.op_type != "ConstantOfShape"]
    readers = {x: (node, position) for node in nodes for position, x in enumerate(node.input)}
    for filler in fillers:
        reader, position = readers[filler.output[0]]
        if reader.op_type in ("Unsqueeze", "Reshape"):
            reader, position = readers[reader.output[0]]
        shape = tuple(numpy_helper.to_array(stored[filler.input[0]]))
        weights = random_weights(generator, shape, reader.op_type, position)
        stored[filler.output[0]] = numpy_helper.from_array(weights, filler.output[0])
    if nodes[-1].op_type == "Softmax":
        nodes.pop()
    inputs = [info for info in graph.input if info.name not in stored]
    logits = helper.make_empty_tensor_value_info(nodes[-1].output[0])
    used = [tensor for tensor in stored.values() if tensor.name in readers]
    graph = helper.make_graph(nodes, name, inputs, [logits], used)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=7)


@pytest.mark.parametrize("name", SMALL + LARGE * IS_FULL_RUN)
def test_logits_agree_with_onnx_runtime(name):
    generator = np.random.default_rng(0)
    model = with_random_weights(name, generator)
    main = tg.VirtualMachine(tg.compile(tg.from_onnx(model)), tg.cpu())["main"]
    image = generator.standard_normal((1, 3, 224, 224), np.float32)
    (expected,) = run_onnx_runtime(model, {model.graph.input[0].name: image})
    tolerance = 1e-4 * expected.std()
    np.testing.assert_allclose(main(image), expected, rtol=0, atol=tolerance)
    # The agreement means something only if the image reaches the logits.
    assert np.abs(main(-image) - expected).max() > 20 * tolerance
