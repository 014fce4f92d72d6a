"""`@graph` and `@kernel`: read a Python function's source as IR. The function is never called."""

import ast
import inspect
import sys
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import FunctionType
from typing import Any, overload

from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.text.constants import Constants
from tensorglass.compiler.text.graph_reader import GraphReader
from tensorglass.compiler.text.kernel_reader import KernelReader
from tensorglass.compiler.text.scope import Scope
from tensorglass.compiler.text.source import Source
from tensorglass.runtime.core.errors import BadTypeError, BadValueError
from tensorglass.runtime.core.resources import within_resources

PythonFunction = Callable[..., Any]


@overload
def graph(function: PythonFunction, /) -> GraphFunction: ...
@overload
def graph(
    *,
    fused: bool = False,
    bounds: Mapping[str | Var, tuple[int, int]] | None = None,
    input_names: Sequence[str] = (),
) -> Callable[[PythonFunction], GraphFunction]: ...
def graph(
    function: PythonFunction | None = None,
    /,
    *,
    fused: bool = False,
    bounds: Mapping[str | Var, tuple[int, int]] | None = None,
    input_names: Sequence[str] = (),
) -> GraphFunction | Callable[[PythonFunction], GraphFunction]:
    """Make a graph function. It may use the arrays, numbers and decorated functions around it.

    @tg.graph
    def main(x: "f32[n, 8]"):
        return relu(x @ weights)
    """
    around = sys._getframe(1).f_locals

    def read(function: PythonFunction) -> GraphFunction:
        scope, node = _definition(function, around)
        with within_resources("read the function"), scope.source.at(node):
            reader = GraphReader(scope, node, {}, Constants({}))
            result = reader.read(bool(fused), bounds, input_names)
            IRModule([result])  # refuses two different callees of one name
        return result

    return read if function is None else read(function)


@overload
def kernel(function: PythonFunction, /) -> Kernel: ...
@overload
def kernel(
    *, auto_schedule: bool = False, target: str = ""
) -> Callable[[PythonFunction], Kernel]: ...
def kernel(
    function: PythonFunction | None = None, /, *, auto_schedule: bool = False, target: str = ""
) -> Kernel | Callable[[PythonFunction], Kernel]:
    """Make a kernel. It may use the numbers around it.

    @tg.kernel
    def double(x: "f32[n]", y: "Out[f32[n]]"):
        for i in range(n):
            y[i] = x[i] * 2
    """
    around = sys._getframe(1).f_locals

    def read(function: PythonFunction) -> Kernel:
        scope, node = _definition(function, around)
        with within_resources("read the function"), scope.source.at(node):
            return KernelReader(scope, node).read(bool(auto_schedule), target)

    return read if function is None else read(function)


def _definition(
    function: PythonFunction, around: Mapping[str, object]
) -> tuple[Scope, ast.FunctionDef]:
    """Find a function's source, and the variables that it can see."""
    not_a_def = BadTypeError(
        f"Expected a function made with `def`, but got {function!r}.",
        remedy="To read text, use tg.parse.",
    )
    if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
        raise not_a_def
    try:
        lines, first_line = inspect.getsourcelines(function)
    except OSError:
        raise BadValueError(
            f"Python has not kept the source of {function.__name__}.",
            remedy="Define it in a file or a notebook cell, or pass its text to tg.parse.",
        ) from None
    source = Source("".join(lines), source_name(function.__code__.co_filename), first_line)
    node = source.statements()[0]
    if not isinstance(node, ast.FunctionDef):
        raise not_a_def
    captured = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a variable that has no value yet
            captured[name] = cell.cell_contents
    # A name that only a quoted annotation mentions is not captured, hence the caller's variables.
    return Scope(source, ChainMap(captured, dict(around), function.__globals__)), node


def source_name(filename: str) -> str:
    """A notebook cell goes by its number, and not by the file name that IPython makes up."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    label = shell.compile.format_code_name(filename) if shell else None
    return f"cell {''.join(filter(str.isdigit, label[1]))}" if label else filename
