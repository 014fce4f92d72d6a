"""The built-in passes, and the means to write more. This is `tg.passes`.

Importing anything from this package runs this file first. So by the time that a `PassContext`
checks its lists, it knows every pass and every config key that is imported here.
"""

from tensorglass.compiler.diagnostics.report import emit, remark
from tensorglass.compiler.passes.graph.convert_layout import ConvertLayout
from tensorglass.compiler.passes.graph.dead_code_elimination import DeadCodeElimination
from tensorglass.compiler.passes.graph.decompose import Decompose
from tensorglass.compiler.passes.graph.eliminate_common_subexpr import EliminateCommonSubexpr
from tensorglass.compiler.passes.graph.fold_batch_norm import FoldBatchNorm
from tensorglass.compiler.passes.graph.fold_constant import FoldConstant
from tensorglass.compiler.passes.graph.fold_shapes import FoldShapes
from tensorglass.compiler.passes.graph.infer_type import InferType
from tensorglass.compiler.passes.graph.inline_functions import InlineFunctions
from tensorglass.compiler.passes.graph.recognize_patterns import RecognizePatterns
from tensorglass.compiler.passes.graph.separate_padding import SeparatePadding
from tensorglass.compiler.passes.graph.simplify_algebra import SimplifyAlgebra
from tensorglass.compiler.passes.infrastructure import extensions as extensions
from tensorglass.compiler.passes.infrastructure.base import Pass
from tensorglass.compiler.passes.infrastructure.config import register_config
from tensorglass.compiler.passes.infrastructure.decorators import (
    graph_pass,
    kernel_pass,
    module_pass,
)
from tensorglass.compiler.passes.infrastructure.records import record_passes
from tensorglass.compiler.passes.infrastructure.registry import PassInfo
from tensorglass.compiler.passes.infrastructure.sequential import Sequential
from tensorglass.compiler.passes.rewriting.patterns import (
    Match,
    any_attributes,
    any_constant,
    wildcard,
    wildcards,
)
from tensorglass.compiler.passes.rewriting.rewriter import rewrite_bindings
from tensorglass.compiler.passes.rewriting.rules import Rule, rewrite

__all__ = [
    "ConvertLayout",
    "DeadCodeElimination",
    "Decompose",
    "EliminateCommonSubexpr",
    "FoldBatchNorm",
    "FoldConstant",
    "FoldShapes",
    "InferType",
    "InlineFunctions",
    "Match",
    "Pass",
    "PassInfo",
    "RecognizePatterns",
    "Rule",
    "SeparatePadding",
    "Sequential",
    "SimplifyAlgebra",
    "any_attributes",
    "any_constant",
    "emit",
    "graph_pass",
    "kernel_pass",
    "module_pass",
    "record_passes",
    "register_config",
    "remark",
    "rewrite",
    "rewrite_bindings",
    "wildcard",
    "wildcards",
]
