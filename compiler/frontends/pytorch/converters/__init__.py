"""A converter for each ATen operator that is left after decomposition.

Where ONNX has the same mathematics, these call the formulas of its converters.
"""

from tensorglass.compiler.frontends.pytorch.converters import (
    activations,
    arithmetic,
    complex_numbers,
    creation,
    indexing,
    layers,
    recurrent,
    reductions,
    resizing,
    scattering,
    shapes,
    windows,
)

__all__ = [
    "activations",
    "arithmetic",
    "complex_numbers",
    "creation",
    "indexing",
    "layers",
    "recurrent",
    "reductions",
    "resizing",
    "scattering",
    "shapes",
    "windows",
]
