"""Choose an algorithm by name, run it, and check its plan."""

from tensorglass.compiler.packing.arguments import duration, require_name, whole_number
from tensorglass.compiler.packing.best import best
from tensorglass.compiler.packing.checker import check_plan
from tensorglass.compiler.packing.custom import Packer, run_packer
from tensorglass.compiler.packing.first_fit import Layout, order_by_conflicts, order_by_size
from tensorglass.compiler.packing.hill_climb import hill_climb
from tensorglass.compiler.packing.problem import Plan, Problem
from tensorglass.runtime.core.errors import BadTypeError, BadValueError, UnknownNameError

_GREEDY_ORDERS = {"greedy_by_size": order_by_size, "greedy_by_conflicts": order_by_conflicts}
BUILT_IN = (*_GREEDY_ORDERS, "hill_climb", "best")

_registered: dict[str, Packer] = {}


def pack(
    problem: Problem,
    algorithm: str = "hill_climb",
    seconds: float = 10,
    random_state: int = 0,
    attempts: int = 500,
) -> Plan:
    """Return a valid plan, or raise `PoolOverflowError`.

    Only `best` looks at `seconds`. The other built-in algorithms never depend on the clock.
    """
    require_algorithm(algorithm)
    seconds = duration(seconds)
    random_state = whole_number(random_state, "random_state")
    attempts = whole_number(attempts, "attempts")
    if algorithm in _GREEDY_ORDERS:
        layout = Layout(problem)
        plan = layout.arrange(_GREEDY_ORDERS[algorithm](layout))
    elif algorithm == "hill_climb":
        plan = hill_climb(problem, random_state, attempts)
    elif algorithm == "best":
        plan = best(problem, random_state, attempts, seconds)
    else:
        plan = run_packer(algorithm, _registered[algorithm], problem)
    check_plan(problem, plan, algorithm)
    return plan


def register_packer(name: str, f: Packer) -> None:
    """Make `f(buffers, pressure)` an algorithm. It returns {buffer name: (pool name, offset)}.

    A name that you registered before is replaced, so that a notebook's cell can run again.
    """
    require_name(name, "packing algorithm")
    if name in BUILT_IN:
        raise BadValueError(f"The algorithm {name!r} is built in.", remedy="Choose another name.")
    if not callable(f):
        cause = f"Cannot register a {type(f).__name__} as {name!r}: it is not callable."
        raise BadTypeError(cause, remedy="Give a function of the buffers and the memory pressure.")
    _registered[name] = f


def algorithms() -> list[str]:
    return [*BUILT_IN, *_registered]


def require_algorithm(name: str) -> None:
    known = algorithms()
    if name not in known:
        raise UnknownNameError(
            f"There is no packing algorithm {name!r}.",
            f"Known: {', '.join(known)}.",
            "Choose one of these, or add yours with tg.register_packer.",
        )
