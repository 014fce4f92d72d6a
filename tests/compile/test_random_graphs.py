"""Random graphs, compiled at every level and for every vector width, against the interpreter."""

import random

import numpy as np
from support.native import TARGETS, assert_close, floats, seeds, step_named

import tensorglass as tg
from tensorglass import ops
from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.values import TensorType

n, m = Var("n"), Var("m")
RUNNABLE = [target.values[0] for target in TARGETS if not target.marks[0].args[0]]


class RandomGraph:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.builder = GraphBuilder(["n", "m"])
        self.sizes = {n: self.random.choice([1, 6, 19]), m: self.random.choice([4, 9, 33])}
        self.params = []
        self.values = [self.parameter([self.dim() for _ in range(self.random.randint(1, 4))])]

    def dim(self):
        return self.random.choice([1, 2, 3, 5, 8, 16, 17, 35, 64, n, m])

    def parameter(self, shape):
        self.params.append(self.builder.new_value("x", TensorType(shape, "f32")))
        return self.params[-1]

    def operand(self, shape):
        """A weight, or else a new input."""
        if all(isinstance(dim, int) for dim in shape) and self.random.random() < 0.6:
            return floats(*shape, seed=len(self.values))
        return self.parameter(shape)

    def term(self, x):
        pick, shape = self.random.choice, x.type.shape
        rank = len(shape)
        axis = self.random.randrange(rank)
        alike = pick([value for value in self.values if value.type == x.type])
        broadcast = [pick([1, dim]) for dim in shape[pick(range(rank + 1)) :]]
        ends = [pick([None, None, -1]) for _ in shape]
        layout = pick(["channels_first", "channels_last"])
        sliding = {"strides": pick([1, 2]), "padding": 1, "layout": layout}
        return pick([
            lambda: pick([ops.relu, ops.tanh, ops.gelu, ops.sigmoid, ops.negative])(x),
            lambda: pick([ops.add, ops.multiply, ops.maximum])(x, alike),
            lambda: pick([ops.add, ops.subtract, ops.multiply])(x, self.operand(broadcast)),
            lambda: ops.transpose(x, self.random.sample(range(rank), rank)),
            lambda: ops.reshape(x, (*shape[:axis], -1, *shape[axis + 2 :])),
            lambda: ops.reshape(x, (*shape[:axis], 1, *shape[axis:])),
            lambda: ops.reshape(x, shape[::-1]),
            lambda: ops.slice(x, [0] * rank, ends, [pick([1, 1, 2]) for _ in shape]),
            lambda: ops.pad(x, [(pick([0, 1]), pick([0, 0, 2])) for _ in shape], value=0.5),
            lambda: ops.concat(x, alike, axis=axis),
            lambda: ops.gather(x, np.array([0, -1, 0]), axis=axis),
            lambda: ops.broadcast_to(x, (2, *shape)),
            lambda: pick([ops.sum, ops.max, ops.mean])(x, (axis,), pick([True, rank == 1])),
            lambda: ops.sum(x, tuple(range(axis, rank)), keepdims=True),
            lambda: ops.softmax(x, axis),
            # Bounded inputs and no zero mean, or rounding would swamp a later comparison.
            lambda: ops.relu(ops.normalize(ops.tanh(x), tuple(range(axis, rank)), epsilon=0.1)),
            lambda: ops.matmul(x, self.operand([shape[-1], pick([1, 7, 16, 70, m])])),
            lambda: ops.matmul(x, self.operand([*shape[:-2], shape[-1], 20])),
            lambda: ops.matmul(x, ops.transpose(alike, (*range(rank - 2), rank - 1, rank - 2))),
            lambda: ops.max_pool(x, window=3, **sliding),
            lambda: self.convolve(x, sliding),
            lambda: self.convolve(x, sliding),
        ])()  # fmt: skip

    def convolve(self, x, sliding):
        is_last = sliding["layout"] == "channels_last"
        channels = x.type.shape[-1 if is_last else min(1, x.type.rank - 1)]
        divisors = [
            1,
            1,
            channels,
            *(d for d in (2, 5) if isinstance(channels, int) and channels % d == 0),
        ]
        groups = self.random.choice(divisors) if isinstance(channels, int) else 1
        outputs = (
            self.random.choice([3, 20, 64])
            if groups == 1
            else self.random.choice([1, 2, 9]) * groups
        )
        window = [self.random.choice([1, 3])] * (x.type.rank - 2)
        inputs = channels if groups == 1 else channels // groups
        shape = [*window, inputs, outputs] if is_last else [outputs, inputs, *window]
        return ops.conv(x, self.operand(shape), groups=groups, **sliding)

    def build(self):
        for _ in range(self.random.randint(3, 12)):
            x = self.random.choice(self.values[-2:])
            try:
                term = self.term(x)
                count = evaluate_dim(term.type.size, self.sizes)
            except tg.Error:  # the operator does not suit this rank
                continue
            if 1 <= term.type.rank <= 5 and 0 < count < 100_000:
                self.values.append(self.builder.emit(term))
        results = dict.fromkeys([self.values[-1], self.random.choice(self.values)])
        self.parameter([n, m])  # gives both sizes their values
        main = GraphFunction("main", (*self.params,), (*self.builder.bindings,), (*results,))
        shapes = [type_.substitute(self.sizes).shape for type_ in main.input_types]
        return main, [floats(*shape, seed=number) for number, shape in enumerate(shapes)]


@seeds(quick=100, full=700)
def test_random_graph(seed):
    main, inputs = RandomGraph(seed).build()
    level, target = [2, 2, 2, 1, 0][seed % 5], RUNNABLE[seed % len(RUNNABLE)]
    with tg.PassContext(opt_level=level, config={"verify_each": True}):
        trace = tg.trace(main, target)
    actual = tg.VirtualMachine(trace.executable, tg.cpu(), threads=2)["main"](*inputs)
    assert_close(actual, tg.interpret(main, *inputs), tolerance=1e-4, at_least=1)
    if level:
        remarks = step_named(trace, "ScheduleKernels").remarks
        assert not [remark for remark in remarks if "naive" in remark.message]
