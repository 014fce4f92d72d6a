"""PyTorch in both directions. This is `tg.pytorch`; importing it registers our operator."""

from tensorglass.compiler.frontends.pytorch.importer import from_torch
from tensorglass.compiler.pytorch.compiling import compile_torch
from tensorglass.compiler.pytorch.module import CompiledModule, load_torch

__all__ = ["CompiledModule", "compile_torch", "from_torch", "load_torch"]
