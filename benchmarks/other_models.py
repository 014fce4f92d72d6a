"""Models of other families, which show whether the speed of the first four is general."""

from collections.abc import Callable
from typing import Any

import numpy as np
from real_models import Inputs, Model, exported, image_inputs, prompt_inputs, published


def noise(name: str, *shape: int) -> Callable[[], Inputs]:
    return lambda: {name: np.random.default_rng(0).standard_normal(shape, "f")}


def untrained(title: str, family: str, task: str = "ImageClassification", **sizes: Any) -> Model:
    """A vision model with random weights, scaled so that no activation fades into the denormals."""

    def build() -> Any:
        import torch
        import transformers

        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(family, num_labels=150, **sizes)
        model = getattr(transformers, f"AutoModelFor{task}").from_config(config)
        for weights in model.parameters():
            if weights.ndim > 1:
                torch.nn.init.normal_(weights, std=weights[0].numel() ** -0.5)
            else:
                torch.nn.init.uniform_(weights, 0.5, 1)
        if family == "efficientnet":  # OpenVINO refuses its pool, which is larger than the image
            model.efficientnet.pooler = torch.nn.AdaptiveAvgPool2d(1)
        return model

    return Model(title, lambda: exported(family, build, image_inputs()), image_inputs)


EFFICIENTNET_B0 = {"width_coefficient": 1.0, "depth_coefficient": 1.0, "hidden_dim": 1280}

OTHER_MODELS = {
    "mobilenet": untrained("MobileNetV2", "mobilenet_v2"),
    "efficientnet": untrained("EfficientNet-B0", "efficientnet", **EFFICIENTNET_B0),
    "convnext": untrained("ConvNeXt-T", "convnext"),
    "segformer": untrained("SegFormer-B0", "segformer", "SemanticSegmentation"),
    "swin": untrained("Swin-T", "swin", attn_implementation="eager"),
    "t5": published(
        "T5-small encoder, 64 tokens",
        "google-t5/t5-small",
        "T5EncoderModel",
        prompt_inputs,
        attn_implementation="eager",
    ),
    "whisper": published(
        "Whisper-tiny encoder, 30 s",
        "openai/whisper-tiny",
        "WhisperModel",
        noise("input_features", 1, 80, 3000),
        part="encoder",
    ),
    "wav2vec2": published(
        "wav2vec 2.0 base, 2 s",
        "facebook/wav2vec2-base-960h",
        "Wav2Vec2ForCTC",
        noise("input_values", 1, 32000),
    ),
}
