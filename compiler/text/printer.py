"""Modules and functions as text that the parser reads back.

Weights appear by name only, so printing costs the same whatever their size.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.dims import symbols_of
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.arith.printing import format_expr, format_f32
from tensorglass.compiler.ir.graph import Binding, Branch, Closure, FunctionRef, GraphFunction
from tensorglass.compiler.ir.handles import FunctionType
from tensorglass.compiler.ir.loops import (
    Allocate,
    Barrier,
    Body,
    For,
    If,
    Kernel,
    Prefetch,
    Stmt,
    Store,
)
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.values import Constant, Operand, Value
from tensorglass.compiler.ir.virtual_device import VirtualDevice
from tensorglass.runtime.core.dtypes import DTYPES

VERSION = 1
HEADER = "# tensorglass IR"
INLINE_ELEMENTS = 8  # a constant with no more than this many is written out

_INDENT = "    "


class Line(NamedTuple):
    """A line of text and the node that it shows, so that a view can link the two."""

    text: str
    node: Function | Binding | Stmt | None = None


def print_ir(program: IRModule | Function) -> str:
    """The text of a module, or of a lone function and any that it carries as callees."""
    module = program if isinstance(program, IRModule) else IRModule([program])
    header = [f"{HEADER} {VERSION}"] if module is program else []
    functions = [print_function(function, module) for function in module.functions.values()]
    return "\n\n".join(header + functions) + "\n"


def print_function(function: Function, module: IRModule) -> str:
    """The text of one function, just as it stands in the text of `module`."""
    return "\n".join(line.text for line in function_lines(function, module))


def function_lines(function: Function, module: IRModule) -> Iterator[Line]:
    if isinstance(function, Kernel):
        return _kernel_lines(function)
    return _GraphPrinter(module, function).lines(function)


class _GraphPrinter:
    def __init__(self, module: IRModule, function: GraphFunction) -> None:
        self.module = module
        values = (*function.params, *(value for b in function.bindings for value in b.results))
        # Calling one of these names would call the closure.
        self.closures = {each.name for each in values if isinstance(each.type, FunctionType)}

    def lines(self, function: GraphFunction) -> Iterator[Line]:
        yield Line(_decorator("graph", _graph_options(function)), function)
        yield Line(_graph_signature(function), function)
        for binding in function.bindings:
            for text in self.binding(binding):
                yield Line(_INDENT + text, binding)
        results = ", ".join(map(self.operand, function.results)) or "()"
        yield Line(f"{_INDENT}return {results}", function)

    def binding(self, binding: Binding) -> list[str]:
        call = self.call(binding)
        declarations = [_declaration(result) for result in binding.results]
        if not declarations:
            return [call]
        if len(declarations) == 1:
            return [f"{declarations[0]} = {call}"]
        # Python cannot annotate several targets at once, so their types come first.
        return [*declarations, f"{', '.join(result.name for result in binding.results)} = {call}"]

    def call(self, binding: Binding) -> str:
        op, name = binding.op, binding.op.name
        attrs = {key: _attribute(value) for key, value in sorted(binding.attrs.items())}
        if isinstance(op, Operator):
            defaults = {key: _attribute(value) for key, value in op.defaults.items()}
            order = [key for key in defaults | attrs if key in attrs]
            attrs = {key: attrs[key] for key in order if attrs[key] != defaults.get(key)}
        named = [f"{key}={text}" for key, text in attrs.items()]
        args = [*map(self.operand, binding.args), *named]
        if isinstance(op, Branch):
            then, otherwise = (f"{self.callee(f)}({', '.join(args[1:])})" for f in op.functions)
            return f"{then} if {args[0]} else {otherwise}"
        if isinstance(op, FunctionRef):
            name = self.callee(name)
        elif name in self.module or name in self.closures or name in (*DTYPES, "const"):
            name = f"ops.{name}"  # the bare name would mean something else
        return f"{name}({', '.join([op.function, *args] if isinstance(op, Closure) else args)})"

    def callee(self, name: str) -> str:
        return f"module.{name}" if name in self.closures else name

    def operand(self, operand: Operand) -> str:
        if isinstance(operand, Value):
            return operand.name
        if _is_inline(operand):
            maker = operand.type.dtype
            argument = _elements(operand.data.tolist(), maker)
        else:
            maker, argument = "const", _quoted(self.module.constant_names[operand])
        return f"tg.{maker}({argument})" if maker in self.module else f"{maker}({argument})"


def _graph_options(function: GraphFunction) -> list[str]:
    options = ["fused=True"] if function.is_fused else []
    if function.bounds:
        ranges = (f"{each.symbol}: ({each.lowest}, {each.highest})" for each in function.bounds)
        options.append(f"bounds={{{', '.join(ranges)}}}")
    if function.input_names:
        options.append(f"input_names={_attribute(function.input_names)}")
    return options


def _graph_signature(function: GraphFunction) -> str:
    # A declared range outlives the last use of its size, which must then still be declared.
    used = {var for binding in function.bindings for var in binding.attrs.symbols}
    unused = [each.symbol for each in function.bounds if each.symbol not in used]
    shapes = [type_.dims for type_ in function.input_types]
    params = [*map(_declaration, function.params), *_sizes([*function.sizes, *unused], shapes)]
    types = enumerate(function.result_types)
    returned = ", ".join(f"{each}{_at(function.place_of_result(at))}" for at, each in types)
    if len(function.results) != 1:
        returned = f"tuple[{returned or '()'}]"
    return f"def {function.name}({', '.join(params)}) -> {returned}:"


def _declaration(value: Value) -> str:
    pool = f", {_quoted(value.pool)}" if value.pool else ""
    offset = "" if value.offset is None else f" @ workspace({value.offset}{pool})"
    return f"{value.name}: {value.type}{_at(value.place)}{offset}"


def _at(place: VirtualDevice) -> str:
    return "" if place.is_open else f" @ {_quoted(str(place))}"


def _is_inline(constant: Constant) -> bool:
    # Nested lists cannot spell an empty shape such as (0, 3).
    return 0 < constant.data.size <= INLINE_ELEMENTS or constant.data.shape == (0,)


def _elements(data: Any, dtype: str) -> str:
    if isinstance(data, list):
        return f"[{', '.join(_elements(item, dtype) for item in data)}]"
    return format_f32(data) if dtype == "f32" else repr(data)


def _attribute(value: object) -> str:
    if isinstance(value, tuple):
        items = ", ".join(map(_attribute, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    return _quoted(value) if isinstance(value, str) else repr(value)


def _quoted(text: str) -> str:
    literal = repr(str(text))
    return literal if '"' in text else f'"{literal[1:-1]}"'


def _decorator(name: str, options: Sequence[str]) -> str:
    return f"@{name}({', '.join(options)})" if options else f"@{name}"


def _sizes(sizes: Iterable[Var], shapes: Iterable[Iterable[object]]) -> list[str]:
    """Declare, as keyword-only parameters, the sizes that no parameter's shape mentions."""
    mentioned = symbols_of(dim for shape in shapes for dim in shape)
    declared = [f"{var}: index" for var in dict.fromkeys(sizes) if var not in mentioned]
    return ["*", *declared] if declared else []


def _kernel_lines(kernel: Kernel) -> Iterator[Line]:
    params = [
        *(f"{buffer.name}: {_buffer_type(buffer)}{_scope(buffer)}" for buffer in kernel.inputs),
        *(
            f"{buffer.name}: Out[{_buffer_type(buffer)}]{_scope(buffer)}"
            for buffer in kernel.outputs
        ),
        *_sizes(kernel.sizes, [buffer.shape for buffer in kernel.params]),
    ]
    options = ["auto_schedule=True"] if kernel.auto_schedule else []
    options += [f"target={_quoted(kernel.target)}"] if kernel.target else []
    options += [f"in_place={_attribute(kernel.in_place)}"] if kernel.in_place else []
    options += [f"scratch={kernel.scratch}"] if kernel.scratch else []
    yield Line(_decorator("kernel", options), kernel)
    yield Line(f"def {kernel.name}({', '.join(params)}):", kernel)
    yield from _body_lines(kernel.body, _INDENT)


def _scope(param: Buffer) -> str:
    return f" @ {_quoted('/' + param.scope)}" if param.scope else ""


def _buffer_type(buffer: Buffer) -> str:
    return f"{buffer.dtype}[{', '.join(map(str, buffer.shape)) or '()'}]"


def _body_lines(body: Body, indent: str) -> Iterator[Line]:
    if not body:
        yield Line(f"{indent}pass")
    for stmt in body:
        match stmt:
            case For(var, extent, inner, kind):
                loop = "range" if kind == "serial" else kind
                named = f", {_quoted(stmt.instruction)}" if stmt.instruction else ""
                yield Line(f"{indent}for {var} in {loop}({format_expr(extent)}{named}):", stmt)
                yield from _body_lines(inner, indent + _INDENT)
            case If():
                yield from _if_lines(stmt, indent)
            case Store(target, value):
                yield Line(f"{indent}{format_expr(target)} = {format_expr(value)}", stmt)
            case Prefetch(buffer, index):
                yield Line(f"{indent}prefetch({buffer.name}.flat[{format_expr(index)}])", stmt)
            case Barrier():
                yield Line(f"{indent}barrier()", stmt)
            case Allocate(buffer):
                scope = "" if buffer.scope == "local" else f", scope={_quoted(buffer.scope)}"
                yield Line(f"{indent}{buffer.name} = alloc({_buffer_type(buffer)}{scope})", stmt)


def _if_lines(stmt: If, indent: str) -> Iterator[Line]:
    keyword = "if"
    rest: Body = (stmt,)
    while len(rest) == 1 and isinstance(branch := rest[0], If):
        yield Line(f"{indent}{keyword} {format_expr(branch.condition)}:", branch)
        yield from _body_lines(branch.body, indent + _INDENT)
        keyword, rest = "elif", branch.orelse
    if rest:
        yield Line(f"{indent}else:", stmt)
        yield from _body_lines(rest, indent + _INDENT)
