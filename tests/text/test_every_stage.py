"""The text form, the verifier and the interpreter, on what the real pipeline makes."""

import numpy as np
import pytest

import tensorglass as tg

MODEL = """
    @graph
    def main(x: f32[{batch}, 3, 5, 5]):
        features = relu(conv(x, const("filters"), padding=1))
        return softmax(reshape(features, (-1, 25)) @ const("weights"))
"""


@pytest.mark.parametrize("batch", [2, "n"])
def test_every_stage_reads_back_and_computes_the_same(batch):
    rng = np.random.default_rng(0)
    shapes = {"filters": (7, 3, 3, 3), "weights": (25, 19)}
    weights = {name: rng.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    module = tg.parse(MODEL.format(batch=batch), weights)
    x = rng.normal(size=(2, 3, 5, 5)).astype(np.float32)
    expected = tg.interpret(module, x)
    stages = [step.after for step in tg.trace(module).steps if step.after is not step.before]
    assert stages[-1].kernels
    for stage in stages:
        again = tg.parse(str(stage), stage.constants)
        assert tg.structural_equal(again, stage)
        assert str(again) == str(stage)
        np.testing.assert_allclose(tg.interpret(again, x), expected, rtol=1e-4, atol=1e-6)
