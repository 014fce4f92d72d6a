"""RNN, GRU and LSTM, compared with ONNX Runtime."""

import numpy as np
import pytest
from onnx.helper import make_node
from support.onnx_models import assert_agrees, make_model, run_onnx_runtime, value_info

import tensorglass as tg

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
WIDTH, SIZE = 3, 5
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, "f")


def layer(op_type, is_full, **attributes):
    """A model, and a function that makes its inputs. A full one has every optional input."""
    count, rows = 1 + (attributes.get("direction") == "bidirectional"), GATES[op_type] * SIZE
    states = ["h", "c"] if op_type == "LSTM" else ["h"]
    weights = {"w": floats(count, rows, WIDTH), "r": floats(count, rows, SIZE) / 3}
    names, inputs = ["x", "w", "r"], [value_info("x", ("steps", "batch", WIDTH))]
    if is_full:
        weights |= {"b": floats(count, 2 * rows), "p": floats(count, 3 * SIZE)}
        names += ["b", "lengths", *states, *["p"] * (op_type == "LSTM")]
        inputs.append(value_info("lengths", ("batch",), np.int32))
        inputs += [value_info(name, (count, "batch", SIZE)) for name in states]
    outputs = ["y", *(f"last_{name}" for name in states)]
    node = make_node(op_type, names, outputs, hidden_size=SIZE, **attributes)

    def feed(steps, lengths):
        given = {name: floats(count, len(lengths), SIZE) for name in states}
        given |= {"lengths": np.int32(lengths)}
        return {"x": floats(steps, len(lengths), WIDTH), **(given if is_full else {})}

    return make_model([node], inputs, outputs, weights), feed


@pytest.mark.parametrize(
    ("op_type", "is_full", "attributes"),
    [
        (
            "RNN",
            True,
            {"direction": "bidirectional", "activations": ["Relu", "Softsign"], "clip": 1.5},
        ),
        (
            "GRU",
            False,
            {
                "activations": ["HardSigmoid", "LeakyRelu"],
                "activation_alpha": [0.3, 0.1],
                "activation_beta": [0.4],
            },
        ),
        ("GRU", True, {"direction": "reverse", "linear_before_reset": 1, "clip": 2.0}),
        ("LSTM", True, {"direction": "bidirectional", "clip": 0.7}),
        (
            "LSTM",
            False,
            {
                "input_forget": 1,
                "activations": ["Sigmoid", "Elu", "ScaledTanh"],
                "activation_alpha": [0.5, 2.0],
                "activation_beta": [0.6],
            },
        ),
    ],
)
def test_one_build_serves_any_length(op_type, is_full, attributes):
    model, feed = layer(op_type, is_full, **attributes)
    assert_agrees(model, feed(1, [1]), feed(6, [6, 2, 0, 5]))


@pytest.mark.parametrize("name", ["Affine", "ThresholdedRelu", "Softplus"])
def test_the_other_activations(name):
    model, feed = layer(
        "RNN", False, activations=[name], activation_alpha=[0.4], activation_beta=[0.2]
    )
    inputs = feed(3, [3])
    outputs, _ = tg.interpret(tg.from_onnx(model), **inputs)
    np.testing.assert_allclose(outputs, run_onnx_runtime(model, inputs)[0], atol=1e-5)


@pytest.mark.parametrize("length", [-1, 4])
def test_a_length_outside_the_sequence_is_an_error(length):
    model, feed = layer("RNN", True)
    with pytest.raises(tg.Error, match="out of range"):
        tg.interpret(tg.from_onnx(model), **feed(3, [length]))


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"direction": "sideways"}, "direction='sideways'"),
        ({"activations": ["Tanh"]}, "needs 2 activations"),
        ({"activations": ["Tanh", "Swish"]}, "activations='swish'"),
    ],
)
def test_bad_attributes_are_refused(attributes, message):
    with pytest.raises(tg.DiagnosticError, match=message):
        tg.from_onnx(layer("GRU", False, **attributes)[0])
