"""Instruments that watch passes, for `PassContext(instruments=...)`."""

from tensorglass.compiler.passes.instruments import *
from tensorglass.compiler.passes.instruments import __all__ as __all__
