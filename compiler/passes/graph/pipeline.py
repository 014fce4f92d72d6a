"""The graph passes in the order in which the compiler runs them, and why.

Level 0 is what code generation needs, level 1 adds the clean-ups, and level 2 the rest.
"""

from tensorglass.compiler.passes.graph.convert_layout import ConvertLayout
from tensorglass.compiler.passes.graph.dead_code_elimination import DeadCodeElimination
from tensorglass.compiler.passes.graph.decompose import Decompose
from tensorglass.compiler.passes.graph.eliminate_common_subexpr import EliminateCommonSubexpr
from tensorglass.compiler.passes.graph.fold_batch_norm import FoldBatchNorm
from tensorglass.compiler.passes.graph.fold_constant import FoldConstant
from tensorglass.compiler.passes.graph.fold_shapes import FoldShapes
from tensorglass.compiler.passes.graph.inline_functions import InlineFunctions
from tensorglass.compiler.passes.graph.interleave_integers import InterleaveIntegers
from tensorglass.compiler.passes.graph.mixed_precision import MixedPrecision
from tensorglass.compiler.passes.graph.postpone_scales import PostponeScales
from tensorglass.compiler.passes.graph.recognize_patterns import RecognizePatterns
from tensorglass.compiler.passes.graph.separate_padding import SeparatePadding
from tensorglass.compiler.passes.graph.separate_pools import SeparatePools
from tensorglass.compiler.passes.graph.simplify_algebra import SimplifyAlgebra
from tensorglass.compiler.passes.graph.use_winograd import UseWinograd
from tensorglass.compiler.passes.graph.widen_halves import WidenHalves

GRAPH_PASSES = (
    InlineFunctions,
    # Clear away what exporters leave behind. Until then, values seem to have users that are not
    # real, and weights are not yet plain constants.
    DeadCodeElimination,
    FoldShapes,
    PostponeScales,  # while quantised weights are still integers
    FoldConstant,
    EliminateCommonSubexpr,
    SimplifyAlgebra,
    # These look for whole layers, so they come before anything is taken apart.
    RecognizePatterns,
    FoldBatchNorm,
    ConvertLayout,
    SeparatePadding,
    WidenHalves,
    Decompose,
    SeparatePools,
    # The last six passes leave new work of the first kind.
    FoldConstant,
    MixedPrecision,
    InterleaveIntegers(),
    UseWinograd,  # only now are the weights constants with their channels last
    SimplifyAlgebra,
    EliminateCommonSubexpr,
)
