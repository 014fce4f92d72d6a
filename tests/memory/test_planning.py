"""Where the planner puts buffers, and the faults that other planners have had."""

import numpy as np
import pytest
from support.native import assert_close, floats, seeds
from support.pools import CHAIN, Guarded, chain, external, softmax, tensors

import tensorglass as tg
from tensorglass.compiler.packing.packers import BUILT_IN

KB = 1024


def check(text, inputs, expected, pools=None, **context):
    """Native code, the interpreter and the reparsed text must all give `expected`."""
    pools = external() if pools is None else pools
    module = tg.parse(text) if isinstance(text, str) else text
    with tg.PassContext(config={"verify_each": True}, **context):
        trace = tg.trace(module, pools=pools)
    lowered = trace.steps[-1].after
    reparsed = tg.parse(str(lowered), lowered.constants)
    assert tg.structural_equal(reparsed, lowered)
    assert_close(tg.interpret(reparsed, *inputs), expected)
    assert_close(Guarded(trace.executable)(*inputs), expected)
    assert_close(Guarded(tg.compile(reparsed, pools=pools))(*inputs), expected)
    return trace


def check_chain(pools, **context):
    return check(CHAIN, [floats(4, 64)], chain(floats(4, 64)), pools, **context)


def two_pools(cap, **options):
    fast = tg.PoolInfo("fast", size_cap=cap, alignment=256, external=True)
    return tg.WorkspaceMemoryPools([fast, tg.PoolInfo("slow", alignment=4096)], **options)


def test_the_default_is_one_internal_pool_of_each_kind_in_each_memory():
    text = """
    @graph
    def main(x: f32[4, 64]):
        a = on_device(softmax(softmax(x + const("w"))), device="cpu:1")
        return softmax(on_device(softmax(a * const("w")), device="cpu:0"))
    """
    pools = tg.compile(tg.parse(text, {"w": floats(4, 64)})).pools
    assert {(pool.kind, pool.device.id, pool.external) for pool in pools} == {
        (kind, number, False) for kind in ("workspace", "constant") for number in (0, 1)
    }


@pytest.mark.parametrize("algorithm", BUILT_IN)
def test_every_algorithm_can_be_chosen(algorithm):
    trace = check_chain(external(algorithm=algorithm))
    assert trace.executable.pools["ram"].size == trace.memory["main"].pressure == 3 * KB


def test_a_users_algorithm_is_used_and_checked():
    tg.register_packer(
        "spread", lambda bs, _: {b.name: ("ram", i * 4096) for i, b in enumerate(bs)}
    )
    assert check_chain(external(algorithm="spread")).executable.pools[0].size == 13 * KB
    tg.register_packer("heap", lambda buffers, _: {each.name: ("ram", 0) for each in buffers})
    with pytest.raises(tg.Error, match="conflict"):
        tg.compile(tg.parse(CHAIN), pools=external(algorithm="heap"))


@pytest.mark.parametrize(("cap", "sizes"), [(3 * KB, [3 * KB, 0]), (3 * KB - 1, [2 * KB, KB])])
def test_what_exceeds_a_cap_goes_to_the_next_pool(cap, sizes):
    assert [pool.size for pool in check_chain(two_pools(cap)).executable.pools] == sizes


def test_pools_count_at_level_zero_too():
    assert check_chain(external(), opt_level=0).executable.pools["ram"].size >= 3 * KB


def test_a_pinned_buffer_has_no_fallback():
    assert tensors(check_chain(two_pools(None, pins={"b": "slow"})))["b"][0] == "slow"
    with pytest.raises(tg.PoolOverflowError, match="'b' of 1,024 bytes"):
        tg.compile(tg.parse(CHAIN), pools=two_pools(KB - 1, pins={"b": "fast"}))
    with pytest.raises(tg.Error, match="'bb' is pinned, but no planned buffer"):
        tg.compile(tg.parse(CHAIN), pools=two_pools(None, pins={"bb": "fast"}))


def test_an_overflow_names_what_is_in_the_way_and_a_cap_that_does():
    with pytest.raises(tg.PoolOverflowError, match=r"In the way: .*'a'") as caught:
        tg.compile(tg.parse(CHAIN), pools=[tg.PoolInfo("sram", size_cap=2 * KB)])
    assert caught.value.pressure == 3 * KB
    _, place, blockers, _ = map(str.strip, str(caught.value).splitlines())
    assert place == "in the pass PlanMemory" and blockers.endswith("bytes).")
    check_chain([tg.PoolInfo("sram", size_cap=caught.value.needed["sram"])])


def test_hill_climbing_goes_on_when_the_greedy_plan_overflows():
    widths = [16, 96, 48, 64, 80, 16]
    lines = [f"v{i + 1} = matmul(v{i}, const('w{i}'))" for i in range(len(widths) - 1)]
    weights = {f"w{i}": floats(widths[i], widths[i + 1]) for i in range(len(lines))}
    text = f"@graph\ndef main(v0: f32[1, 16]):\n    {'; '.join(lines)}; return v{len(lines)}"
    trace = tg.trace(tg.parse(text, weights))
    greedy = trace.replanning(algorithm="greedy_by_size").memory["main"]
    assert greedy.size > greedy.pressure
    caps = {"workspace": greedy.pressure}
    assert isinstance(trace.replanning(caps, "greedy_by_size").failure.error, tg.PoolOverflowError)
    assert trace.replanning(caps).executable.pools["workspace"].size == greedy.pressure


def test_a_target_needs_access_and_a_writer_write_access():
    rom = tg.PoolInfo("rom", targets={"cpu": "ro"})
    placed = tensors(check_chain([rom, tg.PoolInfo("gpu", ["cuda"]), tg.PoolInfo("ram", ["cpu"])]))
    assert {pool for pool, _ in placed.values()} == {"ram"}
    with pytest.raises(tg.Error, match="'a' has no pool that the target 'cpu' can write"):
        tg.compile(tg.parse(CHAIN), pools=rom)


def test_a_buffer_goes_to_a_pool_of_its_device_and_scope():
    module = tg.place(tg.parse(CHAIN), tg.cpu(1), scope="A", nodes=["b", "c"])
    pools = [tg.PoolInfo("host"), tg.PoolInfo("bank", device="cpu:1/A", external=True)]
    trace = check(module, [floats(4, 64)], chain(floats(4, 64)), pools)
    assert [tensors(trace)[name][0] for name in "bd"] == ["bank", "host"]
    assert not trace.memory["main"].unplanned  # the copies are in the pools too
    assert trace.executable.stats()["device_copies"] == 2
    bank = trace.executable.pools["bank"]
    assert (bank.device, bank.scope) == (tg.cpu(1), "A")
    with pytest.raises(tg.Error, match="has no pool on cpu:1/A"):
        tg.compile(module, pools=pools[:1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tg.PoolInfo("p", alignment=48), "power of two"),
        (lambda: tg.PoolInfo("p", size_cap=-1), "0 or more"),
        (lambda: tg.PoolInfo(""), "cannot be called"),
        (lambda: tg.PoolInfo("p", device="cpu:0/Z"), "no memory scope"),
        (lambda: tg.PoolInfo("p", targets={"cpu": "x"}), '"rw" or "ro"'),
        (lambda: tg.WorkspaceMemoryPools([tg.PoolInfo("p")] * 2), "2 pools are called 'p'"),
        (lambda: tg.WorkspaceMemoryPools(["p"]), "list of PoolInfo"),
        (lambda: external(algorithm="magic"), "greedy_by_size"),
        (lambda: external(pins={"a": "rom"}), "not in this list"),
        (lambda: (external(), tg.ConstantMemoryPools([tg.PoolInfo("ram")])), "2 pools"),
        (lambda: (external(), external("other")), "one of each"),
        (lambda: "sram", "one of each"),
    ],
)
def test_bad_pools_are_refused(make, message):
    with pytest.raises(tg.Error, match=message):
        tg.compile(tg.parse(CHAIN), pools=make())


@pytest.mark.parametrize(
    ("keep", "fetch"),
    [
        ("kept = reshape(a, (256,))", "reshape(kept, (4, 64))"),
        ("kept = match_shape(a, (k, 64))", "match_shape(kept, (4, 64))"),
        ("kept = (a, x)", "kept[0]"),
        ("def kept():\n        return a", "kept()"),
        ("kept = a if flag else x", "kept"),
    ],
)
def test_an_alias_keeps_its_buffer_alive(keep, fetch):
    body = f"a = softmax(x)\n    {keep}\n    b = softmax(softmax(softmax(x * 2.0)))"
    text = f"@graph\ndef main(x: f32[4, 64], flag: bool[()]):\n    {body}\n    return {fetch} + b"
    x = floats(4, 64)
    expected = softmax(x) + softmax(softmax(softmax(x * 2)))
    trace = check(text, [x, np.array(True)], expected, opt_level=0)
    assert tensors(trace)["a"][1].upper >= tensors(trace)["b"][1].upper


def test_handing_over_only_the_address_counts_as_a_use():
    tg.register_func("pools.first_row", lambda a: a[0], override=True)
    text = """
    @graph
    def main(x: f32[4, 64]):
        a = softmax(x)
        b = softmax(softmax(softmax(x * 2.0)))
        return call_external(a, name="pools.first_row", type=f32[64]) + b
    """
    x = floats(4, 64)
    check(text, [x], softmax(x)[0] + softmax(softmax(softmax(x * 2))))


def test_a_boolean_takes_a_byte():
    text = "@graph\ndef main(x: f32[6]):\n    flags = x > 0.0\n    return where(flags, x, -1.0)"
    pools = [tg.PoolInfo("ram", alignment=1, external=True)]
    x = floats(6)
    trace = check(text, [x], np.where(x > 0, x, np.float32(-1)), pools, disabled=["FuseOps"])
    assert trace.executable.pools["ram"].size == 6


def bounded(bounds):
    body = "a = softmax(x); return softmax(concat(a, a, axis=0))"
    return f"@graph(bounds={bounds})\ndef main(x: f32[n, 8]):\n    {body}"


def test_a_symbolic_size_is_planned_at_its_upper_bound():
    for rows in (1, 100):
        x = floats(rows, 8)
        trace = check(bounded("{n: (1, 100)}"), [x], softmax(np.vstack([softmax(x)] * 2)))
    assert tensors(trace)["a"][1].size == 100 * 8 * 4
    with pytest.raises(tg.Error, match="n <= 100"):
        Guarded(trace.executable)(floats(101, 8))


@pytest.mark.parametrize("bounds", ["{}", f"{{n: (4, {2**63 - 1})}}"])
def test_a_size_with_only_a_lower_bound_is_left_to_the_allocator(bounds):
    x = floats(300, 8)
    trace = check(bounded(bounds), [x], softmax(np.vstack([softmax(x)] * 2)))
    assert trace.executable.pools["ram"].size == 0
    assert "allocator: a, because its size, f32[n, 8], has no upper bound" in str(trace.memory)


def test_each_call_of_a_recursion_has_bytes_of_its_own():
    text = """
    @graph
    def nested(x: f32[4, 64], n: i64[()]) -> f32[4, 64]:
        a = softmax(softmax(x))
        return a + (nested(x * 2.0, n - 1) if n > 0 else x)

    @graph
    def main(x: f32[4, 64], n: i64[()]):
        return softmax(nested(softmax(x), n))
    """
    x = floats(4, 64)
    total = sum(softmax(softmax(softmax(x) * 2**level)) for level in range(3)) + softmax(x) * 4
    trace = check(text, [x, np.array(2)], softmax(total))
    assert trace.memory["nested"].is_called
    assert trace.memory["nested"].size > 0


def test_ordering_lowers_the_peak():
    text = """
    @graph
    def main(x: f32[64, 64]):
        a = softmax(x); b = softmax(x, axis=0); c = softmax(x * 2.0)
        return matmul(a, const("v")) + softmax(matmul(b, const("v")) + softmax(matmul(c, const("v")), axis=0), axis=0)
    """  # noqa: E501
    x, v = floats(64, 64), floats(64, 1)
    inner = softmax((softmax(x * 2) @ v).T).T
    expected = softmax(x) @ v + softmax((softmax(x.T).T @ v + inner).T).T
    sizes = [
        check(tg.parse(text, {"v": v}), [x], expected, disabled=off).memory["main"].pressure
        for off in (["OrderBindings"], [])
    ]
    assert sizes[1] <= 2 * x.nbytes < 3 * x.nbytes <= sizes[0]


@seeds(quick=6, full=100)
def test_random_graphs_in_small_pools(seed):
    random = np.random.default_rng(seed)
    x = floats(8, 16, seed=seed)
    lines, values = [], [x]
    forms = {"softmax({0})": lambda a, b: softmax(a), "{0} + {1}": np.add, "{0} * {1}": np.multiply}
    forms |= {"tanh({0})": lambda a, b: np.tanh(a)}
    forms |= {"reshape(transpose({0}), (8, 16)) - {1}": lambda a, b: a.T.reshape(8, 16) - b}
    for at in range(1, 16):
        form = list(forms)[random.integers(len(forms))]
        args = (at - 1 - min(random.integers(3), at - 1), random.integers(at))
        lines.append(f"v{at} = {form.format(*(f'v{each}' for each in args))}")
        values.append(forms[form](*(values[each] for each in args)))
    module = tg.parse(f"@graph\ndef main(v0: f32[8, 16]):\n    {'; '.join(lines)}; return v14, v15")
    off = ["FuseOps"] if seed % 2 else []
    trace = check(module, [x], tuple(values[-2:]), two_pools(KB), disabled=off)
    assert trace.first_wrong_step(x) is None
    unordered = trace.without("OrderBindings").memory["main"]
    assert trace.memory["main"].pressure <= unordered.pressure
