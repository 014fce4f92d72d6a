"""The options under which passes run, and the life cycle of instruments."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import Any

from tensorglass.compiler.passes.infrastructure.config import describe_configs, read_config
from tensorglass.compiler.passes.infrastructure.registry import (
    PassInfo,
    pass_names,
    require_level,
    warn_of_unknown,
)
from tensorglass.runtime.core.errors import BadTypeError

HOOKS = ("enter_pass_ctx", "should_run", "run_before_pass", "run_after_pass", "exit_pass_ctx")


class PassContext:
    """`with PassContext(...):` chooses which passes run in a block, and who watches them.

    `required` and `disabled` list passes by name. An instrument is any object with some of the
    methods enter_pass_ctx, should_run, run_before_pass, run_after_pass and exit_pass_ctx.
    Contexts nest per thread, and the inner one replaces the outer one completely.
    """

    def __init__(
        self,
        opt_level: int = 2,
        required: Iterable[object] = (),
        disabled: Iterable[object] = (),
        config: Mapping[str, Any] | None = None,
        instruments: Iterable[object] = (),
    ) -> None:
        require_level(opt_level)
        self.opt_level = opt_level
        self.required = pass_names(required, "required")
        self.disabled = pass_names(disabled, "disabled")
        self.config = read_config(config)
        self.instruments = _checked_instruments(instruments)
        warn_of_unknown(self.required + self.disabled, stacklevel=2)

    @staticmethod
    def current() -> PassContext:
        """The innermost context of this thread, or else its default one."""
        return _thread.contexts[-1]

    @staticmethod
    def list_configs() -> dict[str, dict[str, Any]]:
        """The type, default and description of each config key."""
        return describe_configs()

    def __repr__(self) -> str:
        return (
            f"PassContext(opt_level={self.opt_level}, required={list(self.required)}, "
            f"disabled={list(self.disabled)}, config={dict(self.config)}, "
            f"instruments={list(self.instruments)})"
        )

    def __enter__(self) -> PassContext:
        self._enter_instruments()
        _thread.contexts.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _thread.contexts.pop()
        self._exit_instruments()

    def override_instruments(self, instruments: Iterable[object]) -> None:
        """Exit the old instruments, then enter the new ones."""
        new = _checked_instruments(instruments)
        is_entered = self in _thread.contexts
        if is_entered:
            self._exit_instruments()
        self.instruments = new
        if is_entered:
            self._enter_instruments()

    def enables(self, info: PassInfo) -> bool:
        if info.name in self.disabled:
            return False
        return info.name in self.required or info.opt_level <= self.opt_level

    def call_instruments(self, hook: str, *args: object) -> list[Any]:
        """Call a hook of every instrument that has it, in order, and return their answers."""
        return [getattr(each, hook)(*args) for each in self.instruments if hasattr(each, hook)]

    def _enter_instruments(self) -> None:
        # If one fails, the stack unwinds: the others exit, latest first, and all are dropped.
        with ExitStack() as undo:
            undo.callback(self._drop_instruments)
            for instrument in self.instruments:
                if hasattr(instrument, "enter_pass_ctx"):
                    instrument.enter_pass_ctx()
                if hasattr(instrument, "exit_pass_ctx"):
                    undo.callback(instrument.exit_pass_ctx)
            undo.pop_all()

    def _exit_instruments(self) -> None:
        try:
            self.call_instruments("exit_pass_ctx")
        except BaseException:
            self._drop_instruments()
            raise

    def _drop_instruments(self) -> None:
        self.instruments = ()


def _checked_instruments(instruments: Iterable[object] | None) -> tuple[object, ...]:
    if instruments is None:
        return ()
    listed = tuple(instruments) if isinstance(instruments, Iterable) else (instruments,)
    for instrument in listed:
        if isinstance(instrument, type):
            raise BadTypeError(
                f"{instrument.__name__} is a class, not an instrument.",
                remedy=f"Make one with {instrument.__name__}().",
            )
        if not any(hasattr(instrument, hook) for hook in HOOKS):
            raise BadTypeError(
                f"{instrument!r} is not an instrument.",
                remedy=f"Give it one of the methods {', '.join(HOOKS)}.",
            )
    return listed


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.contexts = [PassContext()]


_thread = _ThreadState()
