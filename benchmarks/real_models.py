"""The published models that the benchmark and the tests compile, fetched on first use."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from platformdirs import user_cache_path

Inputs = dict[str, np.ndarray]


@dataclass(frozen=True)
class Model:
    title: str
    fetch: Callable[[], Path]
    make_inputs: Callable[[], Inputs]
    build: Callable[[], Any] | None = None  # the same model in PyTorch


def fetch_minilm(variant: str = "model") -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{variant}.onnx"))


def build_minilm() -> Any:
    """Without the pooler, which the ONNX file lacks too."""
    from transformers import BertModel

    repository = "sentence-transformers/all-MiniLM-L6-v2"
    return BertModel.from_pretrained(repository, add_pooling_layer=False, use_cache=False)


def minilm_inputs(batch: int = 1, tokens: int = 128) -> Inputs:
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, tokens))
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }


def exported(name: str, build: Callable[[], Any], inputs: Inputs, **options: Any) -> Path:
    """A PyTorch model as `torch.onnx.export` writes it: its weights in a second file."""
    cache = user_cache_path("tensorglass-benchmarks", ensure_exists=True)
    folder = cache / name
    if not folder.exists():
        import torch

        example = tuple(map(torch.from_numpy, inputs.values()))
        with TemporaryDirectory(dir=cache) as scratch:
            unfinished = Path(scratch, "export")
            unfinished.mkdir()
            path = unfinished / "model.onnx"
            torch.onnx.export(build().eval(), example, path, verbose=False, **options)
            unfinished.rename(folder)
    return folder / "model.onnx"


def published(
    title: str,
    repository: str,
    architecture: str,
    make_inputs: Callable[[], Inputs],
    part: str = "",
    **settings: object,
) -> Model:
    def build() -> Any:
        import transformers

        model = getattr(transformers, architecture).from_pretrained(repository, **settings)
        return model.get_submodule(part)

    name = repository.split("/")[1]
    return Model(title, lambda: exported(name, build, make_inputs()), make_inputs, build)


def image_inputs() -> Inputs:
    return {"pixel_values": np.random.default_rng(0).standard_normal((1, 3, 224, 224), "f")}


def prompt_inputs() -> Inputs:
    return {"input_ids": minilm_inputs(tokens=64)["input_ids"]}


MODELS = {
    "minilm": Model("MiniLM, 128 tokens", fetch_minilm, minilm_inputs, build_minilm),
    "resnet": published(
        "ResNet-50, 224x224", "microsoft/resnet-50", "ResNetForImageClassification", image_inputs
    ),
    "gpt2": published(
        "DistilGPT2, 64 tokens",
        "distilbert/distilgpt2",
        "GPT2LMHeadModel",
        prompt_inputs,
        use_cache=False,
    ),
    "vit": published(
        "ViT-B/16, 224x224",
        "google/vit-base-patch16-224",
        "ViTForImageClassification",
        image_inputs,
    ),
}
