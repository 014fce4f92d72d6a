"""Reads the annotations of a graph function: `f32[n, 8] @ "cpu:1" @ workspace(64, "sram")`."""

import ast
from typing import NamedTuple

from tensorglass.compiler.ir.handles import FunctionType, HiddenType, TupleType, results_in
from tensorglass.compiler.ir.values import MAX_RANK, TensorType
from tensorglass.compiler.ir.virtual_device import UNCONSTRAINED, VirtualDevice
from tensorglass.compiler.text.scope import Scope, subscripts


class Declared(NamedTuple):
    type: TensorType
    place: VirtualDevice = UNCONSTRAINED
    offset: int | None = None
    pool: str = ""


def read_annotation(scope: Scope, node: ast.expr, binds_sizes: bool = False) -> Declared:
    match node := scope.source.unquoted(node):
        case ast.BinOp(rest, ast.MatMult(), ast.Call(ast.Name("workspace"), [where, *named], [])):
            offset = scope.number(where)
            if type(offset) is not int or offset < 0:
                raise scope.source.error(where, "An offset is a number of bytes, from 0 up.")
            pool = scope.attribute(named[0]) if named else ""
            if len(named) > 1 or not isinstance(pool, str):
                cause = "An offset may be followed only by the name of a pool."
                raise scope.source.error(named[-1], cause, 'Write workspace(64, "sram").')
            return read_annotation(scope, rest, binds_sizes)._replace(offset=offset, pool=pool)
        case ast.BinOp(rest, ast.MatMult(), where):
            with scope.source.at(where):
                place = VirtualDevice(scope.attribute(where))
            return read_annotation(scope, rest, binds_sizes)._replace(place=place)
    with scope.source.at(node):
        return Declared(_read_type(scope, node, binds_sizes))


def read_results(scope: Scope, node: ast.expr) -> list[Declared]:
    """What follows `->`. A tuple stands for several results, each of which may have its place."""
    node = scope.source.unquoted(node)
    if (fields := _fields_of(node)) is not None and len(fields) != 1:
        return [read_annotation(scope, field) for field in fields]
    whole = read_annotation(scope, node)
    return [whole._replace(type=each) for each in results_in(whole.type)]


def _read_type(scope: Scope, node: ast.expr, binds_sizes: bool) -> TensorType:
    def part(inner: ast.expr) -> TensorType:
        declared = read_annotation(scope, inner, binds_sizes)
        if declared != Declared(declared.type):
            cause = "A part of a tuple or of a function's type has no place of its own."
            raise scope.source.error(inner, cause, "Place the whole value.")
        return declared.type

    if (fields := _fields_of(node)) is not None:
        return TupleType(map(part, fields))
    if isinstance(node, ast.Subscript) and ast.unparse(node.value).endswith("Callable"):
        match subscripts(node):
            case [ast.List(params), returned]:
                return FunctionType(map(part, params), results_in(part(returned)))
        remedy = "Write, for example, Callable[[f32[4], f32[4]], f32[4]]."
        raise scope.source.error(node, "This is not the type of a function.", remedy)
    if isinstance(node, ast.Subscript) and ast.unparse(node.value) == "Hidden":
        match subscripts(node):
            case [element, ast.Constant(int(axes))] if axes <= MAX_RANK:
                return HiddenType(scope.tensor_type(element).dtype, int(axes))
        remedy = "Give a dtype and a number of axes, as in Hidden[f32, 2]."
        raise scope.source.error(node, "This is not the type of a hidden tensor.", remedy)
    return scope.tensor_type(node, binds_sizes)


def _fields_of(node: ast.expr) -> list[ast.expr] | None:
    match node:
        case ast.Subscript(ast.Name("tuple")):
            return subscripts(node)
        case ast.Tuple(items):
            return items
    return None
