"""Models whose lengths change from call to call, or are decided by the data: one build for all."""

import numpy as np
import pytest
import torch
import transformers
from cached_gpt2 import (
    Decoder,
    distilgpt2,
    export_settings,
    first_inputs,
    generate,
    generate_by_pytorch,
)
from huggingface_hub import hf_hub_download
from support.native import IS_FULL_RUN
from support.onnx_models import run_onnx_runtime

import tensorglass as tg

pytestmark = pytest.mark.filterwarnings("ignore")
full_run_only = pytest.mark.skipif(not IS_FULL_RUN, reason="compiles a large model")


def assert_generates_as_pytorch(model, path, prompts, count):
    run = tg.VirtualMachine(tg.compile(tg.from_onnx(path)), tg.cpu())["main"]
    for prompt in prompts:
        tokens = generate(lambda inputs: run(**inputs), first_inputs(model.config, prompt), count)
        assert tokens == generate_by_pytorch(model, prompt, count)
        assert len(set(tokens)) > 3, "A model that repeats itself hardly needs its cache."


def test_a_tiny_gpt2_generates_the_tokens_of_pytorch(tmp_path):
    torch.manual_seed(0)
    sizes = {"n_embd": 32, "n_head": 2, "n_layer": 1, "vocab_size": 101}
    config = transformers.GPT2Config(**sizes, initializer_range=0.5, tie_word_embeddings=False)
    model = transformers.GPT2LMHeadModel(config).eval()
    example, options = export_settings(config)
    tensors = tuple(map(torch.from_numpy, example.values()))
    torch.onnx.export(Decoder(model).eval(), tensors, tmp_path / "model.onnx", **options)
    assert_generates_as_pytorch(model, tmp_path / "model.onnx", [[7], list(range(13))], 20)


@full_run_only
def test_distilgpt2_generates_the_tokens_of_pytorch():
    history_of_the_compiler = [464, 2106, 286, 262, 17050, 6140, 351, 257]
    assert_generates_as_pytorch(*distilgpt2(), [history_of_the_compiler, [464]], 24)


@full_run_only
def test_piper_speaks_as_in_onnx_runtime():
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    path = hf_hub_download("rhasspy/piper-voices", voice)
    speak = tg.VirtualMachine(tg.compile(tg.from_onnx(path)), tg.cpu())["main"]
    for lengths in ([1], [4], [60], [15, 11], [23]):
        phonemes = np.random.default_rng(0).integers(1, 130, (len(lengths), max(lengths)))
        inputs = {"input": phonemes, "input_lengths": np.array(lengths)}
        inputs["scales"] = np.float32([0, 1, 0])  # no noise in the sound, or in the durations
        [expected] = run_onnx_runtime(path, inputs)
        np.testing.assert_allclose(speak(**inputs), expected, atol=5e-4, strict=True)
    noisy = inputs | {"scales": np.float32([0.667, 1, 0])}
    first, second = speak(**noisy), speak(**noisy)
    assert np.isfinite(first).all() and np.abs(first - second).max() > 0.01
