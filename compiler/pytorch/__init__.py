"""PyTorch in both directions. This is `tg.pytorch`; importing it registers our operator."""

# This comes first, to explain a PyTorch that is missing or too old.
import tensorglass.compiler.frontends.pytorch  # noqa: F401
from tensorglass.compiler.pytorch.module import CompiledModule

__all__ = ["CompiledModule"]
