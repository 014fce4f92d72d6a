"""Compiled PyTorch modules. Importing this registers the operator that they call."""

from tensorglass.compiler.pytorch import *
from tensorglass.compiler.pytorch import __all__ as __all__
