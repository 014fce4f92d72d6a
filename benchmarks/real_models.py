"""The published models that the benchmark and the tests compile, fetched on first use."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from platformdirs import user_cache_path

Inputs = dict[str, np.ndarray]


@dataclass(frozen=True)
class Model:
    title: str
    fetch: Callable[[], Path]
    make_inputs: Callable[[], Inputs]


def fetch_minilm() -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def minilm_inputs(batch: int = 1, tokens: int = 128) -> Inputs:
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, tokens))
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }


def fetch_resnet() -> Path:
    """microsoft/resnet-50 as `torch.onnx.export` writes it, with its weights in a second file."""
    folder = user_cache_path("tensorglass-benchmarks", ensure_exists=True) / "resnet-50"
    if not folder.exists():
        import torch
        from transformers import ResNetForImageClassification

        model = ResNetForImageClassification.from_pretrained("microsoft/resnet-50").eval()
        with TemporaryDirectory(dir=folder.parent) as scratch:
            unfinished = Path(scratch, "export")
            unfinished.mkdir()
            example = (torch.zeros(1, 3, 224, 224),)
            torch.onnx.export(model, example, unfinished / "model.onnx", verbose=False)
            unfinished.rename(folder)
    return folder / "model.onnx"


def resnet_inputs() -> Inputs:
    return {"pixel_values": np.random.default_rng(0).standard_normal((1, 3, 224, 224), "f")}


MODELS = {
    "minilm": Model("MiniLM, 128 tokens", fetch_minilm, minilm_inputs),
    "resnet": Model("ResNet-50, 224x224", fetch_resnet, resnet_inputs),
}
