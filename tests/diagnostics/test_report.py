"""Diagnostics that passes emit."""

import pytest
from support.check_pass import main, parse

import tensorglass as tg
from tensorglass.compiler.diagnostics.report import is_recording

MODULE = parse(main("x: f32[4]", "y = exp(x); z = relu(y); return z"))


def complaining(*levels):
    @tg.passes.graph_pass
    def Lint(function):
        for level, binding in zip(levels, function.bindings, strict=True):
            tg.passes.emit(level, f"No {binding.op.name}.", binding.origins, "Remove it.")
        return function

    return Lint


@pytest.mark.parametrize("levels", [("error", "error"), ("warning", "error"), ("error", "note")])
def test_one_error_follows_the_pass_and_holds_every_diagnostic(levels):
    with pytest.raises(tg.DiagnosticError) as caught:
        complaining(*levels)(MODULE)
    for part in ["No exp.", "line 3", "y = exp(x)", "No relu.", "line 4", "^^^", "the pass Lint"]:
        assert part in str(caught.value)


def test_warnings_and_notes_are_shown_every_time_and_stop_nothing(capsys):
    for _ in range(2):
        assert complaining("warning", "note")(MODULE) is MODULE
        shown = capsys.readouterr().err
        assert shown.startswith("warning: No exp.")
        assert "note: No relu." in shown and "z = relu(y)" in shown


def test_an_exception_loses_no_earlier_diagnostic(capsys):
    def failing(error):
        @tg.passes.module_pass
        def Failing(module):
            tg.passes.emit("error", "First.")
            raise error

        return Failing

    with pytest.raises(tg.DiagnosticError, match=r"Second.\nFirst."):
        failing(tg.DiagnosticError("Second."))(MODULE)
    with pytest.raises(RuntimeError):
        failing(RuntimeError())(MODULE)
    assert capsys.readouterr().err == "First.\n"


def test_outside_a_pass_an_error_is_raised_at_once():
    with pytest.raises(tg.DiagnosticError, match="Now"):
        tg.passes.emit("error", "Now.")
    with pytest.raises(ValueError, match="error, warning or note"):
        tg.passes.emit("fatal", "Now.")


def test_remarks_are_collected_only_for_a_listener():
    answers = []
    ask = tg.passes.module_pass(lambda module: answers.append(is_recording()) or module)
    ask(MODULE)
    with tg.passes.record_passes():
        ask(MODULE)
    assert answers == [False, True]
