"""GPT-2 with a key-value cache: its export to ONNX, and greedy generation with it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from real_models import Inputs, exported

REPOSITORY = "distilbert/distilgpt2"

# Takes the inputs by name, and returns the last token's logits and then the longer cache.
Step = Callable[[Inputs], Sequence[np.ndarray]]


class Decoder(torch.nn.Module):
    """ONNX has no cache objects, so the keys and values go in and out as plain tensors."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(input_ids, past_key_values=cache, logits_to_keep=1).logits
        return logits, *(part for each in cache.layers for part in (each.keys, each.values))


def first_inputs(config: Any, prompt: Sequence[int], past: int = 0) -> Inputs:
    shape = (1, config.n_head, past, config.n_embd // config.n_head)
    names = [f"past_{part}_{n}" for n in range(config.n_layer) for part in ("keys", "values")]
    return {"input_ids": np.array([prompt]), **{name: np.zeros(shape, "f") for name in names}}


def export_settings(config: Any) -> tuple[Inputs, dict[str, Any]]:
    """Example inputs, and the options of `torch.onnx.export` that leave both lengths open."""
    example = first_inputs(config, [1, 2, 3], past=5)
    open_axes = ({1: "tokens"}, ({2: "past"},) * (len(example) - 1))
    return example, {"input_names": list(example), "dynamic_shapes": open_axes}


def distilgpt2() -> tuple[Any, Path]:
    """The model in PyTorch, and as a file."""
    model = transformers.GPT2LMHeadModel.from_pretrained(REPOSITORY).eval()
    example, options = export_settings(model.config)
    return model, exported("distilgpt2-cached", lambda: Decoder(model), example, **options)


def generate(step: Step, inputs: Inputs, count: int) -> list[int]:
    tokens: list[int] = []
    for _ in range(count):
        logits, *cache = step(inputs)
        tokens.append(int(logits.argmax()))
        inputs = dict(zip(inputs, [np.array([tokens[-1:]]), *cache], strict=True))
    return tokens


def generate_by_pytorch(model: Any, prompt: Sequence[int], count: int) -> list[int]:
    tokens, cache = list(prompt), None
    with torch.no_grad():
        for _ in range(count):
            new = tokens if cache is None else tokens[-1:]
            output = model(torch.tensor([new]), past_key_values=cache)
            tokens.append(int(output.logits[0, -1].argmax()))
            cache = output.past_key_values
    return tokens[len(prompt) :]
