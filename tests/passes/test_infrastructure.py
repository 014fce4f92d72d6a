"""Passes, Sequential, PassContext and its config."""

import subprocess
import sys
import threading
from dataclasses import replace

import pytest
from support.check_pass import main, parse

import tensorglass as tg
from tensorglass.compiler.passes import Sequential, graph_pass, kernel_pass, module_pass
from tensorglass.compiler.passes.infrastructure.extensions import lower_passes, with_graph_passes

MODULE = parse(main("x: f32[4]", "y = exp(x); z = relu(y); return z"))
MIXED = parse("""
    @kernel
    def copy(x: f32[4], y: Out[f32[4]]):
        for i in range(4):
            y[i] = x[i]

    @graph(fused=True)
    def group(x: f32[4]):
        return exp(x)

    @graph
    def main(x: f32[4]):
        return group(copy(x))
""")


def logging_pass(log, name, **options):
    return module_pass(name=name, **options)(lambda module: log.append(name) or module)


def test_decorators_describe_the_pass():
    @module_pass
    def Bare(module):
        return module

    @module_pass(name="Other", opt_level=3, required=[Bare, "FoldConstant"])
    def Full(module):
        return module

    assert Bare.info == tg.passes.PassInfo("Bare", 0, ())
    assert Full.info == tg.passes.PassInfo("Other", 3, ("Bare", "FoldConstant"))
    assert Bare()(MODULE) is Bare(MODULE) is MODULE


def test_each_kind_of_pass_gets_its_own_functions_and_the_arguments_it_asks_for():
    seen = []
    with tg.PassContext() as context:
        graph_pass(lambda f: seen.append(f.name) or f)(MIXED)
        kernel_pass(lambda k, c: seen.append((k.name, c)) or k)(MIXED)
        graph_pass(lambda f, m, c: seen.append((m, c)) or f)(MIXED)
    assert seen == ["main", ("copy", context), (MIXED, context)]


def test_a_class_becomes_a_pass_with_options():
    @graph_pass(opt_level=1)
    class Keep:
        def __init__(self, count):
            self.count = count

        def transform(self, function):
            kept = function.bindings[: self.count]
            return replace(function, name="renamed", bindings=kept, results=kept[-1].results)

    assert Keep.info.name == "Keep"
    result = Sequential([Keep(1)])(MODULE)
    assert str(result) == str(parse(main("x: f32[4]", "y = exp(x); return y")))
    with pytest.raises(TypeError, match=r"List it as Keep\(...\)"):
        Sequential([Keep])


def test_a_lone_function_is_accepted():
    assert list(tg.passes.InferType(MIXED["copy"]).functions) == ["copy", "main"]
    with pytest.raises(tg.Error, match="Expected a module"):
        tg.passes.InferType("model.onnx")


@pytest.mark.parametrize("decorator", [module_pass, graph_pass, kernel_pass])
@pytest.mark.parametrize("returned", [None, 3])
def test_the_wrong_return_type_names_the_pass(decorator, returned):
    with pytest.raises(TypeError, match="The pass Careless must return"):
        decorator(name="Careless")(lambda _: returned)(MIXED)


@pytest.mark.parametrize(
    "make",
    [
        lambda: module_pass(2),
        lambda: module_pass(lambda: None),
        lambda: module_pass(opt_level="2")(lambda m: m),
        lambda: module_pass(type("NoMethod", (), {})),
        lambda: Sequential([lambda m: m]),
        lambda: Sequential(tg.passes.InferType),
        lambda: tg.PassContext(opt_level=-1),
        lambda: tg.PassContext(disabled=[3]),
        lambda: tg.PassContext(config=["verify_each"]),
        lambda: tg.PassContext(instruments=[tg.instruments.Timing]),
        lambda: tg.PassContext(instruments=[object()]),
    ],
)
def test_misuse_is_refused_at_once(make):
    with pytest.raises(tg.Error):
        make()


def test_a_broken_result_names_the_pass_and_a_broken_input_does_not_blame_it():
    def drop_first(function):
        return replace(function, bindings=function.bindings[1:])

    with pytest.raises(tg.DiagnosticError, match="in the result of the pass Lossy"):
        Sequential([graph_pass(name="Lossy")(drop_first)])(MODULE)
    with pytest.raises(tg.DiagnosticError, match="in the input of the pass Innocent"):
        graph_pass(name="Innocent")(lambda f: replace(f))(drop_first(MODULE["main"]))


def test_built_in_passes_are_verified_only_on_request():
    function = parse(main("x: f32[4]", "y = exp(x); z = sigmoid(y); return z"))["main"]
    broken = replace(function, params=())
    tg.passes.Decompose(broken)
    with tg.PassContext(config={"verify_each": True}), pytest.raises(tg.DiagnosticError):
        tg.passes.Decompose(broken)


def test_an_exception_keeps_its_type_and_names_the_innermost_pass():
    inner = module_pass(name="Inner")(lambda module: {}["key"])
    with pytest.raises(KeyError) as caught:
        Sequential([module_pass(name="Outer")(lambda module: inner(module))])(MODULE)
    assert caught.value.args == ("key",)
    assert caught.value.pass_name == "Inner"
    assert caught.value.__notes__ == ["in the pass Inner"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["Low", "Middle"]),
        ({"opt_level": 0}, ["Low"]),
        ({"opt_level": 3}, ["Low", "Middle", "High"]),
        ({"required": ["High"]}, ["Low", "Middle", "High"]),
        ({"disabled": "Low"}, ["Middle"]),
        ({"required": ["Middle"], "disabled": ["Middle"]}, ["Low"]),
        ({"required": ["Absent"]}, ["Low", "Middle"]),
        ({"disabled": ["Nested"]}, ["Low"]),
    ],
)
def test_the_context_chooses_the_members(options, expected):
    log = []
    levels = {"Low": 0, "Middle": 2, "High": 3, "Absent": 0}
    low, middle, high, _ = (logging_pass(log, name, opt_level=n) for name, n in levels.items())
    pipeline = Sequential([low, Sequential([middle, high], name="Nested")])
    assert pipeline.info.opt_level == 0
    with tg.PassContext(**options):
        pipeline(MODULE)
    assert log == expected


def test_a_direct_call_bypasses_the_lists():
    log = []
    high = logging_pass(log, "High", opt_level=3)
    with tg.PassContext(disabled=["High"]):
        high(MODULE)
    assert log == ["High"]


def test_prerequisites_run_first_whatever_their_level_and_however_the_pass_is_called():
    log = []
    logging_pass(log, "First", opt_level=9)
    logging_pass(log, "Second", required=["First"])
    third = logging_pass(log, "Third", required=["Second", "First"])
    Sequential([third])(MODULE)
    third(MODULE)
    assert log == ["First", "Second", "Third"] * 2


def test_bad_prerequisites_name_both_passes():
    log = []
    needy = Sequential([logging_pass(log, "Needy", required=["Base"])])
    with pytest.raises(tg.Error, match="Needy requires Base, which is unknown"):
        needy(MODULE)
    logging_pass(log, "Base", required=["Needy"])
    with pytest.raises(tg.Error, match="Needy -> Base -> Needy"):
        needy(MODULE)
    logging_pass(log, "Base")
    with tg.PassContext(disabled=["Base"]), pytest.raises(tg.Error, match="Needy requires Base"):
        needy(MODULE)
    assert log == []
    needy(MODULE)  # the latest definition of Base counts, as when a cell is run again
    assert log == ["Base", "Needy"]


def test_a_users_pass_does_not_displace_a_built_in_one():
    log = []
    logging_pass(log, "FoldConstant")
    logging_pass(log, "Mine", required=["FoldConstant"])(MODULE)
    assert log == ["Mine"]


def test_an_essential_pass_cannot_be_skipped():
    class Refuse:
        def should_run(self, module, info):
            return info.name != "Decompose"

    for options in ({"disabled": ["Decompose"]}, {"instruments": [Refuse()]}):
        with tg.PassContext(**options), pytest.raises(tg.Error, match="depends on Decompose"):
            Sequential([tg.passes.Decompose])(MODULE)


def test_contexts_nest_replace_and_restore():
    default = tg.PassContext.current()
    with tg.PassContext(
        opt_level=0, disabled=["FoldConstant"], config={"verify_each": True}
    ) as outer:
        with pytest.raises(RuntimeError), tg.PassContext() as inner:
            assert tg.PassContext.current() is inner
            assert (inner.opt_level, inner.disabled, inner.config["verify_each"]) == (2, (), False)
            raise RuntimeError
        assert tg.PassContext.current() is outer
        levels = []
        thread = threading.Thread(target=lambda: levels.append(tg.PassContext.current().opt_level))
        thread.start()
        thread.join()
        assert levels == [2]
    assert tg.PassContext.current() is default


def test_an_unknown_name_warns_at_the_users_line():
    with pytest.warns(UserWarning, match="'FoldConstants'. Did you mean FoldConstant") as caught:
        tg.PassContext(disabled=["FoldConstants"])
    assert caught[0].filename == __file__


def test_built_in_names_and_keys_are_known_from_the_first_line():
    code = (
        "import tensorglass as tg; tg.PassContext(0, [], ['GenerateCode'], {'add_lower_pass': []})"
    )
    subprocess.run([sys.executable, "-W", "error::UserWarning", "-c", code], check=True)


def test_config_keys_have_types_and_defaults():
    tg.passes.register_config("test.depth", int, 3, "How deep.")
    assert tg.PassContext().config["test.depth"] == 3
    assert tg.PassContext(config={"test.depth": 5}).config["test.depth"] == 5
    described = tg.PassContext.list_configs()["test.depth"]
    assert described == {"type": "int", "default": 3, "description": "How deep."}
    for config in ({"test.dpeth": 1}, {"test.depth": "5"}, {"test.depth": True}):
        with pytest.raises(tg.Error, match=r"valid keys are: .*add_lower_pass.*test\.depth"):
            tg.PassContext(config=config)


def test_lower_passes_are_sorted_by_phase_and_keep_their_order():
    a, b, c, d, e = (logging_pass([], name) for name in "abcde")
    with tg.PassContext(config={"add_lower_pass": [(7, a), (1, c), (3, d), (1, b), [0, e]]}):
        assert [lower_passes(phase) for phase in range(4)] == [[e], [c, b], [], [d, a]]
    for entry in [(-1, a), (1.0, a), ("1", a), (True, a), (1, print), a]:
        with pytest.raises(tg.Error):
            tg.PassContext(config={"add_lower_pass": [entry]})


def test_graph_passes_go_after_the_first_pass_of_the_name():
    a, b = (logging_pass([], name) for name in "ab")
    fold, infer = tg.passes.FoldConstant, tg.passes.InferType
    with tg.PassContext(config={"add_graph_pass": [("FoldConstant", a), (fold, b)]}):
        assert with_graph_passes([fold, infer, fold]) == [fold, a, b, infer, fold]
        with pytest.raises(tg.Error, match="Choose from InferType"):
            with_graph_passes([infer])
    with pytest.raises(tg.Error, match="Did you mean FoldConstant"):
        tg.PassContext(config={"add_graph_pass": [("FoldConst", a)]})


def test_records_chain_and_include_what_inner_passes_did():
    @module_pass
    def Outer(module):
        tg.passes.remark("mine")
        return tg.passes.Decompose(module)

    module = parse(main("x: f32[4]", "return sigmoid(x)"))
    with tg.passes.record_passes() as records:
        result = Sequential([Sequential([Outer]), tg.passes.InferType])(module)
    outer, infer = records
    assert (outer.name, infer.name) == ("Outer", "InferType")
    assert outer.before is module and outer.after is infer.before is infer.after is result
    assert [remark.message for remark in outer.remarks] == ["mine"]
    assert [rewrite.rule for rewrite in outer.rewrites] == ["decompose-sigmoid"]
    assert infer.remarks == infer.rewrites == ()
