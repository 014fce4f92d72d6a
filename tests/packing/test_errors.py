import copy
from dataclasses import replace

import pytest
from support.packing import problem_of

import tensorglass as tg
from tensorglass.compiler.packing import packers
from tensorglass.compiler.packing.packers import BUILT_IN, pack
from tensorglass.compiler.packing.problem import Buffer, Pool, Problem

A, B = Buffer("a", 8, 0, 2), Buffer("b", 8, 1, 3, alignment=8, candidates=("slow",))
POOLS = [Pool("fast", 8, 4), Pool("slow", None, 4)]


@pytest.fixture(autouse=True)
def no_registered_packers(monkeypatch):
    monkeypatch.setattr(packers, "_registered", {})


@pytest.mark.parametrize("algorithm", BUILT_IN)
def test_overflow_says_what_would_do(algorithm):
    buffers = [Buffer("big", 1000, 0, 3), Buffer("small", 24, 1, 2), Buffer("later", 5, 3, 4)]
    problem = Problem(buffers, [Pool("sram", 1010, alignment=1)])
    with pytest.raises(MemoryError) as caught:
        pack(problem, algorithm)
    error = caught.value
    assert isinstance(error, tg.PoolOverflowError) and isinstance(error, tg.Error)
    assert str(error) == (
        "Buffer 'small' of 24 bytes found no room in pool 'sram' (cap 1,010). "
        "The memory pressure is 1,024 bytes.\n"
        "  In the way: 'big' (1,000 bytes).\n"
        "  Raise the cap of 'sram' to 1,024 bytes, which is enough. "
        "No plan needs less than the memory pressure."
    )
    assert (error.buffer, error.size, error.caps) == ("small", 24, {"sram": 1010})
    assert (error.pressure, error.in_the_way, error.needed) == (1024, ("big",), {"sram": 1024})
    assert str(copy.copy(error)) == str(error)
    assert pack(replace(problem, pools=[Pool("sram", 1024, 1)]), algorithm).total == 1024


def test_overflow_names_each_candidate_and_a_pin_has_no_fallback():
    with pytest.raises(tg.PoolOverflowError, match=r"'x' \(cap 4\) or pool 'y' \(cap 6\)"):
        pack(problem_of([(0, 1, 7)], Pool("x", 4), Pool("y", 6)))
    with pytest.raises(tg.PoolOverflowError) as caught:
        pack(Problem([Buffer("a", 9, 0, 1, candidates=("fast",))], POOLS))
    assert caught.value.caps == {"fast": 8}


def test_a_packer_gets_the_buffers_and_the_pressure():
    seen = []

    def packer(buffers, pressure):
        seen.extend(
            [pressure, *((b.name, b.alignment, b.candidates, b.conflicts) for b in buffers)]
        )
        return {"a": ("slow", 8), "b": ("slow", 0)}

    tg.register_packer("mine", packer)
    assert pack(Problem([A, B], POOLS), "mine").pool_sizes == {"fast": 0, "slow": 16}
    assert seen == [16, ("a", 4, ("fast", "slow"), ("b",)), ("b", 8, ("slow",), ("a",))]
    with pytest.raises(tg.Error, match=r"Known: greedy_by_size, .*best, mine"):
        tg.pack_buffers([], algorithm="yours")


@pytest.mark.parametrize("conflicts", [None, [("b", "a")]])
@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({"a": ("slow", 4), "b": ("slow", 0)}, "both hold byte 4"),
        ({"a": ("slow", 4), "b": ("slow", 8)}, "both hold byte 8"),
        ({"a": ("slow", 0), "b": ("fast", 0)}, "not one of its candidates"),
        ({"a": ("moon", 0), "b": ("slow", 0)}, "not one of its candidates"),
        ({"a": ("slow", 10), "b": ("slow", 0)}, "multiple of 4"),
        ({"a": ("fast", 0), "b": ("slow", 4)}, "multiple of 8"),
        ({"a": ("fast", 4), "b": ("slow", 0)}, "found no room"),
        ({"a": ("fast", -8), "b": ("slow", 0)}, "is -8"),
        ({"a": ("fast", 0.0), "b": ("slow", 0)}, "not an integer"),
        ({"a": ("fast", 0)}, "'b' no place"),
        ({"a": 0, "b": 8}, "the place 0"),
        (None, "returned None"),
    ],
)
def test_a_wrong_plan_is_refused(answer, message, conflicts):
    tg.register_packer("wrong", lambda buffers, pressure: answer)
    with pytest.raises(tg.Error, match=message):
        pack(Problem([A, B], POOLS, conflicts), "wrong")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Pool("p", alignment=48), "power of two"),
        (lambda: Pool("p", cap=-1), "cap of pool 'p' is -1"),
        (lambda: Problem([A, A], POOLS), "2 buffers are called 'a'"),
        (lambda: Problem([A], POOLS * 2), "2 pools are called 'fast'"),
        (lambda: Problem([A], []), "no pool"),
        (lambda: Problem([B], POOLS[:1]), "'slow', which does not exist"),
        (lambda: Problem([A], POOLS, [("a", "z")]), "two different buffers"),
        (lambda: tg.register_packer("best", print), "built in"),
        (lambda: tg.register_packer("mine", 3), "not callable"),
        (lambda: tg.pack_buffers(7), "Cannot pack 7"),
        (lambda: tg.pack_buffers([(0, 1, 1), (0, 1)]), "Buffer 1 .* not three numbers"),
        (lambda: tg.pack_buffers([(0, 1, 1.5)]), "size of buffer '0' is 1.5"),
        (lambda: tg.pack_buffers([(0, 1, -1)]), "size of buffer '0' is -1"),
        (lambda: tg.pack_buffers([(2, 2, 1)]), "never live"),
        (lambda: tg.pack_buffers([(0, 1, 2**61)] * 3), "limit of 2"),
        (lambda: tg.pack_buffers([], capacity="1 MB"), "capacity is '1 MB'"),
        (lambda: tg.pack_buffers([], seconds=float("nan")), "seconds is nan"),
        (lambda: tg.pack_buffers("no such file.csv"), "does not exist"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(tg.Error, match=message):
        call()
