"""A converter for each supported ONNX operator. Importing a module registers its converters."""

from tensorglass.compiler.frontends.onnx.converters import (
    elementwise,
    indexing,
    layers,
    reductions,
    shapes,
    windows,
)

__all__ = ["elementwise", "indexing", "layers", "reductions", "shapes", "windows"]
