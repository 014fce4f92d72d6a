"""Nodes that are defined by other nodes: local functions, and the bodies in the standard."""

import numpy as np
import pytest
from onnx import AttributeProto, helper
from onnx.helper import make_node
from support.onnx_models import assert_agrees, make_model, value_info

import tensorglass as tg

DOMAIN = "org.example"
FEED = {"x": np.float32([[-2, -0.25, 0.5, 3]])}


def function(name, inputs, nodes, opset=18, **defaults):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(DOMAIN, 1)]
    required = [key for key, value in defaults.items() if value is None]
    optional = [helper.make_attribute(*pair) for pair in defaults.items() if pair[1] is not None]
    return helper.make_function(DOMAIN, name, inputs, ["y"], nodes, opsets, required, optional)


def call(op_type, inputs, result, **attributes):
    return make_node(op_type, inputs, [result], domain=DOMAIN, **attributes)


def referring(node, name, to):
    node.attribute.append(helper.make_attribute_ref(name, AttributeProto.FLOAT))
    node.attribute[-1].ref_attr_name = to
    return node


def model_with(functions, nodes, constants=None):
    model = make_model(nodes, [value_info("x", ("n", 4))], constants=constants)
    model.functions.extend(functions)
    model.opset_import.append(helper.make_opsetid(DOMAIN, 1))
    return model


def leaky(**defaults):
    node = referring(make_node("LeakyRelu", ["x"], ["y"], name="act"), "alpha", "slope")
    return function("Leaky", ["x"], [node], **defaults)


@pytest.mark.parametrize("default", [None, 0.5])
def test_attributes_reach_nested_calls(default):
    inner = referring(call("Leaky", ["x"], "a", name="inner"), "slope", "gain")
    twice = function("Twice", ["x"], [inner, call("Leaky", ["a"], "y")], gain=None)
    nodes = [call("Twice", ["x"], "a", name="block", gain=0.25), call("Leaky", ["a"], "y")]
    module = assert_agrees(model_with([twice, leaky(slope=default)], nodes), FEED)
    first = module["main"].bindings[0].origins[0]
    assert (first.node, first.scope) == ("block/inner/act", ("block", "inner"))


def test_optional_input_may_be_left_out():
    clip = function("Limit", ["x", "low", "high"], [make_node("Clip", ["x", "low", "high"], ["y"])])
    nodes = [call("Limit", ["x", "", "one"], "a"), call("Limit", ["a"], "y")]
    assert_agrees(model_with([clip], nodes, {"one": np.array(1, np.float32)}), FEED)


@pytest.mark.parametrize(
    ("nodes", "inputs", "words"),
    [
        ([call("F", ["x"], "y")], ["x"], "calls itself"),
        ([make_node("Relu", ["x"], ["z"])], ["x"], 'does not define its output "y"'),
        ([make_node("Relu", ["x"], ["y"])], ["x", "x"], "more inputs"),
        ([call("Unknown", ["x"], "y", name="odd")], ["x"], 'org.example.Unknown: "outer/odd"'),
    ],
)
def test_bad_function_is_refused(nodes, inputs, words):
    model = model_with([function("F", ["x"], nodes)], [call("F", inputs, "y", name="outer")])
    with pytest.raises(tg.DiagnosticError, match=words):
        tg.from_onnx(model)


def test_standard_body_has_its_node_as_origin():
    node = make_node("Shrink", ["x"], ["y"], name="shrink", bias=0.5)
    module = assert_agrees(make_model([node], [value_info("x", ("n", 4))], opset=9), FEED)
    assert {span.node for each in module["main"].bindings for span in each.origins} == {"shrink"}
