"""Scalar expressions and their algebra."""

from tensorglass.compiler.arith import *
from tensorglass.compiler.arith import __all__ as __all__
