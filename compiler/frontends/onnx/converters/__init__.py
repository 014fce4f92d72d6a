"""A converter for each supported ONNX operator. Importing a module registers its converters."""

from tensorglass.compiler.frontends.onnx.converters import (
    einsum,
    elementwise,
    indexing,
    layers,
    quantization,
    reductions,
    resizing,
    shapes,
    transposed_conv,
    windows,
)

__all__ = [
    "einsum",
    "elementwise",
    "indexing",
    "layers",
    "quantization",
    "reductions",
    "resizing",
    "shapes",
    "transposed_conv",
    "windows",
]
