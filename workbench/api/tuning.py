"""Templates, tuners, records, and the processes that build and measure candidates."""

from tensorglass.compiler.tuning import *
from tensorglass.compiler.tuning import __all__ as __all__
