"""Tiny models with random weights, as both of PyTorch's exporters write them."""

import os

import numpy as np
import pytest
import torch
import transformers
from support.onnx_models import assert_agrees
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")

TINY = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}


class FirstOutput(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x, mask=None):
        return (self.model(x) if mask is None else self.model(x, attention_mask=mask))[0]


def from_config(kind, **options):
    config = transformers.AutoConfig.for_model(kind, **options)
    return FirstOutput(transformers.AutoModel.from_config(config))


def plain_cnn():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding="same"),
        nn.GroupNorm(2, 8),
        nn.SiLU(),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        nn.BatchNorm2d(8),
        nn.ZeroPad2d(1),
        nn.Conv2d(8, 8, 3, groups=8),
        nn.ReLU6(),
        nn.AvgPool2d(3, 2, 1),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Dropout(),
        nn.Linear(8, 4),
        nn.LogSoftmax(1),
    )


def text(batch, length):
    ids = np.random.default_rng(0).integers(2, 50, (batch, length))
    return {"ids": ids, "mask": np.int64(np.arange(length) <= np.arange(batch)[:, None] + 2)}


def images(batch, _):
    return {"pixels": np.random.default_rng(0).standard_normal((batch, 3, 16, 16), np.float32)}


MODELS = {
    "bert": (lambda: from_config("bert", vocab_size=50, **TINY), text),
    "roberta": (lambda: from_config("roberta", vocab_size=50, **TINY), text),
    "mpnet": (lambda: from_config("mpnet", vocab_size=50, **TINY), text),
    "vit": (lambda: from_config("vit", image_size=16, patch_size=8, **TINY), images),
    "cnn": (plain_cnn, images),
}
EXPORTERS = {
    "dynamo": {"dynamo": True},
    "dynamo-unfolded": {"dynamo": True, "optimize": False},
    "legacy": {"dynamo": False},
    "legacy-unfolded": {"dynamo": False, "do_constant_folding": False, "opset_version": 14},
}
PAIRS = [("bert", "dynamo"), ("roberta", "legacy"), ("vit", "legacy-unfolded"), ("cnn", "legacy")]
if os.environ.get("TENSORGLASS_TEST_FULL") == "1":
    PAIRS = [(model, exporter) for model in MODELS for exporter in EXPORTERS]


@pytest.mark.parametrize(("name", "exporter"), PAIRS)
def test_exported_model_agrees_at_several_sizes(tmp_path, name, exporter):
    torch.manual_seed(0)
    build, make_feed = MODELS[name]
    example, options = make_feed(2, 7), dict(EXPORTERS[exporter])
    axes = {0: "batch", 1: "length"} if make_feed is text else {0: "batch"}
    if options["dynamo"]:
        options["dynamic_shapes"] = tuple(axes for _ in example)
    else:
        options["dynamic_axes"] = dict.fromkeys(example, axes)
    path, tensors = tmp_path / "model.onnx", tuple(map(torch.from_numpy, example.values()))
    torch.onnx.export(build().eval(), tensors, path, input_names=list(example), **options)

    assert_agrees(path, make_feed(3, 9), make_feed(1, 1))
    assert_agrees(path, example, shapes={name: array.shape for name, array in example.items()})
