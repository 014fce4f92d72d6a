"""The built-in passes, and the means to write more. This is `tg.passes`.

Importing anything from this package runs this file first. So by the time that a `PassContext`
checks its lists, it knows every pass and every config key that is imported here.
"""

from tensorglass.compiler.diagnostics.report import emit, remark
from tensorglass.compiler.passes.fusion.fuse_ops import FuseOps
from tensorglass.compiler.passes.fusion.pack_weights import PackWeights
from tensorglass.compiler.passes.fusion.widen_once import WidenOnce
from tensorglass.compiler.passes.graph.convert_layout import ConvertLayout
from tensorglass.compiler.passes.graph.dead_code_elimination import DeadCodeElimination
from tensorglass.compiler.passes.graph.decompose import Decompose
from tensorglass.compiler.passes.graph.eliminate_common_subexpr import EliminateCommonSubexpr
from tensorglass.compiler.passes.graph.fold_batch_norm import FoldBatchNorm
from tensorglass.compiler.passes.graph.fold_constant import FoldConstant
from tensorglass.compiler.passes.graph.fold_shapes import FoldShapes
from tensorglass.compiler.passes.graph.infer_type import InferType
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
from tensorglass.compiler.passes.infrastructure import extensions as extensions
from tensorglass.compiler.passes.infrastructure.base import Pass
from tensorglass.compiler.passes.infrastructure.config import register_config
from tensorglass.compiler.passes.infrastructure.decorators import (
    graph_pass,
    kernel_pass,
    module_pass,
)
from tensorglass.compiler.passes.infrastructure.records import record_passes
from tensorglass.compiler.passes.infrastructure.registry import PassInfo, register_pass
from tensorglass.compiler.passes.infrastructure.sequential import Sequential
from tensorglass.compiler.passes.loops.flatten_buffers import FlattenBuffers
from tensorglass.compiler.passes.loops.insert_checks import InsertChecks
from tensorglass.compiler.passes.loops.lower_operators import LowerOperators
from tensorglass.compiler.passes.loops.rewrite_storage import RewriteStorage
from tensorglass.compiler.passes.loops.schedule_kernels import ScheduleKernels
from tensorglass.compiler.passes.loops.simplify_indices import SimplifyIndices
from tensorglass.compiler.passes.loops.specialize_tails import SpecializeTails
from tensorglass.compiler.passes.loops.unroll_loops import UnrollLoops
from tensorglass.compiler.passes.loops.vectorize_loops import VectorizeLoops
from tensorglass.compiler.passes.loops.verify_gpu_limits import VerifyGpuLimits
from tensorglass.compiler.passes.memory.allow_in_place import AllowInPlace
from tensorglass.compiler.passes.memory.hoist_scratch import HoistScratch
from tensorglass.compiler.passes.memory.order_bindings import OrderBindings
from tensorglass.compiler.passes.memory.plan_memory import PlanMemory
from tensorglass.compiler.passes.placement.place_operators import PlaceOperators
from tensorglass.compiler.passes.placement.plan_devices import PlanDevices
from tensorglass.compiler.passes.rewriting.patterns import (
    Match,
    any_attributes,
    any_constant,
    wildcard,
    wildcards,
)
from tensorglass.compiler.passes.rewriting.rewriter import rewrite_bindings
from tensorglass.compiler.passes.rewriting.rules import Rule, rewrite

# The last step belongs to a higher layer. Its name is reserved until that layer is imported.
register_pass("GenerateCode", PassInfo("GenerateCode"), is_builtin=True)

__all__ = [
    "AllowInPlace",
    "ConvertLayout",
    "DeadCodeElimination",
    "Decompose",
    "EliminateCommonSubexpr",
    "FlattenBuffers",
    "FoldBatchNorm",
    "FoldConstant",
    "FoldShapes",
    "FuseOps",
    "HoistScratch",
    "InferType",
    "InlineFunctions",
    "InsertChecks",
    "InterleaveIntegers",
    "LowerOperators",
    "Match",
    "MixedPrecision",
    "OrderBindings",
    "PackWeights",
    "Pass",
    "PassInfo",
    "PlaceOperators",
    "PlanDevices",
    "PlanMemory",
    "PostponeScales",
    "RecognizePatterns",
    "RewriteStorage",
    "Rule",
    "ScheduleKernels",
    "SeparatePadding",
    "SeparatePools",
    "Sequential",
    "SimplifyAlgebra",
    "SimplifyIndices",
    "SpecializeTails",
    "UnrollLoops",
    "UseWinograd",
    "VectorizeLoops",
    "VerifyGpuLimits",
    "WidenHalves",
    "WidenOnce",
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
