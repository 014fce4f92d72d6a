"""The built-in operators. This is `tg.ops`; importing it registers them all."""

from tensorglass.compiler.ops.composites import (
    average_pool,
    gelu,
    log1p,
    log_softmax,
    mean,
    sigmoid,
)
from tensorglass.compiler.ops.contractions import conv, matmul
from tensorglass.compiler.ops.copying import close_built_ins
from tensorglass.compiler.ops.devices import device_copy, on_device
from tensorglass.compiler.ops.elementwise import abs_ as abs
from tensorglass.compiler.ops.elementwise import (
    add,
    atan,
    bitwise_and,
    cast,
    ceil,
    cos,
    divide,
    equal,
    erf,
    exp,
    floor,
    fmod,
    less,
    less_equal,
    log,
    logical_and,
    logical_not,
    logical_or,
    maximum,
    minimum,
    multiply,
    negative,
    power,
    relu,
    sin,
    sqrt,
    subtract,
    tanh,
    where,
)
from tensorglass.compiler.ops.elementwise import round_ as round
from tensorglass.compiler.ops.external import call_external
from tensorglass.compiler.ops.half_weights import conv_by_halves, matmul_by_halves
from tensorglass.compiler.ops.hiding import hide_shape, reveal_shape
from tensorglass.compiler.ops.index_maps import broadcast_to, reshape, transpose
from tensorglass.compiler.ops.interleaved import conv_interleaved, matmul_interleaved
from tensorglass.compiler.ops.norms import batch_norm, layer_norm
from tensorglass.compiler.ops.packing import pack_panels, unpack_panels
from tensorglass.compiler.ops.pooling import max_pool, sum_pool
from tensorglass.compiler.ops.reductions import max_ as max
from tensorglass.compiler.ops.reductions import min_ as min
from tensorglass.compiler.ops.reductions import prod
from tensorglass.compiler.ops.reductions import sum_ as sum
from tensorglass.compiler.ops.rows import normalize, softmax
from tensorglass.compiler.ops.scans import cumprod, cumsum, nonzero
from tensorglass.compiler.ops.scattering import scatter
from tensorglass.compiler.ops.selection import concat, gather, pad
from tensorglass.compiler.ops.shapes import arange, match_shape, shape_of, sizes
from tensorglass.compiler.ops.slicing import slice_ as slice
from tensorglass.compiler.ops.sorting import argsort
from tensorglass.compiler.ops.storage import (
    alloc_storage,
    alloc_tensor,
    read_sizes,
    reshape_by,
    tick,
)
from tensorglass.compiler.ops.suppression import suppress_overlaps
from tensorglass.compiler.ops.tuples import make_tuple, split, tuple_item
from tensorglass.compiler.ops.winograd import repair_conv, winograd_input, winograd_output

close_built_ins()

__all__ = [
    "abs",
    "add",
    "alloc_storage",
    "alloc_tensor",
    "arange",
    "argsort",
    "atan",
    "average_pool",
    "batch_norm",
    "bitwise_and",
    "broadcast_to",
    "call_external",
    "cast",
    "ceil",
    "concat",
    "conv",
    "conv_by_halves",
    "conv_interleaved",
    "cos",
    "cumprod",
    "cumsum",
    "device_copy",
    "divide",
    "equal",
    "erf",
    "exp",
    "floor",
    "fmod",
    "gather",
    "gelu",
    "hide_shape",
    "layer_norm",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log_softmax",
    "logical_and",
    "logical_not",
    "logical_or",
    "make_tuple",
    "match_shape",
    "matmul",
    "matmul_by_halves",
    "matmul_interleaved",
    "max",
    "max_pool",
    "maximum",
    "mean",
    "min",
    "minimum",
    "multiply",
    "negative",
    "nonzero",
    "normalize",
    "on_device",
    "pack_panels",
    "pad",
    "power",
    "prod",
    "read_sizes",
    "relu",
    "repair_conv",
    "reshape",
    "reshape_by",
    "reveal_shape",
    "round",
    "scatter",
    "shape_of",
    "sigmoid",
    "sin",
    "sizes",
    "slice",
    "softmax",
    "split",
    "sqrt",
    "subtract",
    "sum",
    "sum_pool",
    "suppress_overlaps",
    "tanh",
    "tick",
    "transpose",
    "tuple_item",
    "unpack_panels",
    "where",
    "winograd_input",
    "winograd_output",
]
