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


def exported(repository: str, architecture: str, inputs: Inputs, **settings: object) -> Path:
    """A `transformers` model as `torch.onnx.export` writes it: its weights in a second file."""
    cache = user_cache_path("tensorglass-benchmarks", ensure_exists=True)
    folder = cache / repository.split("/")[1]
    if not folder.exists():
        import torch
        import transformers

        model = getattr(transformers, architecture).from_pretrained(repository, **settings).eval()
        example = tuple(map(torch.from_numpy, inputs.values()))
        with TemporaryDirectory(dir=cache) as scratch:
            unfinished = Path(scratch, "export")
            unfinished.mkdir()
            torch.onnx.export(model, example, unfinished / "model.onnx", verbose=False)
            unfinished.rename(folder)
    return folder / "model.onnx"


def image_inputs() -> Inputs:
    return {"pixel_values": np.random.default_rng(0).standard_normal((1, 3, 224, 224), "f")}


def prompt_inputs() -> Inputs:
    return {"input_ids": minilm_inputs(tokens=64)["input_ids"]}


def fetch_resnet() -> Path:
    return exported("microsoft/resnet-50", "ResNetForImageClassification", image_inputs())


def fetch_gpt2() -> Path:
    return exported("distilbert/distilgpt2", "GPT2LMHeadModel", prompt_inputs(), use_cache=False)


def fetch_vit() -> Path:
    return exported("google/vit-base-patch16-224", "ViTForImageClassification", image_inputs())


MODELS = {
    "minilm": Model("MiniLM, 128 tokens", fetch_minilm, minilm_inputs),
    "resnet": Model("ResNet-50, 224x224", fetch_resnet, image_inputs),
    "gpt2": Model("DistilGPT2, 64 tokens", fetch_gpt2, prompt_inputs),
    "vit": Model("ViT-B/16, 224x224", fetch_vit, image_inputs),
}
