"""A small model that needs no download. This is `tg.examples`.

It is a convolutional network that tells six pen strokes apart. Its weights are designed, not
trained: four filters each respond to a line in one direction, and the last layer picks the
stroke that is made of the directions that were seen.
"""

import numpy as np

from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.text.parser import parse
from tensorglass.runtime.core.dtypes import Array

__all__ = ["STROKES", "stroke_classifier", "stroke_images"]

STROKES = ("horizontal", "vertical", "rising", "falling", "plus", "cross")

# Which of the four directions each stroke is made of.
_RECIPES = np.array([*np.eye(4), [1, 1, 0, 0], [0, 0, 1, 1]])

_PROGRAM = """
@graph
def main(images: f32[n, 1, 16, 16]) -> f32[n, 6]:
    lines = conv(images, const("filters"), padding=2)
    scaled = batch_norm(lines, const("scale"), const("shift"), const("mean"), const("variance"))
    strong = relu(scaled)
    pooled = max_pool(strong, window=(4, 4))
    seen = max(pooled, axes=(2, 3))
    votes = matmul(seen, const("weights"))
    scores = add(votes, const("bias"))
    probabilities = softmax(scores)
    return probabilities
"""


def stroke_classifier() -> IRModule:
    """A module from images, f32[n, 1, 16, 16], to the probabilities of the `STROKES`, f32[n, 6]."""
    lines = _lines(5)
    sharpness = 6
    weights = {
        # A filter adds up to zero, so an even background leaves it silent.
        "filters": (lines - lines.mean())[:, np.newaxis],
        # A full line gives 4, which this turns into 1. Anything under 1.5 is cut off by the relu.
        "mean": np.full(4, 1.5),
        "variance": np.full(4, 2.5**2),
        "scale": np.ones(4),
        "shift": np.zeros(4),
        # The nearest recipe r to the directions d has the largest 2 r.d - r.r.
        "weights": sharpness * 2 * _RECIPES.T,
        "bias": -sharpness * _RECIPES.sum(axis=1),
    }
    constants = {name: array.astype(np.float32) for name, array in weights.items()}
    module = parse(_PROGRAM, constants, source_name="stroke_classifier")
    module.recipe = ("examples.stroke_classifier", ())
    return module


def stroke_images(seed: int = 0) -> Array:
    """A noisy picture of each of the `STROKES` in turn, at a random place: f32[6, 1, 16, 16]."""
    random = np.random.default_rng(seed)
    images = random.normal(0, 0.08, (len(STROKES), 1, 16, 16))
    strokes = np.tensordot(_RECIPES, _lines(11), axes=1).clip(max=1)
    for image, stroke in zip(images, strokes, strict=True):
        top, left = random.integers(0, 6, size=2)
        image[0, top : top + 11, left : left + 11] += stroke
    return images.astype(np.float32)


def _lines(size: int) -> Array:
    """Four squares with a line through the middle: horizontal, vertical, rising and falling."""
    horizontal = np.zeros((size, size))
    horizontal[size // 2] = 1
    falling = np.eye(size)
    return np.array([horizontal, horizontal.T, falling[::-1], falling])
