"""A worked example of a device of your own: a matrix unit with a scratchpad."""

from tensorglass.workbench.accelerator import *
from tensorglass.workbench.accelerator import __all__ as __all__
