"""Comparisons, sweeps, live profiles, and instruments for the virtual machine."""

from tensorglass.workbench.profiling import *
from tensorglass.workbench.profiling import __all__ as __all__
