"""Planting a mistake in the compiler, to show that a check would notice it."""

import inspect
import textwrap


def plant(monkeypatch, owner, name, right, wrong):
    """Replace some text in a function of a module or a class, until the test ends.

    The function itself changes, so those who have imported it get the mistake too.
    """
    function = inspect.unwrap(getattr(owner, name))
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(right) == 1, f"{name} must hold {right!r} once"
    text = f"from __future__ import annotations\n{source.replace(right, wrong)}"
    [code] = (each for each in compile(text, name, "exec").co_consts if inspect.iscode(each))
    monkeypatch.setattr(function, "__code__", code)
