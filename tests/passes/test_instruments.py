"""The order of instruments' hooks, what follows an exception, and the built-in instruments."""

import pytest
from support.check_pass import main, parse

import tensorglass as tg
from tensorglass.compiler.passes import Sequential, module_pass

MODULE = parse(main("x: f32[4]", "y = sigmoid(x); return y"))
P = module_pass(name="P")(lambda module: module)
Q = module_pass(name="Q")(lambda module: module)
FAILS = module_pass(name="Fails")(lambda module: 1 / 0)


class Logger:
    def __init__(self, name, log, fails_in=None, refuses=()):
        self.name, self.log, self.fails_in, self.refuses = name, log, fails_in, refuses

    def note(self, hook, info=None):
        self.log.append(f"{self.name}.{hook}" + (f":{info.name}" if info else ""))
        if hook == self.fails_in:
            raise RuntimeError(self.name)

    def enter_pass_ctx(self):
        self.note("enter")

    def should_run(self, module, info):
        self.note("ask", info)
        return info.name not in self.refuses

    def run_before_pass(self, module, info):
        self.note("before", info)

    def run_after_pass(self, module, info):
        self.note("after", info)

    def exit_pass_ctx(self):
        self.note("exit")


def test_a_sequential_has_hooks_around_those_of_its_enabled_members():
    log = []
    with tg.PassContext(disabled=["Q"], instruments=[Logger("A", log)]):
        Sequential([P, Q], name="S")(MODULE)
    expected = "A.enter A.ask:S A.before:S A.ask:P A.before:P A.after:P A.after:S A.exit"
    assert log == expected.split()


def test_all_are_asked_one_refusal_skips_and_required_passes_are_not_asked_about():
    log = []
    instruments = [Logger("A", log, refuses=["P", "Q"]), Logger("B", log)]
    with tg.PassContext(required=["Q"], instruments=instruments):
        Q(P(MODULE))
    assert log[2:-2] == ["A.ask:P", "B.ask:P", "A.before:Q", "B.before:Q", "A.after:Q", "B.after:Q"]


ENTER, EXIT = "A.enter B.enter C.enter", "A.exit B.exit C.exit"
ASK, BEFORE = "A.ask B.ask C.ask", "A.before B.before C.before"


@pytest.mark.parametrize(
    ("hook", "expected", "are_dropped"),
    [
        ("enter", "A.enter B.enter A.exit", True),
        ("ask", f"{ENTER} A.ask B.ask {EXIT}", False),
        ("before", f"{ENTER} {ASK} A.before B.before {EXIT}", False),
        ("after", f"{ENTER} {ASK} {BEFORE} A.after B.after {EXIT}", False),
        ("exit", f"{ENTER} {ASK} {BEFORE} A.after B.after C.after A.exit B.exit", True),
        (None, f"{ENTER} {ASK} {BEFORE} {EXIT}", False),
    ],
)
def test_what_follows_an_exception(hook, expected, are_dropped):
    log = []
    outer = tg.PassContext.current()
    context = tg.PassContext(
        instruments=[Logger("A", log), Logger("B", log, hook), Logger("C", log)]
    )
    with pytest.raises(RuntimeError if hook else ZeroDivisionError), context:
        (P if hook else FAILS)(MODULE)
    assert [entry.partition(":")[0] for entry in log] == expected.split()
    assert tg.PassContext.current() is outer
    assert len(context.instruments) == (0 if are_dropped else 3)


def test_after_a_failed_entry_the_others_exit_latest_first():
    log = []
    instruments = [Logger("A", log), Logger("B", log), Logger("C", log, "enter")]
    with pytest.raises(RuntimeError), tg.PassContext(instruments=instruments):
        log.append("block")
    assert log == ["A.enter", "B.enter", "C.enter", "B.exit", "A.exit"]


def test_overriding_exits_the_old_and_enters_the_new():
    log = []
    with tg.PassContext(instruments=[Logger("A", log)]) as context:
        context.override_instruments([Logger("B", log)])
    assert log == ["A.enter", "A.exit", "B.enter", "B.exit"]


def test_timing_is_a_tree_that_survives_failures():
    timing = tg.instruments.Timing()
    with pytest.raises(ZeroDivisionError), tg.PassContext(instruments=[timing]):
        with pytest.raises(ZeroDivisionError):
            Sequential([P, FAILS], name="First")(MODULE)
        Sequential([Sequential([Q], name="Inner"), FAILS], name="Second")(MODULE)
    assert [line.rsplit(maxsplit=3)[0] for line in str(timing).splitlines()[1:]] == [
        "First (unfinished)",
        "  P",
        "  Fails (unfinished)",
        "Second (unfinished)",
        "  Inner",
        "    Q",
        "  Fails (unfinished)",
    ]
    second = timing.passes[1]
    inner, failed = second.children
    assert second.own_seconds == pytest.approx(second.seconds - inner.seconds - failed.seconds)
    assert f"{inner.seconds / second.seconds:.1%}" in str(timing).splitlines()[5]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["after P", "after Decompose"]),
        ({"before": True}, ["before P", "before Decompose"]),
        ({"before": ["Decompose"], "after": "P"}, ["after P", "before Decompose"]),
    ],
)
def test_print_shows_the_chosen_moments(capsys, options, expected):
    with tg.PassContext(instruments=[tg.instruments.Print(**options)]):
        result = tg.passes.Decompose(P(MODULE))
    modules = [result if moment == "after Decompose" else MODULE for moment in expected]
    assert capsys.readouterr().out == "".join(map("# {}\n{}\n".format, expected, modules))


def test_dump_numbers_its_files_and_refreshing_deletes_only_dumps(tmp_path):
    folder = tmp_path / "my dumps" / "é"
    odd = module_pass(name="../odd name")(lambda module: module)

    def dump(*passes, refresh=False):
        with tg.PassContext(instruments=[tg.instruments.Dump(folder, refresh=refresh)]):
            for each in passes:
                each(MODULE)
        return sorted(path.name for path in folder.iterdir())

    assert dump(P, tg.passes.Decompose) == ["000_P.tgir", "001_Decompose.tgir"]
    dumped = tg.parse((folder / "001_Decompose.tgir").read_text())
    assert tg.structural_equal(dumped, tg.passes.Decompose(MODULE))
    assert dump(odd)[2:] == ["002_odd_name.tgir"]
    (folder / "notes.txt").write_text("mine")
    assert dump(Q, refresh=True) == ["000_Q.tgir", "notes.txt"]
    (folder / "000_Q.tgir").write_text(str(MODULE))
    assert dump(Q, refresh=True) == ["000_Q.tgir", "001_Q.tgir", "notes.txt"]
    with pytest.raises(tg.Error, match="Cannot dump into"):
        tg.PassContext(instruments=[tg.instruments.Dump(folder / "notes.txt")]).__enter__()
