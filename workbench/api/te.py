"""Tensor expressions: define a tensor by the formula for one element."""

from tensorglass.compiler.te import *
from tensorglass.compiler.te import __all__ as __all__
