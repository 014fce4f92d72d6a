"""One call of an operator for each behaviour that matters, with its result by PyTorch or NumPy.

for case in CASES:
    assert_same(run(case.module(), *case.arrays()), case.expected())
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.values import TensorType, Value
from tensorglass.runtime.core.dtypes import NUMPY_DTYPES, dtype_name

n, m = Var("n"), Var("m")
SIZES = {n: 5, m: 7}
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -2.5, 30.0], np.float32)

# These have their tests with control flow and with placement.
RUN_BY_THE_VM = {
    *("call_external", "make_tuple", "tuple_item", "split", "on_device", "device_copy"),
    *("reshape_by", "alloc_storage", "alloc_tensor", "read_sizes", "hide_shape", "reveal_shape"),
    "tick",
}


def tensor(dtype, *shape):
    return TensorType(shape, dtype)


def f32(*shape):
    return TensorType(shape, "f32")


def random_array(type_, generator, sizes=SIZES):
    shape = [evaluate_dim(dim, sizes) for dim in type_.shape]
    dtype = NUMPY_DTYPES[type_.dtype]
    if dtype.kind == "f":
        return np.asarray(generator.standard_normal(shape), dtype)
    low, high = {"b": (0, 2), "u": (0, 100), "i": (-100, 100)}[dtype.kind]
    return np.asarray(generator.integers(low, high, shape)).astype(dtype)


def module_of(op, types, attrs):
    """A module whose "main" makes one call."""
    params = tuple(Value(f"x{position}", type_) for position, type_ in enumerate(types))
    builder = GraphBuilder(param.name for param in params)
    result = builder.emit(op(*params, **attrs), name="y")
    return IRModule([GraphFunction("main", params, tuple(builder.bindings), (result,))])


def assert_same(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind == "f":
        tolerance = 2e-5 if expected.dtype == np.float32 else 1e-11
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(actual, expected)


@dataclass(frozen=True)
class Case:
    op: Operator
    inputs: list  # each a TensorType, to be filled at random, or an array
    oracle: Callable
    attrs: dict = field(default_factory=dict)

    @property
    def types(self):
        return [
            x if isinstance(x, TensorType) else TensorType(x.shape, dtype_name(x.dtype))
            for x in self.inputs
        ]

    def __str__(self):
        words = [self.op.name, *map(str, self.types), *(f"{k}={v}" for k, v in self.attrs.items())]
        return "-".join(words).replace(" ", "")

    def arrays(self):
        generator = np.random.default_rng(0)
        return [random_array(x, generator) if isinstance(x, TensorType) else x for x in self.inputs]

    def module(self):
        return module_of(self.op, self.types, self.attrs)

    def expected(self):
        with np.errstate(all="ignore"):
            return np.asarray(self.oracle(*self.arrays()))


def case(op, inputs, oracle, **attrs):
    return Case(op, inputs, oracle, attrs)


def by_torch(name, *args, **options):
    """An oracle that calls `torch.nn.functional.NAME`, or else `torch.NAME`."""

    def oracle(*arrays):
        import torch

        function = getattr(torch.nn.functional, name, None) or getattr(torch, name)
        return function(*map(torch.tensor, arrays), *args, **options).numpy()

    return oracle


def channels_last(oracle):
    def moved(x, *weights):
        weights = [np.moveaxis(w, (-1, -2), (0, 1)) for w in weights]
        return np.moveaxis(oracle(np.moveaxis(x, -1, 1), *weights), 1, -1)

    return moved


def elementwise_cases():
    pairs = {
        ops.add: np.add,
        ops.subtract: np.subtract,
        ops.multiply: np.multiply,
        ops.maximum: np.maximum,
        ops.minimum: np.minimum,
        ops.equal: np.equal,
        ops.less: np.less,
        ops.less_equal: np.less_equal,
    }
    for op, oracle in pairs.items():
        yield case(op, [SPECIAL[:, None], SPECIAL], oracle)
        yield case(op, [tensor("i8", n, 1, 3), tensor("i8", m, 1)], oracle)
    for dtype in NUMPY_DTYPES:
        yield case(ops.maximum, [tensor(dtype, 19), tensor(dtype)], np.maximum)
        yield case(ops.less, [tensor(dtype, 19), tensor(dtype, 19)], np.less)
        yield case(ops.cast, [tensor(dtype, 19)], np.float32, dtype="f32")
        yield case(ops.cast, [tensor("i32", 19)], NUMPY_DTYPES[dtype].type, dtype=dtype)
    yield case(ops.add, [f32(0, 3), f32(3)], np.add)
    yield case(ops.add, [f32(), f32()], np.add)
    yield case(ops.divide, [SPECIAL[:, None], SPECIAL], np.divide)
    truncating = by_torch("div", rounding_mode="trunc")
    yield case(ops.divide, [tensor("i32", 9, 1), np.int32([3, -3, 1, -1, 200])], truncating)
    yield case(ops.divide, [tensor("u8", 9), np.array(7, np.uint8)], truncating)
    yield case(ops.divide, [np.int8([-128]), np.int8([-1])], lambda *_: np.int8([-128]))
    yield case(ops.power, [SPECIAL[:, None], np.float32([0, 1, 2, -1, 0.5])], by_torch("pow"))
    yield case(ops.fmod, [SPECIAL[:, None], SPECIAL], np.fmod)
    yield case(ops.bitwise_and, [tensor("i8", n, 1), tensor("i8", 19)], np.bitwise_and)
    yield case(ops.atan, [SPECIAL], by_torch("atan"))
    yield case(ops.log1p, [SPECIAL], by_torch("log1p"))
    for name in ("exp", "log", "sqrt", "tanh", "erf", "sin", "cos", "floor", "ceil", "sigmoid"):
        yield case(getattr(ops, name), [SPECIAL], by_torch(name))
        yield case(getattr(ops, name), [tensor("f64", n, 3)], by_torch(name))
    for name in ("negative", "abs", "relu"):
        yield case(getattr(ops, name), [SPECIAL], by_torch(name))
        yield case(getattr(ops, name), [tensor("i16", 9)], by_torch(name))
    yield case(ops.gelu, [f32(n, 9)], by_torch("gelu"))
    yield case(ops.gelu, [f32()], by_torch("gelu"))
    yield case(ops.gelu, [f32(n, 9)], by_torch("gelu", approximate="tanh"), approximate=True)
    flags = [tensor("bool", 6, 1), tensor("bool", 9)]
    yield case(ops.logical_and, flags, np.logical_and)
    yield case(ops.logical_or, flags, np.logical_or)
    yield case(ops.logical_not, flags[1:], np.logical_not)
    yield case(ops.where, [tensor("bool", n, 1), SPECIAL, f32()], np.where)
    yield case(ops.cast, [SPECIAL], np.bool_, dtype="bool")
    far = np.float32([np.nan, 1e30, -1e30, -2.9, 2.9])
    for dtype in ("i8", "u8", "i64", "u64"):
        limits = np.iinfo(NUMPY_DTYPES[dtype])
        saturated = np.array([0, limits.max, limits.min, max(-2, limits.min), 2], limits.dtype)
        yield case(ops.cast, [far], lambda _, result=saturated: result, dtype=dtype)


def movement_cases():
    for source, shape, sizes in [
        (f32(4, 6), (3, -1, 2), (3, 4, 2)),
        (f32(n, 12), (n, -1, 4), (5, 3, 4)),
        (f32(n, m, 2), (-1, m), (10, 7)),
        (f32(1, 1), (), ()),
        (f32(), (1, 1), (1, 1)),
        (f32(2, 0, 3), (0, 5), (0, 5)),
    ]:
        yield case(ops.reshape, [source], lambda x, sizes=sizes: x.reshape(sizes), shape=shape)
    yield case(ops.transpose, [f32(n, 3)], np.transpose)
    yield case(ops.transpose, [f32(2, n, 4)], lambda x: x.transpose(2, 0, 1), axes=(-1, 0, 1))
    yield case(ops.broadcast_to, [f32(n, 1)], lambda x: np.tile(x, (2, 1, 5)), shape=(2, n, n))
    for size in (5, n):
        for start, stop, step in [
            (1, -1, 1),
            (-3, 99, 2),
            (4, 2, 1),
            (None, None, -1),
            (3, -(2**63), -2),
            (2**63 - 1, 0, -1),
        ]:
            bounds = {"starts": (start, 0), "stops": (stop, 2), "steps": (step, 1)}
            cut = slice(start, stop, step)
            yield case(ops.slice, [f32(size, 3)], lambda x, cut=cut: x[cut, :2], **bounds)
    yield case(ops.slice, [f32(n)], lambda x: x[-2:], starts=n - 7, stops=n)
    yield case(ops.pad, [f32(n, 3)], lambda x: np.pad(x, ((1, 0), (0, 5))), widths=((1, 0), (0, n)))
    ring = {"widths": ((2, 1),), "value": 7}
    yield case(ops.pad, [tensor("u8", 3)], lambda x: np.pad(x, (2, 1), constant_values=7), **ring)
    yield case(ops.pad, [f32(0)], lambda _: np.full(3, 7, np.float32), **ring)
    yield case(ops.concat, [f32(n, 2), f32(0, 2), f32(m, 2), f32(1, 2)], lambda *xs: np.vstack(xs))
    yield case(ops.concat, [tensor("bool", 2, 3)] * 2, lambda *xs: np.hstack(xs), axis=-1)
    yield case(ops.gather, [f32(n, 3), np.int64([[0, -1], [4, -5]])], lambda x, i: x[i])
    yield case(ops.gather, [f32(2, 4, 3), np.uint8([3, 0])], lambda x, i: x[:, i], axis=1)
    yield case(ops.gather, [f32(4), np.array(-2, np.int32)], lambda x, i: x[i])
    yield case(ops.gather, [f32(4, 3), tensor("i64", 0)], lambda x, i: x[i])
    panels = [f32(2, n, 4)]
    yield case(ops.unpack_panels, panels, lambda x: np.hstack(list(x))[:, :7], columns=7)
    batched = [f32(3, 2, n, 4)]
    yield case(
        ops.unpack_panels, batched, lambda x: np.dstack([x[:, 0], x[:, 1]]), columns=8, axis=1
    )

    def two_panels(x):
        return np.stack(np.split(np.pad(x, ((0, 0), (0, 0), (0, 1))), 2, axis=2), axis=1)

    yield case(ops.pack_panels, [f32(3, n, m)], two_panels, width=4, axis=1)

    def bundled_product(a, w):
        bundles = np.int32(a).reshape(*a.shape[:-1], 3, -1)
        return np.einsum("...kp,kjp->...j", bundles, w.reshape(3, -1, bundles.shape[-1]))

    def two_taps(x, w):
        return bundled_product(x[:, :-2], w[0]) + bundled_product(x[:, 2:], w[1])

    for dtype, bundle in (("i16", 2), ("u8", 4)):
        rows, weights = tensor(dtype, n, 3 * bundle), tensor("i8", 3, 19 * bundle)
        yield case(ops.matmul_interleaved, [rows, weights], bundled_product)
        image, filters = tensor(dtype, n, 6, 3 * bundle), tensor("i8", 2, 3, 5 * bundle)
        yield case(ops.conv_interleaved, [image, filters], two_taps, dilations=2)

    def by_halves(name):
        return lambda x, w: by_torch(name)(x, np.float32(w))

    halves = np.linspace(-2, 2, 3 * 19 * 2, dtype=np.float16).reshape(19, 3, 2)
    yield case(ops.matmul_by_halves, [f32(n, 3), halves], by_halves("matmul"))
    yield case(ops.conv_by_halves, [f32(n, 3, 6), halves], by_halves("conv1d"))
    yield case(ops.round, [np.float32([0.5, 1.5, -2.5, 2.6, np.inf])], by_torch("round"))
    yield case(ops.shape_of, [f32(n, 3, m)], lambda _: np.int64([5, 3, 7]))
    yield case(ops.sizes, [], lambda: np.int64([[3], [-1], [0]]), values=(3, -1, 0), shape=(3, 1))
    yield case(ops.arange, [], lambda: np.int64([0, 1, 2]), size=3)
    yield case(ops.match_shape, [f32(n, 2)], lambda x: x, shape=(5, 2))


def reduction_cases():
    for name in ("sum", "prod", "max", "min", "mean"):
        op, oracle = getattr(ops, name), getattr(np, name)
        yield case(op, [f32(3, n)], oracle)
        yield case(op, [SPECIAL.reshape(4, 2)], lambda x, f=oracle: f(x, axis=1), axes=-1)
        kept = {"axes": (2, 0), "keepdims": True}
        yield case(op, [f32(2, n, 3)], lambda x, f=oracle: f(x, (0, 2), keepdims=True), **kept)
    yield case(ops.sum, [f32(3)], lambda x: x, axes=())
    yield case(ops.sum, [f32(0, 3)], lambda x: x.sum(0), axes=0)
    yield case(ops.sum, [tensor("i8", 40)], lambda x: x.sum(dtype=np.int8))
    yield case(ops.max, [f32(0, 2)], lambda _: np.float32([-np.inf] * 2), axes=0)
    yield case(ops.max, [tensor("bool", 9, 2)], lambda x: x.any(1), axes=1)
    yield case(ops.min, [tensor("u16", 9, 2)], lambda x: x.min(0), axes=0)
    for name in ("softmax", "log_softmax"):
        op = getattr(ops, name)
        yield case(op, [f32(n, 37)], by_torch(name, -1))
        yield case(op, [f32(3, m, 2)], by_torch(name, 1), axis=1)
        yield case(op, [f32(2, 0)], by_torch(name, 1))
        extreme = np.float32([[1000, 999], [-np.inf, 0], [np.nan, 0], [-np.inf, -np.inf]])
        yield case(op, [extreme], by_torch(name, 1))
    yield case(ops.normalize, [f32(n, 37)], by_torch("layer_norm", (37,)))
    wide = by_torch("layer_norm", (5, 4), eps=0.5)
    yield case(ops.normalize, [f32(2, n, 4)], wide, axes=(1, 2), epsilon=0.5)

    def layer_norm(x, scale, bias):
        return by_torch("layer_norm", (3, 4))(x) * scale + bias

    def batch_norm(x, scale, bias, mean, variance):
        return by_torch("batch_norm", eps=0.1)(x, mean, variance, scale, bias)

    yield case(ops.layer_norm, [f32(n, 3, 4), f32(3, 4), f32(4)], layer_norm, axis=1)
    statistics = [f32(3), f32(3), f32(3), np.float32([0.5, 1, 2])]
    yield case(ops.batch_norm, [f32(n, 3, 2, 4), *statistics], batch_norm, epsilon=0.1)
    yield case(ops.batch_norm, [f32(n, 3), *statistics], batch_norm, epsilon=0.1)


def contraction_cases():
    for left, right in [
        ((n, 19), (19, 33)),
        ((2, 1, 3, n), (4, n, m)),
        ((4,), (2, 4, 3)),
        ((2, 3, 4), (4,)),
        ((n,), (n,)),
        ((3, 0), (0, 2)),
        ((0, 3), (3, 2)),
    ]:
        yield case(ops.matmul, [f32(*left), f32(*right)], np.matmul)
    for dtype in ("f64", "i8", "i32"):
        yield case(ops.matmul, [tensor(dtype, 3, 5), tensor(dtype, 5, 2)], np.matmul)
    yield case(ops.conv, [f32(2, 3, n, m), f32(4, 3, 3, 2)], by_torch("conv2d"))
    yield case(ops.conv, [f32(0, 3, 4), f32(4, 3, 2)], by_torch("conv1d"))
    yield case(ops.conv, [f32(1, 2, 3, 4, 3), f32(3, 2, 2, 1, 3)], by_torch("conv3d"))
    options = {"strides": (2, 1), "dilations": (1, 2), "padding": (1, 2), "groups": 2}
    oracle = by_torch("conv2d", stride=(2, 1), dilation=(1, 2), padding=(1, 2), groups=2)
    yield case(ops.conv, [f32(2, 4, 6, m), f32(6, 2, 3, 3)], oracle, **options)
    last = {"layout": "channels_last"}
    yield case(
        ops.conv, [f32(2, 6, m, 4), f32(3, 3, 2, 6)], channels_last(oracle), **options, **last
    )
    depthwise = by_torch("conv2d", padding=1, groups=3)
    yield case(ops.conv, [f32(1, 3, 4, 4), f32(3, 1, 3, 3)], depthwise, padding=1, groups=3)

    def lopsided(x, w):
        return by_torch("conv1d")(np.pad(x, ((0, 0), (0, 0), (0, 3))), w)

    yield case(ops.conv, [f32(1, 2, n), f32(3, 2, 3)], lopsided, padding=((0, 3),))


def winograd_cases():
    # The textbook matrices for tiles of 2, but for the signs that the weights' matrix makes up for.
    into = np.float32([[-1, 0, 1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, -1, 0, 1]])
    back = np.float32([[1, 1, 1, 0], [0, 1, -1, 1]])

    def spectra(x):
        patches = np.stack([x[:, :, :4], x[:, :, 2:]], axis=1).reshape(-1, 4, 4, 3)
        return np.einsum("ai,bj,pijc->abpc", into, into, patches)

    def repaired(estimate, x, w):
        direct = channels_last(by_torch("conv2d"))(x, w)[:, :2, :2]
        return np.where(np.isfinite(estimate), estimate, direct)

    yield case(ops.winograd_input, [f32(n, 4, 6, 3)], spectra, tile=2)
    yield case(
        ops.winograd_output,
        [f32(4, 4, n, 3)],
        lambda x: np.einsum("ai,bj,ijpc->pabc", back, back, x),
    )
    estimate = SPECIAL.reshape(1, 2, 2, 2)
    yield case(ops.repair_conv, [estimate, f32(1, 4, 6, 3), f32(3, 3, 3, 2)], repaired)


def pooling_cases():
    image, sliding = [f32(2, 3, n, 8)], {"window": 3, "strides": 2, "padding": 1}
    yield case(ops.max_pool, image, by_torch("max_pool2d", 2), window=2)
    yield case(ops.max_pool, image, by_torch("max_pool2d", 3, 2, 1), **sliding)
    last = channels_last(by_torch("max_pool2d", 3, 2, 1))
    yield case(ops.max_pool, image, last, **sliding, layout="channels_last")
    dilated = by_torch("max_pool1d", 2, 1, dilation=3)
    yield case(ops.max_pool, [f32(1, 2, m)], dilated, window=2, strides=1, dilations=3)
    yield case(
        ops.max_pool, [SPECIAL.reshape(1, 1, 8)], lambda x: x.reshape(1, 1, 4, 2).max(3), window=2
    )
    yield case(ops.max_pool, [tensor("i8", 1, 2, 4, 4)], by_torch("max_pool2d", 3, 2, 1), **sliding)
    yield case(ops.sum_pool, image, by_torch("avg_pool2d", 3, 2, 1, divisor_override=1), **sliding)
    yield case(ops.average_pool, image, by_torch("avg_pool2d", 2), window=2)
    for counted in (False, True):
        oracle = by_torch("avg_pool2d", 3, 2, 1, count_include_pad=counted)
        yield case(ops.average_pool, image, oracle, **sliding, count_padding=counted)


def written_kernel_cases():
    yield case(ops.cumsum, [f32(2, n, 3)], lambda x: x.cumsum(1), axis=1)
    yield case(ops.cumprod, [tensor("i8", m)], lambda x: x.cumprod(dtype="i1"))
    ties = np.random.default_rng(0).choice(SPECIAL, (2, 37, 2))
    for descending in (False, True):
        oracle = by_torch("argsort", dim=1, descending=descending, stable=True)
        yield case(ops.argsort, [ties], oracle, axis=1, descending=descending)
    yield case(ops.argsort, [tensor("bool", n)], lambda x: x.argsort(kind="stable"))
    mask = np.array([[0, 1, 1], [0, 0, 1]], bool)
    yield case(ops.nonzero, [mask], lambda x: np.int64([1, 2]), size=2)
    yield case(ops.nonzero, [mask], lambda x: np.int64([1, 2, 5, -1]), size=4)
    inputs = [f32(n, 2), np.int32([[0, -1], [3, 0]]), f32(2, 2, 2)]

    def scattered(combine):
        def oracle(x, indices, updates):
            for at in np.ndindex(indices.shape):
                x[indices[at]] = combine(x[indices[at]], updates[at])
            return x

        return oracle

    yield case(ops.scatter, inputs, scattered(lambda old, new: new))
    for reduction in ("add", "multiply", "maximum", "minimum"):
        yield case(ops.scatter, inputs, scattered(getattr(np, reduction)), reduction=reduction)
    boxes = np.float32([[0, left, 1, left + 1] for left in (0, 0.1, 5, 0.9, 9)])
    inputs = [boxes, np.array([1, 1, 0, 1, 1], bool), np.array(0.5, "f"), np.array(2)]
    yield case(ops.suppress_overlaps, inputs, lambda *_: np.array([1, 0, 0, 1, 0], bool))


def default_cases(written):
    """An operator with no case of its own gets floats, and must agree with its reference."""
    tested = {each.op.name for each in written} | RUN_BY_THE_VM
    for op in (getattr(ops, name) for name in ops.__all__ if name not in tested):
        inputs = [f32(n, 19)] * (len(op.signature.parameters) - len(op.defaults))
        _, attrs = op.infer(inputs, {})
        yield case(op, inputs, partial(op.reference, **attrs.substitute(SIZES)))


CASES = [
    *written_kernel_cases(),
    *elementwise_cases(),
    *movement_cases(),
    *reduction_cases(),
    *contraction_cases(),
    *winograd_cases(),
    *pooling_cases(),
]
CASES += default_cases(CASES)
