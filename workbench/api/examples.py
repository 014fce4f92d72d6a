"""A small model that needs no download."""

from tensorglass.workbench.examples import *
from tensorglass.workbench.examples import __all__ as __all__
