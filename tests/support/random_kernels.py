"""Random naive kernels of one to three stages, and what they compute.

Every value is a small whole number, so a sum is exact in any order, and results can be compared
exactly. The text of a kernel is also Python: run on NumPy's scalars, it is a reference that
shares nothing with the compiler or the interpreter.
"""

import random
import textwrap
from dataclasses import dataclass
from math import prod

import numpy as np

from tensorglass.runtime.core.dtypes import DTYPES, is_float, to_numpy

_LENGTHS = [0, 1, 1, 2, 3, 3, 4, 4, 5, 5, 6, 7, 7, 8, 8, 11, 13, 16, 17, 32, 37]
_MOST_POINTS = 1500  # of the three longest axes together, since the references are slow

# The dtype of the parameters, and the one that the kernel computes in.
_PRECISIONS = [
    *[("f32", "f32")] * 6,
    *[("f16", "f32"), ("bf16", "f32"), ("f16", "f16"), ("bf16", "bf16"), ("f64", "f64")],
    *[("i32", "i32"), ("i8", "i32"), ("u8", "u8"), ("i16", "i16"), ("i64", "i64")],
]


@dataclass(frozen=True)
class Tensor:
    name: str
    dims: tuple  # as text: a number, or the name of a size
    dtype: str

    @property
    def type(self):
        return f"{self.dtype}[{', '.join(self.dims) or '()'}]"

    def at(self, indices):
        return f"{self.name}[{', '.join(indices) or '()'}]"


@dataclass(frozen=True)
class RandomKernel:
    inputs: list
    outputs: list
    body: str
    sizes: list  # each a value for every symbolic size

    @property
    def text(self):
        params = [f"{each.name}: {each.type}" for each in self.inputs]
        params += [f"{each.name}: Out[{each.type}]" for each in self.outputs]
        return f"@kernel\ndef main({', '.join(params)}):\n{textwrap.indent(self.body, '    ')}\n"

    def random_inputs(self, sizes, seed):
        generator, arrays = np.random.default_rng(seed), []
        for each in self.inputs:
            values = generator.integers(-3, 4, _shape(each, sizes))
            array = np.array(values > 0 if each.dtype == "bool" else values, order="C")
            arrays.append(array.astype(to_numpy(each.dtype)))
            if is_float(each.dtype) and array.size and generator.random() < 0.05:
                arrays[-1].flat[generator.integers(array.size)] = np.nan  # it must not spread
        return arrays

    def run_as_python(self, sizes, inputs):
        outputs = [np.zeros(_shape(each, sizes), to_numpy(each.dtype)) for each in self.outputs]
        names = {name: _Dtype(name) for name in DTYPES} | sizes
        names |= {"alloc": lambda array: array, "index": int, "min": np.minimum, "max": np.maximum}
        names |= zip((p.name for p in self.inputs + self.outputs), inputs + outputs, strict=True)
        with np.errstate(all="ignore"):
            exec(self.body, names)
        return outputs


class _Dtype:
    """`f32(x)` converts, and `f32[n, m]` is an array."""

    def __init__(self, name):
        self.dtype = to_numpy(name)

    def __call__(self, value):
        return np.asarray(value).astype(self.dtype)[()]

    def __getitem__(self, shape):
        return np.zeros(shape, self.dtype)


def _shape(tensor, sizes):
    return tuple(sizes[dim] if dim in sizes else int(dim) for dim in tensor.dims)


def random_kernel(seed):
    rng = random.Random(f"kernel {seed}")
    first, second, tiny = _lengths(rng), _lengths(rng), rng.choices([0, 0, 1, 2], k=3)
    dims = [name if rng.random() < 0.3 else str(n) for name, n in zip("nmp", first, strict=True)]
    writer = _Writer(rng, dims)
    count = rng.choice([1, 1, 2, 2, 3])
    for number in range(count):
        writer.add_stage(number, is_last=number == count - 1)
    sizes = [dict(zip("nmp", each, strict=True)) for each in (first, second, tiny)]
    is_symbolic = any(dim in sizes[0] for each in writer.inputs for dim in each.dims)
    body = "\n".join(writer.lines)
    return RandomKernel(writer.inputs, writer.outputs, body, sizes if is_symbolic else sizes[:1])


def _lengths(rng):
    lengths = rng.choices(_LENGTHS, k=3)
    return lengths if prod(max(n, 4) for n in lengths) <= _MOST_POINTS else _lengths(rng)


def _nest(loops, lines):
    """`loops` maps each counter to its extent, the outermost first."""
    for counter, extent in reversed(loops.items()):
        lines = _under(f"for {counter} in range({extent})", lines)
    return lines


def _under(head, lines):
    return [f"{head}:", *(f"    {line}" for line in lines)]


class _Writer:
    """Each kind of stage reads the latest tensor, and makes the next."""

    def __init__(self, rng, dims):
        self.rng, self.dims = rng, dims
        self.starts_with_product = rng.random() < 0.2  # Many steps apply to nothing else.
        for_products = [("f32", "f32"), ("f16", "f32"), ("bf16", "f32"), ("i32", "i32")]
        self.stored, self.working = rng.choice(
            for_products if self.starts_with_product else _PRECISIONS
        )
        rank = 2 if self.starts_with_product else rng.choice([1, 2, 2, 2, 2, 3])
        self.inputs, self.outputs, self.stages, self.lines = [], [], [], []
        self.latest = self.new_input(rng.sample(dims, rank))
        self.shares_names = rng.random() < 0.35  # as people do, who call every outer loop i

    def add_stage(self, number, is_last):
        self.number, self.is_last = number, is_last
        kinds = [self.elementwise] * (3 if is_last else 7)
        if self.latest.dims:
            kinds += [*[self.reduction] * 3, *[self.product] * 2, *[self.recurrence] * 2]
            kinds += [self.stencil, self.stencil, self.scan, self.argmax, self.scatter]
        if self.starts_with_product:
            kinds = [self.elementwise] if number else [self.product]
        lines = self.rng.choice(kinds)()
        self.lines += lines
        if not is_last and len(self.stages) > 1 and self.chance(0.3):
            self.overwrite(self.stages[0])
        self.latest = self.stages[-1]

    def chance(self, probability):
        return self.rng.random() < probability

    def name(self, stem):
        return stem if self.shares_names else f"{stem}{self.number}"

    def loops_over(self, dims, stems="ijh"):
        return {self.name(stem): dim for stem, dim in zip(stems, dims, strict=False)}

    def new_input(self, dims, dtype=None):
        self.inputs.append(Tensor(f"x{len(self.inputs)}", tuple(dims), dtype or self.stored))
        return self.inputs[-1]

    def new_result(self, loops, may_be_narrow=False):
        dtype = self.stored if may_be_narrow and self.is_last else self.working
        result = Tensor(f"t{self.number}", tuple(loops.values()), dtype)
        if self.is_last or self.chance(0.1):
            self.outputs.append(result)
        else:
            self.lines.append(f"{result.name} = alloc({result.type})")
        self.stages.append(result)
        return result

    def constant(self):
        return f"{self.working}({self.rng.randrange(4)})"

    def load(self, tensor, indices):
        element = tensor.at(indices)
        return element if tensor.dtype == self.working else f"{self.working}({element})"

    def store(self, result, loops, value):
        converted = value if result.dtype == self.working else f"{result.dtype}({value})"
        return f"{result.at(loops)} = {converted}"

    def read(self, tensor, loops):
        """An element that moves with the loops, and not always in step with them."""
        unused, indices = dict(loops), []
        for dim in tensor.dims:
            fitting = [c for c in unused if unused[c] == dim] or [
                c for c in loops if loops[c] == dim
            ]
            unused.pop(counter := self.rng.choice(fitting), None)
            indices.append(self.moved(counter, dim) if self.chance(0.15) else counter)
        if len(indices) == 2 and self.chance(0.05):
            flat = Tensor(f"{tensor.name}.flat", (), tensor.dtype)
            return self.load(flat, [f"({indices[0]}) * {tensor.dims[1]} + ({indices[1]})"])
        return self.load(tensor, indices)

    def moved(self, counter, dim):
        if self.chance(0.15):
            return f"index({self.new_input([dim], 'i32').at([counter])}) % {dim}"
        reversal, rotation = f"{dim} - 1 - {counter}", f"({counter} + 2) % {dim}"
        clamps = [f"min({counter} + 1, {dim} - 1)", f"max({counter} - 2, 0)"]
        strides = [f"{counter} // 2", f"{counter} // 2 * 2", f"{counter} * 2 % {dim}"]
        return self.rng.choice([reversal, reversal, rotation, *clamps, *strides, "0"])

    def value(self, loops):
        """The latest tensor, perhaps combined with an earlier one, a new input or a counter."""
        value = self.read(self.latest, loops)
        numbers = [each for each in self.inputs if each.dtype == self.stored] + self.stages[:-1]
        readable = [each for each in numbers if set(each.dims) <= set(loops.values())]
        match self.rng.randrange(9):
            case 0 | 1 if readable:
                return f"({value} - {self.read(self.rng.choice(readable), loops)})"
            case 2:
                dims = [dim for dim in loops.values() if self.chance(0.7)]
                return f"{value} * {self.read(self.new_input(dims), loops)}"
            case 3 if loops:
                return f"({value} + {self.working}({self.rng.choice([*loops])}))"
            case 4 if loops:
                return f"({value} if {self.condition(loops)} else {self.constant()})"
            case 5 if loops:  # a table of another length, which may be empty
                dim = self.rng.choice(self.dims)
                entry = self.load(self.new_input([dim]), [f"{self.rng.choice([*loops])} % {dim}"])
                return f"({value} + ({entry} if {dim} > 0 else {self.constant()}))"
            case 6 if loops:  # In some tiles, this is the same in every lane.
                limit = f"{self.rng.choice([*loops])} < {self.rng.choice([2, 4, 6])}"
                return f"({value} if {limit} else {self.working}(2))"
        return value

    def condition(self, loops):
        one, other = self.rng.choices([*loops], k=2)
        if self.chance(0.25):
            return self.new_input([loops[one]], "bool").at([one])
        return self.rng.choice(
            [f"{one} <= {other}", f"{one} % 3 != 1", f"{one} + {other} < 5", f"{one} >= 2"]
        )

    def update(self, target, value, may_add=True):
        """A half cannot hold a long sum exactly, nor a float a long product."""
        is_exact = may_add and self.working not in ("f16", "bf16")
        match self.rng.choice(["min", "max", "sign", *["+"] * 5 * is_exact]):
            case "+":
                return f"{target} += {value}"
            case "sign":
                one, zero = f"{self.working}(1)", f"{self.working}(0)"
                return f"{target} *= ({one} if {value} > {zero} else {zero} - {one})"
            case function:
                return f"{target} = {function}({target}, {value})"

    def accumulate(self, loops, steps):
        """`steps` gives the lines that update a running result: the element itself, or a scalar."""
        is_scalar = bool(loops) and self.chance(0.5)
        result = self.new_result(loops, may_be_narrow=is_scalar)
        running = self.name("acc") if is_scalar else result.at(loops)
        lines = [f"{running} = {self.constant()}", *steps(running)]
        if is_scalar:
            last = self.rng.choice([running, f"max({running}, {self.constant()})"])
            lines.append(self.store(result, loops, last))
        return _nest(loops, lines)

    def elementwise(self):
        dims = list(self.latest.dims)
        if len(dims) < 2 and self.chance(0.7):  # a broadcast back, as in softmax
            dims = list(dict.fromkeys([*dims, *self.inputs[0].dims]))
        loops = self.loops_over(self.rng.sample(dims, len(dims)) if self.chance(0.3) else dims)
        result = self.new_result(loops, may_be_narrow=True)
        if self.chance(0.1):  # a loop that has no axis in the result
            around = {self.name("unit"): "1"} | loops
            return _nest(around, [self.store(result, loops, self.value(around))])
        lines = [self.store(result, loops, self.value(loops))]
        if loops and self.chance(0.3):
            scalar = self.name("acc")
            total = f"{scalar} + {scalar} - {self.value(loops)}"
            lines = [f"{scalar} = {self.value(loops)}", self.store(result, loops, total)]
        if loops and self.chance(0.2):
            other = [self.store(result, loops, self.value(loops))]
            lines = _under(f"if {self.condition(loops)}", lines) + _under("else", other)
        return _nest(loops, lines)

    def reduction(self):
        dims = self.rng.sample(self.latest.dims, len(self.latest.dims))
        count = min(self.rng.choice([1, 1, 1, 2]), len(dims))
        loops, reduced = self.loops_over(dims[count:]), self.loops_over(dims[:count], "kr")

        def steps(running):
            lines = [self.update(running, self.value(loops | reduced))]
            if self.chance(0.2):
                lines = _under(f"if {self.condition(loops | reduced)}", lines)
            (counter, dim), *_ = reduced.items()
            shorter = [f"{dim} - 2", f"1, {dim}, 2", *(f"min({c} + 1, {dim})" for c in loops)]
            ranges = {counter: self.rng.choice(shorter)} if self.chance(0.2) else {}
            return _nest(reduced | ranges, lines)

        return self.accumulate(loops, steps)

    def product(self):
        if self.working in ("f16", "bf16"):
            return self.reduction()
        left = self.latest
        *rows, depth = left.dims[-2:] if len(left.dims) < 3 else left.dims
        column = self.rng.choice(self.dims)
        loops, k = self.loops_over([*rows, column]), self.name("k")
        *i, j = loops
        is_transposed = self.chance(0.3)
        right = self.new_input([column, depth] if is_transposed else [depth, column])
        factors = self.load(left, [*i, k]), self.load(right, [j, k] if is_transposed else [k, j])
        return self.accumulate(
            loops, lambda t: _nest({k: depth}, [f"{t} += {' * '.join(factors)}"])
        )

    def stencil(self):
        loops, tap = self.loops_over(self.latest.dims), self.name("r")
        counter = self.rng.choice([*loops])
        width, stride, dim = self.rng.choice([2, 3]), self.rng.choice([1, 1, 2]), loops[counter]
        shifted = f"{counter} * {stride} + {tap} - {self.rng.randrange(3)}"
        inside = f"0 <= {shifted} and {shifted} < {dim}"
        element = self.load(self.latest, [shifted if c == counter else c for c in loops])

        def steps(running):
            if self.working in ("f16", "bf16") or self.chance(0.5):
                return _nest({tap: width}, _under(f"if {inside}", [self.update(running, element)]))
            weight = self.load(self.new_input([str(width)]), [tap])
            padded = f"({element} if {inside} else {self.working}(0))"
            return _nest({tap: width}, [f"{running} += {padded} * {weight}"])

        return self.accumulate(loops, steps)

    def recurrence(self):
        """Reads its own result at a random distance, so that many steps are illegal."""
        loops = self.loops_over(self.latest.dims)
        result = self.new_result(loops)
        copy = _nest(loops, [self.store(result, loops, self.value(loops))])
        loops = self.loops_over(self.latest.dims, "uvw")
        ranges, source = {}, []
        for counter, dim in loops.items():
            distance = self.rng.choice([-4, -2, -1, -1, 0, 0, 0, 1, 1, 2])
            ranges[counter] = f"{max(-distance, 0)}, {dim} - {max(distance, 0)}"
            source.append(
                self.moved(counter, dim) if self.chance(0.1) else f"{counter} + {distance}"
            )
        lines = [f"{result.at(loops)} = {self.read(self.latest, loops)} - {result.at(source)}"]
        if self.chance(0.3):  # A statement between the loops, which reordering must distribute.
            *outer, inner = loops
            first = result.at([*outer, "0"])
            between = _under(f"if {loops[inner]} > 0", [f"{first} = {self.constant()} - {first}"])
            parts = [between, _nest({inner: ranges.pop(inner)}, lines)]
            lines = [line for part in self.rng.sample(parts, 2) for line in part]
        return copy + _nest(ranges, lines)

    def scan(self):
        loops = self.loops_over(self.latest.dims)
        result, carried = self.new_result(loops, may_be_narrow=True), self.name("carried")
        outer = dict([*loops.items()][: self.rng.randrange(len(loops))])
        carried += "" if outer else f"_{self.number}"  # It outlives the stage.
        lines = [self.update(carried, self.value(loops)), self.store(result, loops, carried)]
        inner = {counter: dim for counter, dim in loops.items() if counter not in outer}
        self.rng.shuffle(lines)
        return _nest(outer, [f"{carried} = {self.constant()}", *_nest(inner, lines)])

    def argmax(self):
        *dims, length = self.latest.dims
        loops, k, best = self.loops_over(dims), self.name("k"), f"best{self.number}"

        def steps(where):
            element = self.read(self.latest, loops | {k: length})
            better = [f"{best} = {element}", f"{where} = {self.working}({k})"]
            search = _nest({k: length}, _under(f"if {element} > {best}", better))
            return [f"{best} = {self.constant()}", *search]

        return self.accumulate(loops, steps)

    def scatter(self):
        """Several iterations store to one element."""
        loops = self.loops_over(self.latest.dims)
        result = self.new_result(loops)
        clear = _nest(loops, [self.store(result, loops, self.constant())])
        loops = self.loops_over(self.latest.dims, "uvw")
        counter = self.rng.choice([*loops])
        target = result.at([self.moved(c, loops[c]) if c == counter else c for c in loops])
        if self.chance(0.2):
            target = result.at([f"{dim} - 1" if c == counter else c for c, dim in loops.items()])
        value = self.value(loops)
        store = f"{target} = {value}" if self.chance(0.4) else self.update(target, value)
        return clear + _nest(loops, [store])

    def overwrite(self, tensor):
        """After this, a stage that read the tensor can no longer be moved later."""
        loops = self.loops_over(tensor.dims, "abc")
        self.lines += _nest(loops, [self.store(tensor, loops, self.constant())])
