"""Every fault in a text is a DiagnosticError that points at it."""

import re

import numpy as np
import pytest

import tensorglass as tg

GRAPH = "@graph\ndef main(x: f32[n, 8], w: f32[4, 8]):\n    {}\n    return x\n"
KERNEL = "@kernel\ndef k(x: f32[n], y: Out[f32[n]]):\n    for i in range(n):\n        {}\n"


def check(template, marked, message):
    """The part of `marked` between « and » is what must be underlined."""
    text = template.format(marked)
    with pytest.raises(tg.DiagnosticError, match=re.escape(message)) as caught:
        tg.parse(text.replace("«", "").replace("»", ""), {"weight": np.ones(3)})
    span, before = caught.value.span, text.partition("«")[0]
    assert span.line == before.count("\n") + 1
    assert span.column == len(before.rpartition("\n")[2])
    assert span.text[span.column : span.end_column] == re.search("«(.*)»", text)[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("é = relu(«x @ w»)", "matmul"),
        ("y = «matmull»(x, w)", "Did you mean matmul"),
        ("y = relu(«xx»)", "Unknown name xx"),
        ("y = reshape(x, («m», 8))", "Unknown name m"),
        ('y = «reshape(x, ("m", 8))»', "m"),
        ("y = transpose(x, «w»)", "w is a tensor"),
        ("y = x / «n»", "n is a size"),
        ("y = «x + i32(1)»", "i32"),
        ("y = «relu(x, 1)»", "too many arguments"),
        ("y = «relu()»", "relu"),
        ("y = «sum(x, axis=1)»", "axis"),
        ('y = «softmax(x, axis="last")»', "axis"),
        ('y = «cast(x, "f17")»', "f17"),
        ("y: «f32[n, 4]» = relu(x)", "y is declared as f32[n, 4], but is f32[n, 8]"),
        ("y: «float»[n, 8] = relu(x)", "float is not a dtype"),
        ("y: «f32[n, 8]»", "never assigned"),
        ('y = «const("weights")»', "Did you mean weight"),
        ("y = i8(«[1, 300]»)", "300 is not a value of i8"),
        ("y = f32(«[[1], [2, 3]]»)", "equal lengths"),
        ("y = x * («1 / 0»)", "cannot be calculated"),
        ("y = «x[0]»", "slice"),
        ("«x[0]» = 1", "tensors never change"),
        ("a, b = «relu(x)»", "2 name(s) for 1 result(s)"),
        ("«relu(x)»", "thrown away"),
        ("if «x»:\n        pass", "must be one bool"),
        ("«for i in range(2):»\n        pass", "cannot loop"),
        ("«import os»", "cannot contain"),
        ("y = «main»(x, w)", "is recursive"),
        ('y = «__import__("os").getcwd»()', "Unknown operator"),
        ("y = relu«(»x", "Syntax error"),
        ("é = x «$» 2", "Syntax error"),
    ],
)
def test_faults_in_graphs(line, message):
    check(GRAPH, line, message)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y[i] = x[«j»]", "Unknown name j"),
        ("y[i] = «xs»[i]", "Unknown name xs"),
        ("for j in range(«m»): pass", "`*, m: index`"),
        ("t = alloc(f32[«m»])", "Unknown name m"),
        ("«t = alloc(f32[i])»", "depends on a loop counter"),
        ("«t = alloc(f32[-1])»", "cannot have the shape"),
        ('t = «alloc(f32[2], scope="on chip")»', "A scope has letters"),
        ("«x = alloc(f32[2])»", "already a parameter"),
        ("y[i] = «x[i, 0]»", "x has 1 axes"),
        ("y[i] = «x»", "x has 1 axes"),
        ("y[«x[i]»] = 0", "must be an integer"),
        ("y[i] = «x[i] + i»", "cannot combine f32 with index"),
        ("y[i] = f32(i * «0.5»)", "0.5 is not a value of index"),
        ("«y[i] = i»", "Convert it with f32"),
        ("«x[i] = 0»", "x is an input"),
        ("«i = 0»", "already a size, a loop counter"),
        ("for «i» in range(2): pass", "already a size, a loop counter"),
        ("for j in «range(0, n, 0)»: pass", "step"),
        ("y[i] = «expp(x[i])»", "Did you mean exp"),
        ("«y[i] = x[ramp(4)]»", "4 lanes are stored"),
        ("«if x[i]: pass»", "must be a bool"),
        ("«while True: pass»", "cannot contain"),
        ("«return y»", "Out parameters"),
        ("if i < 1: t = x[i]\n        y[i] = «t»", "end of that block"),
    ],
)
def test_faults_in_kernels(line, message):
    check(KERNEL, line, message)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("«def f(x: f32[1]): return x»", "must be marked"),
        ("«x = 1»", "Expected a function"),
        ("@graph(«fast=True»)\ndef f(x: f32[1]): return x", "no option fast"),
        ("@«graph(bounds={m: (1, 2)})»\ndef f(x: f32[n]): return x", "not a size of f"),
        ("@«graph(bounds={n: (2, 1)})»\ndef f(x: f32[n]): return x", "not a range"),
        ("@graph\ndef f(«x»): return x", "has no type"),
        ("@graph\ndef f(x: f32[1], «x: f32[1]»): return x", "Two parameters"),
        ("@graph\ndef f(x: f32[«1.5»]): return x", "cannot be a size"),
        ("@graph\ndef f(x: «f32[-1]»): return x", "negative"),
        ("@graph\ndef f(x: «'f32[n'»): return x", "Syntax error"),
        ("@graph\ndef f(x: f32[1]) -> «f32[2]»: return x", "is declared as f32[2]"),
        ("@graph\ndef f(x: f32[1]): «y = exp(x)»", "does not return"),
        ("@kernel\ndef f(): pass\n@kernel\n«def f(): pass»", "Two functions"),
        ("@kernel\ndef f(x: f32[2]): pass\n@graph\ndef g(): return «f(1)»", "expects f32[2]"),
        ("@graph\ndef f(): return g()\n@graph\ndef g(): return «f»()", "f is recursive"),
    ],
)
def test_faults_in_definitions(text, message):
    check("{}", text, message)


def test_the_message_shows_the_line():
    with pytest.raises(tg.DiagnosticError) as caught:
        tg.parse(GRAPH.format("y = relu(z)"), source_name="model.tgir")
    assert str(caught.value).splitlines() == [
        "Unknown name z.",
        "  model.tgir, line 3:",
        "    y = relu(z)",
        "             ^",
        "  Assign it first, on every path, or make it a parameter.",
    ]


def chain_of(count, line):
    return "\n    ".join(line.format(this=step + 1, last=step) for step in range(count))


SUMS = " * ".join(f"(a{k} + b{k})" for k in range(40))
OUTSIZED = {
    "long": " " * 8_000_001,
    "nul": GRAPH.format("y = \0"),
    "surrogate": GRAPH.format("y = '\ud800'"),
    "brackets": GRAPH.format("y = " + "(" * 5000 + "x" + ")" * 5000),
    "signs": GRAPH.format("y = " + "-" * 100_000 + "x"),
    "sum": GRAPH.format("y = x" + " + x" * 100_000),
    "short sum": GRAPH.format("y = x" + " + x" * 300),
    "conjunction": KERNEL.format("if i < 1" + " and i < 1" * 5000 + ": pass"),
    "chains": KERNEL.format("if " + "True < (" * 40 + "True" + ") < True" * 40 + ": pass"),
    "digits": GRAPH.format("y = x + 0x" + "f" * 10_000),
    "power": GRAPH.format("y = x + 9 ** 9 ** 9 ** 9"),
    "tuple": GRAPH.format("y = reshape(x, (1,) * 2 ** 60)"),
    "product": f"@graph\ndef f(x: f32[{SUMS}]): return x",
    "clamps": f"@graph\ndef f(x: f32[{'max(min(' * 60}n{', m) - 1, 2)' * 60}]): return x",
    "flatten": f"@graph\ndef f(x: f32[{SUMS[: SUMS.index(' * (a30')].replace('*', ',')}]):\n"
    "    return reshape(x, (-1,))",
    "squares": "@kernel\ndef square(x: f32[n], y: Out[f32[n * n + 1]]): pass\n"
    f"@graph\ndef f(x0: f32[n]):\n    {chain_of(60, 'x{this} = square(x{last})')}\n    return x0",
    "halves": "@kernel\ndef cut(x: f32[n], y: Out[f32[n // 2 + n % 3]]): pass\n"
    f"@graph\ndef f(x0: f32[n]):\n    {chain_of(60, 'x{this} = cut(x{last})')}\n    return x0",
    "calls": "".join(f"@graph\ndef f{k}(): return f{k + 1}()\n" for k in range(2000)),
}


@pytest.mark.parametrize("name", OUTSIZED)
def test_outsized_texts_are_refused(name):
    with pytest.raises(tg.DiagnosticError) as caught:
        tg.parse(OUTSIZED[name])
    assert caught.value.span is not None


def test_names_for_indices_cannot_double_without_end():
    lines = chain_of(200, "a{this} = a{last} + a{last}")
    module = tg.parse(f"@kernel\ndef k(y: Out[i64[a0]]):\n    {lines}\n    y[0] = a200")
    assert len(str(module)) < 50_000


def test_text_just_inside_the_nesting_limit_works():
    module = tg.parse(KERNEL.format("y[i] = x[i]" + " + x[i]" * 190))
    assert tg.structural_equal(tg.parse(str(module)), module)
    assert tg.interpret(module["k"], np.ones(2, np.float32)).tolist() == [191, 191]


def test_wrong_arguments():
    with pytest.raises(TypeError, match="takes a string"):
        tg.parse(b"")
    with pytest.raises(TypeError, match="dictionary"):
        tg.parse("", [np.ones(1)])
