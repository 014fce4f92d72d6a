"""The built-in passes, and the means to write more."""

from tensorglass.compiler.passes import *
from tensorglass.compiler.passes import __all__ as __all__
