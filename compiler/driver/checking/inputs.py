"""Inputs for a check: the user's own, or made-up ones that the program accepts."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import prod

import numpy as np

from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.driver.checking.cases import Case, run_case
from tensorglass.compiler.driver.checking.work import Work
from tensorglass.compiler.interpreter.graphs import Data, own_copy, start_main
from tensorglass.compiler.interpreter.kernels import concrete_shape
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.handles import Handle, TupleType
from tensorglass.compiler.ir.module import IRModule, main_of
from tensorglass.compiler.ir.values import TensorType
from tensorglass.runtime.core.dtypes import Array, is_float
from tensorglass.runtime.core.errors import (
    BadValueError,
    DivisionByZeroError,
    Error,
    OutOfRangeError,
    TooDeepError,
)
from tensorglass.runtime.core.random_arrays import SAFE_INTEGERS, random_array

SEED = 0

# Values for the symbolic sizes, starting from the last one. The first rows fill whole tiles and
# leave partial ones, and differ, so that swapped axes show. Later rows suit larger models, and
# then fussier ones.
_SIZES = ((37, 19, 5), (19, 3, 2), (7, 2, 3), (2, 1, 1), (1,), (4,), (32,))
_MOST_ELEMENTS = 4_000_000  # in all of main's values, if any row above allows it

# Zeros and ones hide many mistakes, such as x * x for x, so they come last.
_INTEGERS = (range(-9, 10), range(1, 10), *SAFE_INTEGERS)


def given_inputs(
    module: IRModule, inputs: Sequence[object], by_name: Mapping[str, object]
) -> tuple[Array, ...]:
    """Checked, in order, and copied: the user may go on to change them."""
    main_of(module)
    return tuple(map(own_copy, start_main(module, inputs, by_name)[1]))


def seeded_inputs(module: IRModule) -> Work[tuple[Array, ...]]:
    """The first made-up inputs on which the program runs, and gives more than NaN."""
    main = main_of(module)
    tensors = [each for type_ in main.input_types for each in type_.tensors]
    has_floats = any(is_float(type_.dtype) for type_ in tensors)
    has_integers = any(not is_float(type_.dtype) for type_ in tensors)
    signs = (False, True) if has_floats else (False,)
    styles = list(product(_INTEGERS if has_integers else _INTEGERS[:1], signs))
    problem = "Its results are NaN or infinite."
    for sizes in _size_choices(main):
        for integers, is_positive in styles:
            try:
                inputs = tuple(_arrays(main, sizes, integers, is_positive))
                run = yield from run_case(Case(module, inputs), "choosing inputs")
            except Error as error:
                problem = error.cause
                if isinstance(error, OutOfRangeError | DivisionByZeroError | TooDeepError):
                    continue
                break  # other values would not mend a shape
            if _is_telling(run.results) or not main.params:
                return inputs
    raise BadValueError(
        f"The program cannot be checked on made-up inputs. {problem}",
        remedy="Give it real ones: trace.blame(*inputs).",
    )


def untried_inputs(module: IRModule, seed: int) -> tuple[Array, ...]:
    """Made up without running anything. Each seed takes other sizes, integers and signs."""
    main = main_of(module)
    sizes = _size_choices(main)
    integers = SAFE_INTEGERS[seed % len(SAFE_INTEGERS)]
    return tuple(_arrays(main, sizes[seed % len(sizes)], integers, seed % 2 == 1, seed))


def _size_choices(main: GraphFunction) -> list[dict[Var, int]]:
    choices: list[dict[Var, int]] = []
    for row in _SIZES:
        sizes = {size: row[min(at, len(row) - 1)] for at, size in enumerate(reversed(main.sizes))}
        for bound in main.bounds:
            if bound.symbol in sizes:
                sizes[bound.symbol] = min(max(sizes[bound.symbol], bound.lowest), bound.highest)
        if sizes not in choices:
            choices.append(sizes)
    # The sort is stable: all that are cheap enough keep their order, and the rest go by cost.
    return sorted(choices, key=lambda sizes: max(_count_elements(main, sizes), _MOST_ELEMENTS))


def _count_elements(main: GraphFunction, sizes: Mapping[Var, int]) -> int:
    total = 0
    for value in (*main.params, *main.producers()):
        try:
            total += prod(concrete_shape(value.type.shape, sizes))
        except (KeyError, Error, MemoryError):
            continue  # it is known only at run time, or the run will refuse these sizes
    return total


def _arrays(
    main: GraphFunction,
    sizes: Mapping[Var, int],
    integers: Sequence[int],
    is_positive: bool,
    seed: int = SEED,
) -> Iterator[Array]:
    random = np.random.default_rng(seed)

    def made_up(type_: TensorType) -> Data:
        if isinstance(type_, Handle):  # the checks at entry refuse a closure
            return tuple(map(made_up, type_.fields if isinstance(type_, TupleType) else ()))
        choices = (0, 1) if type_.dtype == "bool" else integers
        array = random_array(concrete_shape(type_.shape, sizes), type_.dtype, choices, random)
        return np.asarray(np.abs(array)) if is_positive and is_float(type_.dtype) else array

    return map(made_up, main.input_types)


def _is_telling(results: Sequence[Array]) -> bool:
    """A wrong pass would give NaN too, so a check on nothing but NaN could not fail."""
    filled = [result for result in results if result.size]
    return not filled or any(np.isfinite(result).mean() >= 0.25 for result in filled)
