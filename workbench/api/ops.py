"""The built-in operators."""

from tensorglass.compiler.ops import *
from tensorglass.compiler.ops import __all__ as __all__
