"""Steps that compute. Each takes the builder and a value, and returns a new value."""

import numpy as np
from onnx import TensorProto, helper
from support.random_graphs.builder import FLOATS, INTEGERS, is_fixed, require


def partner(b, x, exact=False):
    """Something of the same dtype that broadcasts with x."""
    alike = [each for each in b.values if each.dtype == x.dtype and _broadcasts(each, x)]
    if (alike := [each for each in alike if not (exact and each.error)]) and b.chance(0.45):
        return b.pick(alike)
    if b.chance(0.25):  # the numbers that algebraic rules look for
        number = b.pick([0, 1, 1, 2, 0.5, -1] if x.dtype.kind in "fi" else [0, 1, 2])
        return b.constant(np.full([1] * b.pick([0, 0, 1, x.rank]), number), x.dtype)
    shape = [
        b.pick([1, 1, 3]) if size == 1 else b.pick([1, size, size]) if _nameable(b, size) else 1
        for size in x.shape
    ]
    return b.operand(shape[b.pick([0, *range(x.rank + 1)]) :], x.dtype)


def _nameable(b, size):
    return is_fixed(size) or size in b.symbols


def _broadcasts(x, y):
    return all(p == q or 1 in (p, q) for p, q in zip(x.shape[::-1], y.shape[::-1], strict=False))


def at_least_one(b, x):
    return b.node("Add", b.node("Abs", x, kind="moves"), b.constant(1, x.dtype))


def axis_of(b, x):
    require(x.rank)
    return b.random.randrange(-x.rank, x.rank)


def unary(b, x):
    if x.dtype.kind != "f":
        return b.node(b.pick(["Neg", "Abs", "Relu", "Not", "BitwiseNot", "Sign"]), x, kind="moves")
    if b.chance(0.35):
        return b.node(b.pick(["Relu", "Relu", "Neg", "Abs"]), x, kind="moves")
    if b.chance(0.2):
        return b.node(b.pick(["Log", "Sqrt", "Reciprocal"]), at_least_one(b, x))
    ops = "Tanh Sigmoid Exp Erf Gelu Sin Cos Atan LeakyRelu Elu HardSigmoid HardSwish Softplus"
    return b.node(b.pick(ops.split()), x)


def binary(b, x):
    ops = {"b": "And Or Xor", "f": "Add Add Add Sub Mul Mul Max Min"}
    op = b.pick(
        ops.get(x.dtype.kind, "Add Sub Mul Max Min BitwiseAnd BitwiseOr BitwiseXor").split()
    )
    operands = b.random.sample([x, partner(b, x)], 2)
    return b.node(op, *operands, kind="moves" if op in ("Max", "Min") else "rounds")


def divide(b, x):
    if x.dtype.kind == "f":
        if b.chance(0.3):
            return b.node("Pow", x, b.constant(b.pick([0, 1, 2, 3]), x.dtype))
        fixed = b.constant(b.pick([1, 2, 3, 8, -0.7]), x.dtype)
        return b.node("Div", x, fixed if b.chance(0.6) else at_least_one(b, partner(b, x)))
    require(x.dtype.kind != "b")
    divisors = [1, 2, 3, 7, 8, *([-2, -3] if x.dtype.kind == "i" else [])]
    shape = [size if _nameable(b, size) else 1 for size in x.shape[-1:]]
    divisor = b.constant(b.pick(divisors), x.dtype)
    if b.chance(0.4):
        divisor = b.input(
            shape, lambda sizes: np.asarray(b.numbers.choice(divisors, sizes), x.dtype)
        )
    if b.chance(0.5):
        return b.node("Mod", x, divisor, fmod=b.pick([0, 1]))
    return b.node("Div", x, divisor)


def clip(b, x):
    require(x.dtype.kind != "b")
    low, high = (b.pick([None, b.constant(bound, x.dtype)]) for bound in (0, b.pick([1, 6])))
    return b.node("Clip", x, low, high, kind="moves")


def condition(b, x):
    if x.dtype.kind == "b":
        return x
    op = b.pick(["Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Equal"])
    require(op != "Equal" or not x.error)
    return b.node(op, x, partner(b, x, exact=True), kind="decides")


def select(b, x):
    operands = b.random.sample([x, partner(b, x)], 2)
    return b.node("Where", condition(b, x), *operands, kind="moves")


def rounding(b, x):
    return b.node(b.pick(["Floor", "Ceil", "Round", "Sign"]), x, kind="decides")


def cast(b, x):
    dtype = np.dtype(b.pick([*FLOATS, *FLOATS, *INTEGERS, "bool"]))
    to = helper.np_dtype_to_tensor_dtype(dtype)
    if dtype.kind == "f":
        is_widened = dtype.itemsize > x.dtype.itemsize
        return b.node("Cast", x, to=to, kind="moves" if is_widened else "rounds")
    if x.dtype.kind == "f":  # out of range, the standard leaves the result open
        require(x.largest < 127 and (dtype.kind != "b" or not x.error))
        x = b.node("Abs", x, kind="moves") if dtype.kind == "u" else x
    return b.node("Cast", x, to=to, kind="decides")


def through_bfloat16(b, x):
    """ONNX Runtime's Python interface takes no bfloat16, so it exists only between two casts."""
    require(x.dtype == np.float32 and not x.error and not b.is_in_loop)
    narrow, wide = (f"v{next(b.counter)}" for _ in range(2))
    nodes = [
        helper.make_node("Cast", [x.name], [narrow], to=TensorProto.BFLOAT16),
        helper.make_node("Cast", [narrow], [wide], to=TensorProto.FLOAT),
    ]
    return b.run(nodes, "moves")[0]


def quantize(b, x):
    require(x.dtype == np.float32)
    scale = b.constant(b.pick([0.125, 0.03125]), x.dtype)
    zero = b.constant(b.pick([0, 3, 120]), b.pick([np.uint8, np.int8]))
    narrow = b.node("QuantizeLinear", x, scale, zero, kind="decides")
    return narrow if b.chance(0.3) else b.node("DequantizeLinear", narrow, scale, zero)


def reduce(b, x):
    op = b.pick(["Sum", "Sum", "Sum", "Max", "Max", "Min", "Mean", "Mean", "Prod", "SumSquare"])
    axes = sorted({axis_of(b, x) % x.rank for _ in range(b.pick([1, 1, 2, 4]))})
    is_empty = any(0 in (array.shape[axis] for axis in axes) for array in x.arrays)
    require(not is_empty or op not in ("Mean", "Max", "Min"))  # undefined, or infinite
    # A long product overflows or not, depending on its order.
    require(op != "Prod" or np.prod([x.arrays[1].shape[axis] for axis in axes]) <= 4)
    require(op != "Mean" or x.dtype.kind == "f")
    kind = "moves" if op in ("Max", "Min") else "rounds"
    return b.node(f"Reduce{op}", x, b.constant(axes), keepdims=b.pick([0, 1]), kind=kind)


def order(b, x):
    require(not x.error and all(array.size for array in x.arrays))
    axis = axis_of(b, x)
    if b.chance(0.6):
        options = {"keepdims": b.pick([0, 1]), "select_last_index": b.pick([0, 1])}
        return b.node(b.pick(["ArgMax", "ArgMin"]), x, axis=axis, kind="decides", **options)
    count = b.constant([b.pick([1, 2, 3])])
    options = {"axis": axis, "largest": b.pick([0, 1])}
    return b.pick(b.node("TopK", x, count, results=2, kind="decides", **options))


def running_sum(b, x):
    options = {"exclusive": b.pick([0, 0, 1]), "reverse": b.pick([0, 0, 1])}
    return b.node("CumSum", x, b.constant(axis_of(b, x)), **options)


def softmax(b, x):
    return b.node(b.pick(["Softmax", "Softmax", "LogSoftmax"]), x, axis=b.pick([-1, axis_of(b, x)]))


def normalize(b, x):
    require(x.dtype.kind == "f" and x.rank)
    if b.chance(0.5):
        axis = b.pick([-1, axis_of(b, x)])
        scale, bias = (b.operand(x.shape[axis:], x.dtype) for _ in range(2))
        return b.node("LayerNormalization", x, scale, b.pick([bias, None]), axis=axis, epsilon=0.1)
    require(x.rank >= 2)
    scale, bias, mean = (b.operand(x.shape[1:2], x.dtype, weights=0.9) for _ in range(3))
    if b.chance(0.3):
        require(all(array.size for array in x.arrays))  # or ONNX Runtime may crash
        return b.node("InstanceNormalization", x, scale, bias, epsilon=0.1)
    require(is_fixed(x.shape[1]))
    variance = b.constant(b.numbers.uniform(0.5, 2, x.shape[1]), x.dtype)
    return b.node("BatchNormalization", x, scale, bias, mean, variance)


def spelled_out(b, x):
    """As older exporters write them, for the pass that recognises them."""
    require(x.dtype.kind == "f")

    def number(value):
        return b.constant(value, x.dtype)

    if b.chance(0.4):
        erf = b.node("Erf", b.node("Div", x, number(b.pick([2**0.5, 2**0.5, 1.5]))))
        return b.node("Mul", b.node("Mul", x, b.node("Add", erf, number(1))), number(0.5))
    require(all(array.size for array in x.arrays))
    axes = b.constant([b.pick([-1, axis_of(b, x)])])
    centred = b.node("Sub", x, b.node("ReduceMean", x, axes))
    b.values.append(centred)
    variance = b.node("ReduceMean", b.node("Pow", centred, number(2)), axes)
    return b.node("Div", centred, b.node("Sqrt", b.node("Add", variance, number(0.1))))
