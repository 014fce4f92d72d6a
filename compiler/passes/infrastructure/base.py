"""A pass maps a module to a module. This is what happens around it each time that it runs."""

from __future__ import annotations

import inspect
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, Self, overload

from tensorglass.compiler.diagnostics.errors import Diagnostic, DiagnosticError
from tensorglass.compiler.diagnostics.progress import report_progress
from tensorglass.compiler.diagnostics.report import is_recording, reporting
from tensorglass.compiler.ir.builder import as_module
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.ir.verifier import verify
from tensorglass.compiler.passes.infrastructure import records
from tensorglass.compiler.passes.infrastructure.config import register_config
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.registry import (
    PassInfo,
    find_pass,
    register_pass,
    suggest_pass,
)
from tensorglass.runtime.core.errors import BadTypeError, BadValueError, Error, UnknownNameError
from tensorglass.runtime.core.resources import within_resources

register_config(
    "verify_each", bool, False, "Verify the result of every pass, not only of your own ones."
)

_depth: ContextVar[int] = ContextVar("depth", default=0)


class Pass:
    """A named step from a module to a module. Users make one with `graph_pass` and its like.

    Make one with a decorator, or by a subclass that has `info` and `transform_module`.
    """

    info: PassInfo

    def __init_subclass__(cls) -> None:
        if "info" in vars(cls):
            register_pass(cls.info.name, cls, is_ours(cls))

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        raise NotImplementedError

    @property
    def is_builtin(self) -> bool:
        return is_ours(type(self))

    def __repr__(self) -> str:
        return f"<pass {self.info.name}, level {self.info.opt_level}>"

    @overload
    def __call__(self, /) -> Self: ...
    @overload
    def __call__(self, program: IRModule | Function, /) -> IRModule: ...
    def __call__(self, *programs: IRModule | Function) -> Self | IRModule:
        """Run the pass after its prerequisites, whatever the context's level and lists say.

        With no module, return the pass: `Name()` is then a pass whether it has options or not.
        """
        if not programs:
            return self
        if len(programs) > 1:
            raise BadTypeError(f"The pass {self.info.name} takes one module, not {len(programs)}.")
        module, context = as_module(programs[0]), PassContext.current()
        for each in with_prerequisites(self):
            module = each.run_instrumented(module, context)
        return module

    def run_instrumented(self, module: IRModule, context: PassContext) -> IRModule:
        if self.info.name not in context.required:
            answers = context.call_instruments("should_run", module, self.info)
            if not all(answer is None or answer for answer in answers):
                self.require_optional("an instrument refused it")
                return module
        context.call_instruments("run_before_pass", module, self.info)
        token = _depth.set(_depth.get() + 1)
        try:
            result = self._run(module, context)
        finally:
            _depth.reset(token)
        context.call_instruments("run_after_pass", result, self.info)
        return result

    def require_optional(self, why_skipped: str) -> None:
        if self.info.is_essential:
            raise BadValueError(
                f"Code generation depends on {self.info.name}, but {why_skipped}.",
                remedy="Let it run. To turn optimisations off, use PassContext(opt_level=0).",
            )

    def _run(self, module: IRModule, context: PassContext) -> IRModule:
        name = self.info.name
        report_progress(name)
        is_wanted = records.is_listened_to() or is_recording()
        operators = sum(len(function.bindings) for function in module.graphs)
        # A user's pass that recurses without end should show its own traceback.
        guard = (
            within_resources("compile the program", operators) if self.is_builtin else nullcontext()
        )
        with _blaming(name, "in"), guard, reporting(is_wanted) as report, records.inside_a_pass():
            start = time.perf_counter()
            result = self.transform_module(module, context)
            seconds = time.perf_counter() - start
        require_returned(result, IRModule, name)
        if result is not module and (not self.is_builtin or context.config["verify_each"]):
            _verify_result(name, module, result)
        remarks, rewrites = tuple(report.remarks), tuple(report.rewrites)
        records.keep(records.PassRecord(name, module, result, seconds, remarks, rewrites))
        return result


def is_ours(definition: object) -> bool:
    return str(getattr(definition, "__module__", "")).startswith("tensorglass.compiler.")


def nesting_depth() -> int:
    """How many passes are running, one inside another."""
    return _depth.get()


def as_pass(candidate: Any) -> Pass:
    """Accept a pass, or a class of passes that needs no arguments."""
    if isinstance(candidate, type) and issubclass(candidate, Pass):
        try:
            inspect.signature(candidate.__init__).bind(None)
        except TypeError:
            name = candidate.__name__
            raise BadTypeError(
                f"The pass {name} needs arguments.", remedy=f"List it as {name}(...)."
            ) from None
        return candidate()
    if not isinstance(candidate, Pass):
        raise BadTypeError(
            f"Expected a pass, but got {candidate!r}.",
            remedy="Decorate a function with tg.passes.module_pass, graph_pass or kernel_pass.",
        )
    return candidate


def with_prerequisites(
    wanted: Pass, disabled: Sequence[str] = (), neighbours: Sequence[Pass] = ()
) -> list[Pass]:
    """The passes to run, each after all that it needs. Names are sought in `neighbours` first."""
    nearby = {each.info.name: each for each in neighbours}
    ordered: dict[str, Pass] = {}

    def visit(pass_: Pass, path: tuple[str, ...]) -> None:
        for name in pass_.info.required:
            needs = f"The pass {pass_.info.name} requires {name}"
            if name in path:
                raise BadValueError(
                    f"{needs}, which closes a cycle: {' -> '.join((*path, name))}.",
                    remedy="Remove one of these prerequisites.",
                )
            found = nearby.get(name) or find_pass(name)
            if found is None:
                raise UnknownNameError(f"{needs}, which is unknown.", remedy=suggest_pass(name))
            if name in disabled:
                raise BadValueError(
                    f"{needs}, which is disabled.", remedy="Disable both of them, or neither."
                )
            if name not in ordered:
                visit(as_pass(found), (*path, name))
        ordered[pass_.info.name] = pass_

    visit(wanted, (wanted.info.name,))
    return list(ordered.values())


def require_returned(result: object, expected: type, pass_name: str) -> None:
    if not isinstance(result, expected):
        got = "None" if result is None else f"a value of type {type(result).__name__}"
        raise BadTypeError(
            f"The pass {pass_name} must return its {expected.__name__}, but returned {got}.",
            remedy="Return the new one, or the argument itself if nothing changes.",
        )


def _verify_result(name: str, before: IRModule, after: IRModule) -> None:
    try:
        with _blaming(name, "in the result of"):
            verify(after)
    except DiagnosticError:
        # The pass is not at fault if it was handed a broken module.
        with _blaming(name, "in the input of"):
            verify(before)
        raise


@contextmanager
def _blaming(name: str, where: str) -> Iterator[None]:
    """Add the innermost pass's name to an exception, which keeps its type."""
    try:
        yield
    except Exception as error:
        if "pass_name" not in vars(error):
            vars(error)["pass_name"] = name
            note = f"{where} the pass {name}"
            if isinstance(error, DiagnosticError):
                error.diagnostics += (Diagnostic("note", note),)
            elif isinstance(error, Error):
                error.place = f"{note}\n  {error.place}" if error.place else note
            else:
                error.add_note(note)
        raise
