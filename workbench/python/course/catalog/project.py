"""The milestones of lesson 14. Track A adds an operator, and track B a back end."""

import numpy as np

from tensorglass.workbench.course.catalog import outer_chip, rms_norm
from tensorglass.workbench.course.catalog.rms_norm import Call
from tensorglass.workbench.course.kinds.schedules import ScheduleExercise
from tensorglass.workbench.course.program_text import main_text


def _random_call(random: np.random.Generator) -> Call:
    rows = random.integers(1, 5, size=random.integers(0, 3))
    length = int(random.integers(8, 40))
    return Call((*map(int, rows), length), (length,), float(random.choice([1e-5, 0.1])))


rms_formula = rms_norm.FormulaExercise(
    "project.rms_formula",
    cases=[
        Call((3, 16), (16,), 1e-5),
        Call((3, 16), (16,), 0.5),
        Call((12,), (12,), 1e-5),
        Call((2, 3, 10), (10,), 1e-5),
        Call((3, 16), (17,), 1e-5),
        Call((4, 4), (4, 4), 1e-5),
    ],
    generate=_random_call,
    generated=4,
    points=3,
    hints=(
        "Follow `shares` in section 1: first a tensor with one element for each row, then y.",
        "With `*rows, length = x.shape`, a formula `lambda *row: ...` can read `x[*row, k]`. "
        "In the formula of y, the row is `index[:-1]`.",
        "Give the root a te.compute of its own, with inline=False. "
        "Otherwise it is taken again for each element.",
    ),
)

# Ways to spell the layer, and near misses. Tensors are square, so that a wrong axis has the
# right shape.
_SQUARES = ("multiply({x}, {x})", "power({x}, 2.0)")
_SCALINGS = ("divide({x}, {root})", "multiply({x}, divide(1.0, {root}))")
_FLAWS = ("wrong axis", "cube", "gain for each element", "root is returned", "mean is read")


def _model(*layers: tuple[int, int, str], shape: tuple[int | str, ...] = (6, 6)) -> str:
    """Each layer is its square, its scaling, and its flaw or ""."""
    x, lines, results = "x", [], []
    for number, (square, scaling, flaw) in enumerate(layers, start=1):
        mean, root = f"mean{number}", f"root{number}"
        y = f"other{number}" if flaw else f"norm{number}"
        squares = f"power({x}, 3.0)" if flaw == "cube" else _SQUARES[square].format(x=x)
        axis = len(shape) - (2 if flaw == "wrong axis" else 1)
        gain = "x" if flaw == "gain for each element" else "gain"
        scaled = _SCALINGS[scaling].format(x=x, root=root)
        factors = f"{gain}, {scaled}" if number % 2 == 0 else f"{scaled}, {gain}"
        lines += [
            f"{mean} = mean({squares}, axes=({axis},), keepdims=True)",
            f"{root} = sqrt(add({mean}, {30.0 if flaw == 'cube' else 0.25 * number}))",
            f"{y} = multiply({factors})",
        ]
        results += {"root is returned": [root], "mean is read": [f"tanh({mean})"]}.get(flaw, [])
        x = y
    params = [f"x: f32[{', '.join(map(str, shape))}]", f"gain: f32[{shape[-1]}]"]
    return main_text(params, [*lines, f"return {', '.join([x, *results])}"])


def _random_model(random: np.random.Generator) -> str:
    flaws = random.permutation(["", "", str(random.choice(_FLAWS))])
    layers = [(int(random.integers(2)), int(random.integers(2)), str(flaw)) for flaw in flaws]
    return _model(*layers, shape=(5, 5) if random.random() < 0.5 else ("n", 4, 4))


find_rms_norm = rms_norm.RecognitionExercise(
    "project.find_rms_norm",
    cases=[
        *(_model((square, scaling, "")) for square in (0, 1) for scaling in (0, 1)),
        _model((0, 0, ""), shape=("n", 3, 8)),
        *(_model((0, 0, flaw)) for flaw in _FLAWS),
    ],
    generate=_random_model,
    generated=4,
    goal=rms_norm.finds_each_layer,
    points=4,
    hints=(
        "Two squares and two scalings make four patterns. Build them in a loop.",
        "An attribute can be a wildcard too, as in `axes=axes`. `after` can be a function of the "
        "match, in which a constant's array is `match[epsilon].data`.",
        "The guard has three things to test: that the axes are just the last one, that the gain's "
        "shape is that of the last axis, and that no inner call has other users.",
    ),
)


def _naive_rms_norm(rows: int, length: int) -> str:
    matrix = f"f32[{rows}, {length}]"
    return f"""
        @kernel
        def rms_norm_kernel(x: {matrix}, gain: f32[{length}], y: Out[{matrix}]):
            squares = alloc(f32[{rows}])
            for i in range({rows}):
                squares[i] = 0.0
                for k in range({length}):
                    squares[i] += x[i, k] * x[i, k]
            scale = alloc(f32[{rows}])
            for i in range({rows}):
                scale[i] = 1.0 / sqrt(squares[i] / {length} + 1e-5)
            for i in range({rows}):
                for j in range({length}):
                    y[i, j] = x[i, j] * scale[i] * gain[j]
    """


def _random_rms_norm(random: np.random.Generator) -> str:
    return _naive_rms_norm(int(random.integers(2, 9)), int(random.integers(8, 100)))


schedule_rms_norm = ScheduleExercise(
    "project.schedule_rms_norm",
    cases=[_naive_rms_norm(3, 32), _naive_rms_norm(4, 50), _naive_rms_norm(2, 320)],
    generate=_random_rms_norm,
    generated=2,
    goal=rms_norm.goes_row_by_row,
    points=3,
    hints=(
        "First bring the three nests together with compute_at. Only then split or mark a loop.",
        "Move `scale` before `squares`: a buffer can move only into a loop that holds its readers.",
        "Split k, rfactor its inner loop and vectorize that. Split and vectorize j. Parallelise i.",
    ),
)


def _random_network(random: np.random.Generator) -> str:
    """A chain of layers, in which an `add` or a `multiply` also reads an earlier value."""
    widths, params, lines = {"x": 8}, ["x: f32[4, 8]"], []
    operators = ["matmul"] * 3 + ["tanh", "tanh", "relu", "relu", "add", "multiply"]
    last = "x"
    for number, op in enumerate(random.permutation(operators)):
        width, args = widths[last], [last]
        if op == "matmul":
            width = int(random.choice([2, 8, 32]))
            params.append(f"w{number}: f32[{widths[last]}, {width}]")
            args.append(f"w{number}")
        elif op in ("add", "multiply"):
            args.append(random.choice([name for name in widths if widths[name] == width]))
        last = f"v{number}"
        widths[last] = width
        lines.append(f"{last} = {op}({', '.join(args)})")
    return main_text(params, [*lines, f"return {last}"])


_TWO_LAYERS = ["x: f32[4, 8]", "up: f32[8, 32]", "down: f32[32, 8]"]

partition = outer_chip.PartitionExercise(
    "project.partition",
    cases=[
        main_text(_TWO_LAYERS, ["return relu(x @ up) @ down"]),
        # Moving either operator alone gains nothing.
        main_text(_TWO_LAYERS, ["return relu(x @ up + 1.0) @ down"]),
        # The chip could run the relu, but both its neighbours are on the host.
        main_text(_TWO_LAYERS, ["return tanh(relu(tanh(x @ up))) @ down"]),
        # The product of a column and a row is far larger than the two.
        main_text(
            ["x: f32[16, 8]", "w: f32[8, 8]", "last: f32[8, 1]", "row: f32[1, 16]"],
            ["return tanh(relu(x @ w) @ last * row)"],
        ),
        # One copy serves three readers.
        main_text(
            _TWO_LAYERS, ["h = x @ up", "return tanh(h), relu(h), h * h, relu(x @ up) @ down"]
        ),
    ],
    generate=_random_network,
    generated=4,
    points=3,
    hints=(
        "First write a function that counts the bytes that one choice copies.",
        "A value crosses if some reader is on the other side. A result has a reader on the host. "
        "Collect such values in a set, so that each counts once, and leave constants out.",
        "Improving one operator at a time can get stuck. Try each subset of the optional ones.",
    ),
)


def _product(rows: int, columns: int, depth: int, right: str = "x1") -> str:
    operands = f"x0: f32[{rows}, {depth}], {right}: f32[{depth}, {columns}]"
    return f"""
        @kernel
        def matmul_kernel({operands}, y: Out[f32[{rows}, {columns}]]):
            for i0 in range({rows}):
                for i1 in range({columns}):
                    y[i0, i1] = 0.0
                    for k in range({depth}):
                        y[i0, i1] += x0[i0, k] * {right}[k, i1]
    """


def _random_product(random: np.random.Generator) -> str:
    rows, columns = map(int, random.integers(2, 24, size=2))
    return _product(rows, columns, int(random.integers(2, 6)))


def _random_large_product(random: np.random.Generator) -> str:
    rows, columns = (32 * int(each) for each in random.integers(1, 4, size=2))
    return _product(rows, columns, int(random.integers(2, 6)))


tensorize = ScheduleExercise(
    "project.tensorize",
    cases=[_product(16, 16, 3), _product(3, 5, 2), _product(13, 20, 4, "w1"), _product(40, 48, 2)],
    generate=_random_product,
    generated=1,
    goal=outer_chip.uses_the_instruction,
    points=3,
    hints=(
        "Follow `in_tiles` in section 2. Both i0 and i1 are split by 8, and k is not split at all.",
        "The order is: the two loops over tiles, then k, then the two loops within a tile.",
        "At k, cache_read each operand into sram, with its one loop of the tile as the layout. "
        "Then pad and tensorize at the loop over a tile's rows.",
    ),
)

save_traffic = ScheduleExercise(
    "project.save_traffic",
    cases=[_product(32, 32, 2), _product(64, 32, 10), _product(64, 64, 3, "w1")],
    generate=_random_large_product,
    generated=1,
    goal=outer_chip.saves_traffic,
    points=4,
    hints=(
        "A block of m by n sums loads m + n elements at each k, for m * n multiplications.",
        "A block of 32 by 32, with 32 elements of each operand, takes 4,352 bytes.",
        "Tile by 32 and cache the operands at k, as in milestone B2. Only then split both loops "
        "of the block by 8, move the two inner halves innermost, and tensorize.",
    ),
)
