"""Small ONNX models, and their results by ONNX Runtime."""

import numpy as np
from onnx import helper, numpy_helper

import tensorglass as tg


def value_info(name, shape, dtype=np.float32):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def make_model(nodes, inputs, outputs=("y",), constants=None, opset=18):
    """`inputs` holds value infos, `outputs` names, and `constants` arrays by name."""
    weights = [numpy_helper.from_array(data, name) for name, data in (constants or {}).items()]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "sample", inputs, results, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def session_of(model):
    import onnxruntime  # `make test-wheel` has none, and still runs the tests that do not get here

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if hasattr(model, "graph") else str(model)
    return onnxruntime.InferenceSession(source, options, enable_fallback=False)


def run_onnx_runtime(model, feed):
    return session_of(model).run(None, feed)


def assert_agrees(model, *feeds, shapes=None):
    """Import a model, then interpret it and compile it, and compare both with ONNX Runtime."""
    module = tg.from_onnx(model, shapes)
    tg.verify(module)
    assert tg.structural_equal(tg.parse(str(module), module.constants), module)
    compiled = tg.VirtualMachine(tg.compile(module), tg.cpu())["main"]
    for feed in feeds:
        expected = run_onnx_runtime(model, feed)
        for results in (tg.interpret(module, **feed), compiled(**feed)):
            results = results if isinstance(results, tuple) else (results,)
            for actual, wanted in zip(results, expected, strict=True):
                assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
                np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5)
    return module
