"""Exercises that are judged by what an answer does."""

from tensorglass.workbench.course import *
from tensorglass.workbench.course import __all__ as __all__
