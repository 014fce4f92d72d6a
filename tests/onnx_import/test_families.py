"""Tiny vision, text and speech models with random weights, exported at fixed sizes."""

import os

import pytest
import torch
import transformers
from support.onnx_models import assert_agrees
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")

ENCODER = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}
TWO_STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
CONFIGS = {
    "whisper": {
        "d_model": 16,
        "num_mel_bins": 8,
        "max_source_positions": 10,
        "encoder_layers": 1,
        "decoder_layers": 1,
        "encoder_attention_heads": 2,
        "decoder_attention_heads": 2,
        "encoder_ffn_dim": 32,
    },
    "wav2vec2": {
        **ENCODER,
        "conv_dim": (8, 8),
        "conv_stride": (5, 2),
        "conv_kernel": (10, 3),
        "num_conv_pos_embeddings": 8,
        "num_conv_pos_embedding_groups": 2,
    },
    "convnext": {**TWO_STAGES, "num_stages": 2, "layer_scale_init_value": 0.5},
    "convnextv2": {**TWO_STAGES, "num_stages": 2},
    "efficientnet": {
        "width_coefficient": 1.0,
        "depth_coefficient": 1.0,
        "kernel_sizes": [3, 5],
        "in_channels": [32, 8],
        "out_channels": [8, 16],
        "strides": [1, 2],
        "num_block_repeats": [1, 1],
        "expand_ratios": [1, 2],
        "hidden_dim": 1280,
    },
    "swin": {"image_size": 32, "embed_dim": 8, "depths": [2, 1], "num_heads": [2, 2]}
    | {"window_size": 4},
    "dinov2": {**ENCODER, "image_size": 48, "patch_size": 8},  # resizes its position table
    "segformer": {
        **TWO_STAGES,
        "num_encoder_blocks": 2,
        "sr_ratios": [2, 1],
        "patch_sizes": [7, 3],
        "strides": [4, 2],
        "num_attention_heads": [1, 2],
        "mlp_ratios": [2, 2],
        "decoder_hidden_size": 16,
    },
    "distilbert": {"vocab_size": 50, "dim": 16, "n_layers": 1, "n_heads": 2, "hidden_dim": 32},
    "t5": {"vocab_size": 50, "d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2},
    "llama": {**ENCODER, "vocab_size": 50, "num_key_value_heads": 1, "use_cache": False},
}
TEXT = ("distilbert", "t5", "llama")
SHAPES = {"whisper": (1, 8, 20), "wav2vec2": (1, 120)}


class Transformer(nn.Module):
    def __init__(self, name):
        super().__init__()
        config = transformers.AutoConfig.for_model(name, **CONFIGS[name])
        kind = "AutoModelForSemanticSegmentation" if name == "segformer" else "AutoModel"
        # The newer exporter fails on the fused attention of these two.
        attention = "eager" if name in ("swin", "t5") else None
        model = getattr(transformers, kind).from_config(config, attn_implementation=attention)
        self.model = model.encoder if name in ("whisper", "t5") else model

    def forward(self, x, mask=None):
        return (self.model(x) if mask is None else self.model(x, attention_mask=mask))[0]


class MobileBlock(nn.Module):
    """MobileNetV3's inverted residual, with squeeze and excitation."""

    def __init__(self):
        super().__init__()
        depthwise = nn.Conv2d(8, 8, 5, padding=2, groups=8)
        self.expand = nn.Sequential(
            nn.Conv2d(3, 8, 1), nn.Hardswish(), depthwise, nn.BatchNorm2d(8), nn.Hardswish()
        )
        self.excite = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Hardsigmoid())
        self.project = nn.Conv2d(8, 3, 1)

    def forward(self, x):
        wide = self.expand(x)
        return x + self.project(wide * self.excite(wide))


class UNet(nn.Module):
    """Goes up in each of the usual ways."""

    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"), nn.GroupNorm(2, 8), nn.Mish()
        )
        self.down = nn.Sequential(nn.MaxPool2d(2), nn.InstanceNorm2d(8, affine=True), nn.PReLU(8))
        self.ups = nn.ModuleList(
            [
                nn.ConvTranspose2d(8, 4, 2, 2),
                nn.ConvTranspose2d(8, 4, 3, 2, padding=1, output_padding=1),
                nn.Upsample(scale_factor=2),
                nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True),
                nn.PixelShuffle(2),
            ]
        )
        self.last = nn.Conv2d(34, 2, 1)

    def forward(self, x):
        skip = self.first(x)
        small = self.down(skip)
        return self.last(torch.cat([skip, *(up(small) for up in self.ups)], 1))


BY_HAND = {"mobilenetv3": MobileBlock, "unet": UNet}


def export(name, dynamo, path):
    """Write a model, and return inputs for it."""
    torch.manual_seed(0)
    model = BY_HAND[name]() if name in BY_HAND else Transformer(name)
    # Some models start with weights so small that any result would be within the tolerance.
    for weights in model.parameters():
        if weights.ndim > 1:
            nn.init.normal_(weights, std=weights[0].numel() ** -0.5)
        else:
            nn.init.uniform_(weights, 0.5, 1)
    if name in TEXT:
        mask = (torch.arange(9) < torch.tensor([[9], [6]])).long()
        feed = {"ids": torch.randint(2, 50, (2, 9)), "mask": mask}
    else:
        feed = {"x": torch.randn(SHAPES.get(name, (1, 3, 32, 32)))}
    inputs = tuple(feed.values())
    torch.onnx.export(model.eval(), inputs, path, input_names=list(feed), dynamo=dynamo)
    return {input_name: tensor.numpy() for input_name, tensor in feed.items()}


PAIRS = [("unet", False), ("dinov2", False), ("llama", True)]
if os.environ.get("TENSORGLASS_TEST_FULL") == "1":
    PAIRS = [(name, dynamo) for name in (*CONFIGS, *BY_HAND) for dynamo in (False, True)]


@pytest.mark.parametrize(("name", "dynamo"), PAIRS)
def test_family_agrees_with_onnx_runtime(tmp_path, name, dynamo):
    path = tmp_path / "model.onnx"
    assert_agrees(path, export(name, dynamo, path))
