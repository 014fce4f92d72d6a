"""A converter for each supported ONNX operator. Importing a module registers its converters."""

from tensorglass.compiler.frontends.onnx.converters import (
    control,
    einsum,
    elementwise,
    indexing,
    layers,
    quantization,
    randomness,
    recurrent,
    reductions,
    resizing,
    searching,
    shapes,
    transposed_conv,
    windows,
)

__all__ = [
    "control",
    "einsum",
    "elementwise",
    "indexing",
    "layers",
    "quantization",
    "randomness",
    "recurrent",
    "reductions",
    "resizing",
    "searching",
    "shapes",
    "transposed_conv",
    "windows",
]
