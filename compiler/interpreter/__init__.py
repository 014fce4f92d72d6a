"""The reference meaning of both IRs, computed with NumPy. It is an oracle, never a fall-back."""

from tensorglass.compiler.interpreter.graphs import interpret

__all__ = ["interpret"]
