"""Reads the statements of a graph function into bindings."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.graph import GraphFunction, SizeRange
from tensorglass.compiler.ir.module import Function
from tensorglass.compiler.ir.values import Operand, TensorType, Value
from tensorglass.compiler.ir.virtual_device import VirtualDevice
from tensorglass.compiler.text.constants import Constants
from tensorglass.compiler.text.control import Item, as_operand
from tensorglass.compiler.text.functions import Functions
from tensorglass.compiler.text.outlining import outline, read_from_outside
from tensorglass.compiler.text.scope import Scope
from tensorglass.compiler.text.source import Node
from tensorglass.compiler.text.terms import TermReader
from tensorglass.compiler.text.types import read_annotation, read_results


class GraphReader:
    def __init__(
        self,
        scope: Scope,
        function: ast.FunctionDef,
        functions: Mapping[str, Function],
        constants: Constants,
        unread: Mapping[str, ast.FunctionDef] | None = None,
    ) -> None:
        self.scope = scope
        self.source = scope.source
        self.function = function
        self.decorator: Node = function.decorator_list[-1] if function.decorator_list else function
        # Nested calls get made-up names, which must leave the user's own free.
        nodes = list(ast.walk(function))
        mentions = [node for node in nodes if isinstance(node, ast.Name)]
        stored = [node.id for node in mentions if isinstance(node.ctx, ast.Store)]
        self.builder = GraphBuilder([*stored, *(n.arg for n in nodes if isinstance(n, ast.arg))])
        self.functions = Functions(scope, function, functions, unread or {})
        self.terms = TermReader(scope, self.builder, self.functions, constants)
        self.control = self.terms.control
        read = [node for node in mentions if isinstance(node.ctx, ast.Load)]
        read += [
            n.target
            for n in nodes
            if isinstance(n, ast.AugAssign) and isinstance(n.target, ast.Name)
        ]
        self.last_reads = {node.id: node.lineno for node in sorted(read, key=lambda n: n.lineno)}
        self.annotations: dict[str, ast.expr] = {}  # each waits for its name's next assignment

    def read(self, fused: bool = False, bounds: Any = None, input_names: Any = ()) -> GraphFunction:
        params = self.parameters(self.function, binds_sizes=True)
        results, places = self.body(self.function)
        for name, annotation in self.annotations.items():
            raise self.source.error(annotation, f"{name} is declared, but never assigned.")
        return GraphFunction(
            self.function.name,
            params,
            tuple(self.builder.bindings),
            results,
            self.size_ranges({} if bounds is None else bounds),
            fused,
            self.input_names(input_names, len(params)),
            self.source.origins(self.function),
            places,
            tuple(self.functions.carried.values()),
        )

    def parameters(self, function: ast.FunctionDef, binds_sizes: bool) -> tuple[Value, ...]:
        params = []
        for arg, annotation in self.scope.parameters(function):
            type_, place, offset, pool = read_annotation(self.scope, annotation, binds_sizes)
            if offset is not None and not pool:
                raise self.source.error(annotation, "A parameter has no place in the workspace.")
            params.append(Value(self.terms.unique(arg.arg), type_, offset, place, pool))
            self.terms.define(arg.arg, params[-1])
        return tuple(params)

    def body(
        self, function: ast.FunctionDef
    ) -> tuple[tuple[Operand, ...], tuple[VirtualDevice, ...]]:
        """Read to the end. Return the results, and their places if any is stated."""
        items = self.until_return(function.body, function)
        if function.returns is None:
            return tuple(map(as_operand, items)), ()
        annotation = self.source.unquoted(function.returns)
        declared = read_results(self.scope, annotation)
        if len(declared) != len(items):
            cause = f"{len(declared)} result(s) are declared, but {len(items)} are returned."
            raise self.source.error(annotation, cause, "Correct the annotation, or remove it.")
        results = tuple(map(as_operand, items, (each.type for each in declared)))
        for expected, result in zip(declared, results, strict=True):
            self.require_type(annotation, "The result", expected.type, result.type)
        places = tuple(each.place for each in declared)
        return results, () if all(place.is_open for place in places) else places

    def until_return(self, nodes: Sequence[ast.stmt], owner: ast.FunctionDef) -> Sequence[Item]:
        """An `if` that returns takes what follows it as its other arm."""
        for position, node in enumerate(nodes):
            may_return = isinstance(node, ast.If) and (_returns(node.body) or _returns(node.orelse))
            rest = nodes[position + 1 :] if may_return or isinstance(node, ast.Return) else ()
            with self.source.at(node):
                if isinstance(node, ast.Return) and node.value is not None and not rest:
                    return self.terms.results(node.value)
                if isinstance(node, ast.If) and may_return:
                    arms = (node.body, node.orelse)
                    if rest and all(map(_returns, arms)):
                        raise self.source.error(rest[0], "This can never run.", "Remove it.")
                    sides = [arm if _returns(arm) else [*arm, *rest] for arm in arms]
                    reads = [partial(self.until_return, side, owner) for side in sides]
                    if (known := self.scope.number(node.test)) is not None:
                        return reads[0 if known else 1]()
                    condition = self.terms.condition(node.test)
                    blocks = [self.control.read_block(read) for read in reads]
                    return self.control.branch(node.test, condition, blocks, ())
                if not isinstance(node, ast.Return) or rest:
                    self.statement(node)
        cause = f"{owner.name} does not return a result."
        place = nodes[-1] if nodes else owner.body[-1]
        raise self.source.error(place, cause, "End it with, for example, `return y`.")

    def branch(self, node: ast.If) -> None:
        """The results are the names that an arm assigns, and that something later reads."""
        if (known := self.scope.number(node.test)) is not None:
            self.statements(node.body if known else node.orelse)
            return
        condition, sides = self.terms.condition(node.test), []
        assigned = [n.id for n in ast.walk(node) if isinstance(n, ast.Name) and _is_stored(n)]
        assigned += [each.name for each in ast.walk(node) if isinstance(each, ast.FunctionDef)]
        end = node.end_lineno or node.lineno
        names = [name for name in dict.fromkeys(assigned) if self.last_reads.get(name, 0) > end]
        for arm in (node.body, node.orelse):
            with self.control.block() as block:
                self.statements(arm)
                sides.append((block, {name: self.terms.meaning_of(name) for name in names}))
        shared = [name for name in names if all(items[name] is not None for _, items in sides)]
        arms: Any = [(block, [items[name] for name in shared]) for block, items in sides]
        results = self.control.branch(node.test, condition, arms, shared)
        for name, result in (
            dict.fromkeys(names) | dict(zip(shared, results, strict=True))
        ).items():
            self.terms.define(name, result)

    def inner_function(self, node: ast.FunctionDef) -> None:
        """It becomes a function of the module, and a closure of the values that it reads."""
        if node.decorator_list or node.args.kwonlyargs:
            cause = "An inner function takes no decorator, and has no sizes of its own."
            raise self.source.error(node, cause, "Define it at the top level.")
        with self.control.block() as block:
            block.params = self.parameters(node, binds_sizes=False)
            block.results, block.result_places = self.body(node)
        outside, name = read_from_outside(block), self.functions.name_for(node.name)
        function = self.functions.carry(outline(name, block, outside, self.source.origins(node)))
        self.builder.names.reserve(self.scope.name(node, node.name))
        self.terms.define(node.name, self.control.closure(node, function, outside, [node.name]))

    def statements(self, nodes: Sequence[ast.stmt]) -> None:
        for node in nodes:
            with self.source.at(node):
                self.statement(node)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case ast.Expr(value):
                self.effect(value)
            case ast.AnnAssign(ast.Name(name) as target, annotation, value):
                self.annotations[name] = annotation
                if value is not None:
                    self.assign(target, value)
            case ast.Assign([target], value):
                self.assign(target, value)
            case ast.AugAssign(target, op, value):
                self.assign(target, ast.copy_location(ast.BinOp(target, op, value), node))
            case ast.If():
                self.branch(node)
            case ast.FunctionDef():
                self.inner_function(node)
            case ast.For() | ast.While():
                remedy = "Let a function call itself, or loop in a @kernel."
                raise self.source.error(node, "A graph function cannot loop.", remedy)
            case ast.Return():
                cause = "A return must end the function, or an arm that returns on every path."
                raise self.source.error(node, cause, "Remove what follows.")
            case _:
                cause = "A graph function cannot contain this statement."
                raise self.source.error(node, cause, "Write assignments, and then a return.")

    def effect(self, node: ast.expr) -> None:
        count = len(self.builder.bindings)
        results = self.terms.several(node)
        is_new = len(self.builder.bindings) > count
        if results and not (is_new and getattr(self.builder.bindings[-1].op, "has_effects", False)):
            raise self.source.error(node, "This result is thrown away.", "Assign it to a name.")

    def assign(self, target: ast.expr, value: ast.expr) -> None:
        if not isinstance(target, ast.Tuple | ast.List):
            name = self.target_name(target)
            self.define(name, self.terms.one(value, name), value)
            return
        # A nested target, as in `a, (b, c) = t`, takes its field apart in turn.
        hints = [each.id if isinstance(each, ast.Name) else "" for each in target.elts]
        self.distribute(target, self.terms.several(value, hints), value)

    def distribute(
        self, target: ast.Tuple | ast.List, items: Sequence[Item], value: ast.expr
    ) -> None:
        if len(items) == 1:
            hints = [each.id if isinstance(each, ast.Name) else "" for each in target.elts]
            items = self.terms.unpacked(value, items[0], hints) or items
        if len(items) != len(target.elts):
            cause = f"There are {len(target.elts)} name(s) for {len(items)} result(s)."
            raise self.source.error(value, cause, "Give each result one name.")
        for each, item in zip(target.elts, items, strict=True):
            if isinstance(each, ast.Tuple | ast.List):
                self.distribute(each, [item], value)
            else:
                self.define(self.target_name(each), item, value)

    def define(self, name: str, item: Item, value: ast.expr) -> None:
        if name in self.annotations:
            item = self.annotated(name, item, self.annotations.pop(name), value)
        self.terms.define(name, item)

    def target_name(self, target: ast.expr) -> str:
        if not isinstance(target, ast.Name):
            cause = "Only a name can be assigned to: tensors never change."
            raise self.source.error(target, cause, "To store single elements, write a @kernel.")
        return self.scope.name(target, target.id)

    def annotated(self, name: str, item: Item, annotation: ast.expr, value: ast.expr) -> Operand:
        """Check `f32[4]` against what was computed, and record any device and offset."""
        annotation = self.source.unquoted(annotation)
        expected, place, offset, pool = read_annotation(self.scope, annotation)
        operand = as_operand(item, expected)
        self.require_type(annotation, name, expected, operand.type)
        if offset is None and place.is_open:
            return operand
        binding = self.builder.bindings[-1] if self.builder.bindings else None
        if isinstance(value, ast.Name) or binding is None or operand not in binding.results:
            cause = "Only the result of a call has a place in memory."
            raise self.source.error(annotation, cause, "To place another, use on_device.")
        assert isinstance(operand, Value)
        placed = replace(operand, offset=offset, place=place, pool=pool)
        results = tuple(placed if result is operand else result for result in binding.results)
        self.builder.bindings[-1] = replace(binding, results=results)
        return placed

    def require_type(
        self, node: ast.expr, what: str, expected: TensorType, actual: TensorType
    ) -> None:
        if expected != actual:
            cause = f"{what} is declared as {expected}, but is {actual}."
            raise self.source.error(node, cause, "Correct the annotation, or remove it.")

    def size_ranges(self, bounds: Any) -> tuple[SizeRange, ...]:
        remedy = 'Write bounds={"n": (1, 512)}, with both ends included.'
        place = self.decorator
        if not isinstance(bounds, Mapping):
            raise self.source.error(place, "bounds must be a dictionary.", remedy)
        ranges = []
        for key, limits in bounds.items():
            symbol = self.scope.scalars.get(str(key))
            if not isinstance(symbol, Var):
                cause = f"{key} has bounds, but is not a size of {self.function.name}."
                raise self.source.error(place, cause, remedy)
            match limits:
                case (int(lowest), int(highest)) if 0 <= lowest <= highest < 2**63:
                    ranges.append(SizeRange(symbol, lowest, highest))
                case _:
                    raise self.source.error(place, f"{limits} is not a range of sizes.", remedy)
        return tuple(ranges)

    def input_names(self, names: Any, count: int) -> tuple[str, ...]:
        are_texts = isinstance(names, tuple | list) and all(isinstance(n, str) for n in names)
        if not are_texts or (names and not len(names) == len(set(names)) == count):
            cause = f"input_names must be {count} different string(s)."
            raise self.source.error(self.decorator, cause)
        return tuple(names)


def _returns(nodes: Sequence[ast.stmt]) -> bool:
    """Whether every path through these statements ends in a return."""
    last = nodes[-1] if nodes else None
    if isinstance(last, ast.If):
        return _returns(last.body) and _returns(last.orelse)
    return isinstance(last, ast.Return)


def _is_stored(node: ast.Name) -> bool:
    return isinstance(node.ctx, ast.Store)
