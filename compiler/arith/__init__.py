"""Scalar expressions and their algebra. This is `tg.arith`."""

from tensorglass.compiler.arith.bounds import Bounds
from tensorglass.compiler.arith.expr import Expr, Var, apply, const
from tensorglass.compiler.arith.simplifier import can_prove, simplify
from tensorglass.compiler.arith.walk import substitute

__all__ = ["Bounds", "Expr", "Var", "apply", "can_prove", "const", "simplify", "substitute"]
