"""For each limit of docs/limits.md, a program that reaches as far towards it as is asked."""

import numpy as np
from large_graphs import OPSETS, Model
from onnx import TensorProto, helper
from support.check_pass import main
from support.onnx_models import value_info

import tensorglass as tg

X = "x: f32[4]"


def function(name, result):
    return f"@graph\ndef {name}({X}):\n    return {result}\n"


def kernel(*lines, length=4):
    heading = f"@kernel\ndef k(x: f32[{length}], y: Out[f32[{length}]]):"
    return "\n ".join([heading, *lines]) + f"\n@graph\ndef main(x: f32[{length}]):\n return k(x)\n"


def operators(count):
    """Each call counts too, so a thousand cost one more."""
    thousand = f"@graph\ndef f({X}):\n" + "    x = sin(x)\n" * 999 + "    return x\n"
    lines = ["x = f(x)"] * (count // 1000) + ["x = sin(x)"] * (count % 1000)
    return thousand + main(X, ";".join([*lines, "return x"]))


def doubling_functions(levels):
    calls = (function(f"f{at + 1}", f"f{at}(f{at}(x))") for at in range(levels))
    return "".join([function("f0", "sin(x)"), *calls, function("main", f"f{levels}(x)")])


def axes(count):
    return main(f"x: f32[{'1, ' * (count - 2)}2, 3]", "return softmax(transpose(x))")


def elements(count):
    return main(f"x: f32[{count}]", "return exp(x)")


def size_levels(count):
    """Two levels are the leaves and the product, and each further symbol adds one."""
    names = [f"n{at}" for at in range(count - 1)]
    params = ", ".join(f"x{name}: f32[{name}, 0]" for name in names)
    shape = " + ".join(names) + " + n0"
    return main(f"{X}, {params}", f"return broadcast_to(x, ({shape}, 4))")


def doubling_size(steps):
    lines = "x = pad(x, widths=((0, x.shape[0] // 3),));" * steps
    return main("x: f32[n]", lines + "return x")


def factors(count):
    return main("x: f32[n]", f"return broadcast_to(sum(x), ({' * '.join('n' * count)},))")


def multiplying_size(steps):
    lines = "x = broadcast_to(sum(x), ((x.shape[0] + m) * (x.shape[0] + 1),));" * steps
    return main("x: f32[n], y: f32[m]", lines + "return x")


def tuple_levels(count):
    return main(X, "x = (x,);" * count + "x = x[0];" * count + "return exp(x)")


def tuple_parts(count):
    return main(X, f"t = ({'x, ' * count}); return exp(t[{count - 1}])")


def lanes(count):
    return kernel(f"y[ramp({count})] = x[ramp({count})] * 2.0", length=count)


def characters(count):
    program = main(X, "return exp(x)")
    return program + "#" * (count - len(program))


def nested_sum(levels):
    """The function, the statement and the first name are three of the levels."""
    return function("main", " + ".join("x" * (levels - 2)))


def nested_loads(levels):
    """The hardest on the stack. A load and its conversion take two levels."""
    depth = (levels - 5) // 2
    return kernel("for i in range(4):", f" y[i] = {'x[index(' * depth}x[i]{')]' * depth}")


def nested_choices(levels):
    return function("main", "sin(x) if sum(x) < 0 else " * (levels - 5) + "x")


def indentation(levels):
    loops = [f"{' ' * at}for i{at} in range({4 if at == 0 else 1}):" for at in range(levels - 1)]
    return kernel(*loops, f"{' ' * (levels - 1)}y[i0] = x[i0]")


def nested_calls(levels):
    calls = (function(f"f{at + 1}", f"f{at}(x)") for at in range(levels - 2))
    return "".join([function("f0", "sin(x)"), *calls, function("main", f"f{levels - 2}(x)")])


def expression_parts(count):
    """A load and its index are two parts, and each `+` is one more."""

    def total(terms):
        return "x[i]" if terms == 1 else f"({total(terms // 2)} + {total(terms - terms // 2)})"

    return kernel("for i in range(4):", f" y[i] = {total((count + 3) // 3)}")


def nested_formula(levels):
    x = tg.te.placeholder((4,))
    y = x
    for _ in range(levels):
        y = tg.te.compute((4,), lambda i, y=y: y[i] + 1)
    return tg.te.kernel([x], y)


def onnx_nodes(count):
    model = Model()
    y = model.input(4)
    for _ in range(count):
        y = model.node("Identity", y)
    return model.returning(y)


def onnx_functions(levels, calls=1):
    """The innermost makes no operator, so only counting nodes can stop it."""
    model = Model()
    callee, domain = "Identity", ""
    for level in range(levels):
        body = [
            helper.make_node(callee, [f"t{at}"], [f"t{at + 1}"], domain=domain)
            for at in range(calls)
        ]
        callee, domain = f"F{level}", "local"
        made = helper.make_function(domain, callee, ["t0"], [f"t{calls}"], body, OPSETS)
        model.functions.append(made)
    return model.returning(model.node("Sin", model.node(callee, model.input(4), domain=domain)))


def onnx_branches(levels):
    """Built in place, since protobuf refuses to copy a message that is nested too deeply."""
    model = Model()
    x, flag = model.input(4), model.input(dtype=TensorProto.BOOL)
    proto = model.returning("y0")
    graph = proto.graph
    for level in range(levels):
        cos = helper.make_node("Cos", [x], [f"e{level}"])
        otherwise = helper.make_graph([cos], "else", [], [value_info(f"e{level}", None)])
        then = helper.make_graph([], "then", [], [value_info(f"y{level + 1}", None)])
        arms = {"else_branch": otherwise, "then_branch": then}
        graph.node.append(helper.make_node("If", [flag], [f"y{level}"], **arms))
        graph = graph.node[0].attribute[1].g
    graph.node.append(helper.make_node("Sin", [x], [f"y{levels}"]))
    return proto


def onnx_loops(levels):
    model = Model()
    x, trips = model.input(4), model.input(dtype=TensorProto.INT64)
    node = helper.make_node("Sin", ["s0"], ["y0"])
    for level in range(levels):
        trip, go = value_info(f"i{level}", (), np.int64), value_info(f"go{level}", (), bool)
        state, result = value_info(f"s{level}", None), value_info(f"y{level}", None)
        body = helper.make_graph([node], "body", [trip, go, state], [go, result])
        start = x if level == levels - 1 else f"s{level + 1}"
        node = helper.make_node("Loop", [trips, "", start], [f"y{level + 1}"], body=body)
    model.nodes.append(node)
    return model.returning(f"y{levels}")


def onnx_concat(symbols):
    model = Model()
    inputs = [model.input(f"n{at}") for at in range(symbols)]
    return model.returning(model.node("Concat", *inputs, axis=0))


def onnx_doubling_size(steps):
    model = Model()
    y = model.input("n")
    for _ in range(steps):
        y = model.node("Concat", y, y, axis=0)
    return model.returning(y)


def read(program):
    if isinstance(program, str):
        return tg.parse(program)
    return tg.from_onnx(program) if hasattr(program, "graph") else program
