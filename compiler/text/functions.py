"""The functions that a graph function's text can name, and those that it brings along."""

import ast
from collections import ChainMap
from collections.abc import Iterable, Mapping

from tensorglass.compiler.ir.attrs import Attrs
from tensorglass.compiler.ir.graph import Binding, FunctionRef, GraphFunction
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import Function, renamed
from tensorglass.compiler.ir.names import NameSupply
from tensorglass.compiler.ir.operator import OPERATORS
from tensorglass.compiler.ir.values import Value
from tensorglass.compiler.text.scope import Scope
from tensorglass.compiler.text.types import read_annotation, read_results


class Functions:
    def __init__(
        self,
        scope: Scope,
        own: ast.FunctionDef,
        known: Mapping[str, Function],
        unread: Mapping[str, ast.FunctionDef],
    ) -> None:
        """`known` and `unread` are those of the same text. Only a recursion reaches the unread."""
        self.scope = scope
        self.own = own
        self.known = known
        self.unread = ChainMap({own.name: own}, unread)  # type: ignore[arg-type]
        self.carried: dict[object, Function] = {}  # from outside, by identity, or outlined, by name
        self._names = NameSupply([own.name, "main"])

    @property
    def names(self) -> Iterable[str]:
        return [*self.known, *self.unread]

    def find(self, node: ast.expr) -> Function | None:
        match node:
            # `module.f` is for where a closure has taken the name f.
            case ast.Name(name) | ast.Attribute(ast.Name("module"), name):
                if name in self.known and name != self.own.name:
                    return self.known[name]
                if name in self.unread:
                    return self._signature_of(self.unread[name], node)
        outside = self.scope.look_outside(node)
        if not isinstance(outside, GraphFunction | Kernel):
            return None
        if id(outside) not in self.carried:
            # Kernels from `te` often share a name, and any function may be called "main".
            self.carried[id(outside)] = renamed(outside, self._fresh(outside.name))
        return self.carried[id(outside)]

    def name_for(self, block: str) -> str:
        return self._fresh(f"{self.own.name}_{block}")

    def carry(self, function: GraphFunction) -> GraphFunction:
        self.carried[function.name] = function
        return function

    def _fresh(self, hint: str) -> str:
        while (name := self._names.fresh(hint)) in self.known or name in self.unread:
            pass
        return name

    def _signature_of(self, definition: ast.FunctionDef, use: ast.expr) -> GraphFunction:
        """A stand-in with the declared types, which are all that a call needs."""
        name, source = definition.name, self.scope.source
        always_recurs = not any(isinstance(n, ast.If | ast.IfExp) for n in ast.walk(definition))
        if definition is self.own and name in OPERATORS and always_recurs:
            remedy = f"For the operator, write ops.{name}(...)."
            raise source.error(use, f"{name} calls itself without end.", remedy)
        if definition.returns is None:
            cause = f"{name} is recursive, so the type of its result must be declared."
            raise source.error(use, cause, f"Write, for example, `def {name}(...) -> f32[n]:`.")
        scope = Scope(source, self.scope.outer)
        params = [
            Value(arg.arg, read_annotation(scope, annotation, binds_sizes=True).type)
            for arg, annotation in scope.parameters(definition)
        ]
        results = [Value("result", each.type) for each in read_results(scope, definition.returns)]
        sizes = Attrs({arg.arg: scope.scalars[arg.arg] for arg in definition.args.kwonlyargs})
        using_sizes = Binding((), FunctionRef(name), (), sizes)
        return GraphFunction(name, tuple(params), (using_sizes,), tuple(results))
