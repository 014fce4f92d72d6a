"""How the project's track A is judged: a formula, a pass and a schedule for RMS normalisation."""

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tensorglass.compiler import te
from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.arith.expr import Apply
from tensorglass.compiler.arith.walk import loads, subexpressions
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.driver.checking.cases import Case
from tensorglass.compiler.driver.checking.faults import compare
from tensorglass.compiler.interpreter import interpret
from tensorglass.compiler.ir.accesses import accesses, placed, reduction_of
from tensorglass.compiler.ir.flops import count_flops
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.loops import For, Kernel, Store
from tensorglass.compiler.ir.module import IRModule, main_of
from tensorglass.compiler.ir.operator import Kind, Operator, register_operator
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.strategies import nest
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import Error
from tensorglass.workbench.course.base import Exercise, smaller_given
from tensorglass.workbench.course.kinds.passes import PassExercise

FEWEST_LANES = 4


def _type_rule(x: TensorType, gain: TensorType, *, epsilon: float = 1e-5) -> TensorType:
    if not x.rank or gain != TensorType(x.shape[-1:], x.dtype):
        cause = f"rms_norm cannot scale {x} by the gain {gain}."
        raise ShapeError(cause, remedy="Give it a vector as long as the last axis.")
    if not isinstance(epsilon, float):
        cause = f"The epsilon of rms_norm is a {type(epsilon).__name__}."
        raise ShapeError(cause, remedy="Pass a Python float.")
    return x


def _reference(x: Array, gain: Array, *, epsilon: float) -> Array:
    mean_squares = np.square(x, dtype=np.float64).mean(axis=-1, keepdims=True)
    return np.asarray(x / np.sqrt(mean_squares + epsilon) * gain, x.dtype)


# Only the interpreter can run it, since its formula is an exercise. It is registered so that the
# pass view can read a counterexample that calls it.
RMS_NORM = register_operator(
    Operator("rms_norm", Kind.OPAQUE, _type_rule, reference=_reference, is_trusted=False)
)


class Call(NamedTuple):
    x: tuple[int, ...]
    gain: tuple[int, ...]
    epsilon: float

    @property
    def is_well_typed(self) -> bool:
        return self.gain == self.x[-1:]


class FormulaExercise(Exercise):
    """The answer maps two placeholders to a tensor. The result is its kernel, or its refusal."""

    def attempt(self, answer: Any, case: Call) -> Any:
        inputs = [te.placeholder(case.x, name="x"), te.placeholder(case.gain, name="gain")]
        try:
            y = answer(*inputs, epsilon=case.epsilon)
        except ValueError as refusal:
            if case.is_well_typed:
                raise
            return refusal
        return te.kernel(inputs, y, name="rms_norm_kernel") if isinstance(y, te.Tensor) else y

    def validity(self, case: Call, result: Any) -> str | None:
        if not case.is_well_typed:
            is_refused = isinstance(result, ValueError)
            return None if is_refused else "This gain does not fit x, so raise a ValueError."
        if not isinstance(result, Kernel):
            return f"The answer must return a te.compute(...), not a {type(result).__name__}."
        [actual], wanted = result.result_types, TensorType(case.x, "f32")
        return None if actual == wanted else f"The result is {actual}, but should be {wanted}."

    def equivalence(self, case: Call, result: Any) -> str | None:
        if not case.is_well_typed:
            return None
        x, gain = _arrays(case)
        try:
            actual = interpret(result, x, gain)
        except Error as error:
            return f"The formula fails when it is run. {error.cause}"
        fault = compare([actual], [_reference(x, gain, epsilon=case.epsilon)])
        return f"The formula computes something else. {fault.message}" if fault else None

    def goal(self, case: Call, result: Any) -> str | None:
        if not case.is_well_typed:
            return None
        done, most = evaluate_dim(count_flops(result), {}), 4 * prod(case.x) + 8 * prod(case.x[:-1])
        return f"It does {done:,} operations, but {most:,} are enough." if done > most else None

    def smaller(self, case: Call) -> Iterator[Call]:
        if len(case.x) > 1:
            yield case._replace(x=case.x[1:])
        if case.is_well_typed and (length := case.x[-1] // 2) > 1:
            yield case._replace(x=(*case.x[:-1], length), gain=(length,))

    def describe(self, case: Call, result: Any) -> dict[str, str]:
        x, gain = TensorType(case.x, "f32"), TensorType(case.gain, "f32")
        sections = {"Arguments": f"x: {x}, gain: {gain}, epsilon={case.epsilon}"}
        if isinstance(result, Kernel):
            sections["The loops of your formula"] = str(result)
        return sections


def _arrays(case: Call) -> list[Array]:
    random = np.random.default_rng(0)
    return [random.normal(size=shape).astype(np.float32) for shape in (case.x, case.gain)]


class RecognitionExercise(PassExercise):
    """A case is a model with some layers, and some near misses.

    The results of the true layers are named `norm...`, so the goal needs no matcher of its own.
    """

    def attempt(self, answer: Any, case: Case) -> IRModule:
        def with_operator(function: GraphFunction) -> Any:
            return answer(function, RMS_NORM)

        return super().attempt(with_operator, case)

    def smaller(self, case: Case) -> Iterator[Case]:
        """Cutting into a layer would make its name untrue, so try the smaller given cases."""
        return smaller_given(self, case, lambda each: len(each.main.bindings))


def finds_each_layer(before: IRModule, after: IRModule) -> str | None:
    layers = sum(each.result.name.startswith("norm") for each in main_of(before).bindings)
    calls = sum(each.op.name == RMS_NORM.name for each in main_of(after).bindings)
    if calls < layers:
        return f"It calls rms_norm for {calls} of the {layers} layers that it could replace."
    if calls > layers:
        return "It replaces a layer of which a step is needed elsewhere, so that is done twice."
    means = [sum(b.op.name == "mean" for b in main_of(each).bindings) for each in (before, after)]
    if means[1] > means[0] - layers:
        return "The bindings of a layer that it replaced are still there."
    return None


def goes_row_by_row(before: Kernel, after: Kernel) -> str | None:
    x = after.inputs[0]
    rows = evaluate_dim(x.shape[0], {})
    match after.body:
        case (For(kind="parallel") as loop,) if nest.trips(loop) == rows:
            pass
        case _:
            return f"The kernel is not one parallel loop with an iteration for each of {rows} rows."
    for access in accesses(after.body):
        lanes = [each for each in access.place.loops if each.kind == "vectorized"]
        is_vector = any(
            nest.trips(each) >= FEWEST_LANES and nest.is_contiguous(access, each.var)
            for each in lanes
        )
        if access.buffer == x and not is_vector:
            return f"{access.element} is not loaded in vectors of {FEWEST_LANES} or more."
    for stmt, place in placed(after.body):
        if not isinstance(stmt, Store):
            continue
        is_by_lane = any(
            each.kind == "vectorized" and each.var in stmt.target.variables for each in place.loops
        )
        sums_x = reduction_of(stmt) and x in [each.buffer for each in loads(stmt.value)]
        if sums_x and not is_by_lane:
            return f"All lanes add into {stmt.target}, so they are folded at every step."
        takes_root = any(
            isinstance(e, Apply) and e.op == "sqrt" for e in subexpressions(stmt.value)
        )
        if takes_root and (roots := nest.trips(*place.loops)) > rows:
            return f"It takes {roots:,.0f} square roots for {rows} rows."
    return None
