"""Whole architectures agree with eager execution. The full suite has dozens, and trained ones."""

import os

import pytest
import torch
from real_models import MODELS
from support.torch_models import assert_close
from support.torch_zoo import FAMILIES, build
from torch.export import Dim

import tensorglass as tg

IS_FULL = os.environ.get("TENSORGLASS_TEST_FULL") == "1"


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("family", FAMILIES if IS_FULL else ["resnet"])
def test_a_family(family):
    model, inputs = build(family)
    assert_close(tg.compile_torch(model, inputs)(**inputs), model(**inputs))


def test_a_speech_model_imports():
    model, inputs = build("wav2vec2")
    result = tg.interpret(tg.from_torch(model, inputs), inputs["input_values"].numpy())
    assert_close(result, model(**inputs).logits)


@pytest.mark.parametrize("family", ["llama", "bert", "gpt2"] if IS_FULL else ["llama"])
def test_one_build_serves_every_length(family):
    model, inputs = build(family)
    shapes = {name: {0: Dim.AUTO, 1: Dim.AUTO} for name in inputs}
    fast = tg.compile_torch(model, inputs, dynamic_shapes=shapes)
    for rows, length in [(2, 8), (2, 7), (1, 3)]:
        cut = {name: tensor[:rows, :length] for name, tensor in inputs.items()}
        assert_close(fast(*cut.values()), model(**cut))


@pytest.mark.parametrize("family", ["bert", "resnet", "gpt2", "vit", "t5"] if IS_FULL else ["vit"])
def test_the_backend(family):
    torch.compiler.reset()
    model, inputs = build(family)
    assert_close(torch.compile(model, backend="tensorglass")(**inputs), model(**inputs))


@pytest.mark.skipif(not IS_FULL, reason="downloads and compiles full-size models")
@pytest.mark.parametrize("name", MODELS)
def test_a_trained_model(name):
    model = MODELS[name].build().eval()
    inputs = {key: torch.from_numpy(array) for key, array in MODELS[name].make_inputs().items()}
    assert_close(tg.compile_torch(model, inputs)(**inputs), model(**inputs))
