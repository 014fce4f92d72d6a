import itertools
import pickle

import pytest

import tensorglass as tg
from tensorglass import VirtualDevice as V
from tensorglass.compiler.ir.virtual_device import UNCONSTRAINED

TARGETS = ["cpu", "cuda"]
SOME = [
    V(text)
    for text in ("?", "cpu", "cpu:0", "cpu:1", "?:1", "cuda", "/A", "/B", "cuda:0/A", "? for cuda")
]


@pytest.mark.parametrize(
    ("a", "b", "joined"),
    [("cuda", "/A", V("cuda/A")), ("cpu:0", "cpu:1", None), ("/A", "/B", None)],
)
def test_join(a, b, joined):
    assert V(a).join(V(b)) == joined


def test_join_is_commutative_associative_and_idempotent():
    def join(a, b):
        return a and b and a.join(b)

    for a, b, c in itertools.product(SOME, repeat=3):
        assert join(a, b) == join(b, a)
        assert join(join(a, b), c) == join(a, join(b, c))
        assert join(a, a) == join(a, UNCONSTRAINED) == a


def test_default_borrows_only_from_the_same_kind_of_device():
    assert V(memory_scope="A").default(V(tg.cuda(0), memory_scope="B")) == V("cuda:0/A")
    assert V("cpu").default(V(tg.cuda(1), "cuda")) == V("cpu")


def test_canonical_values_are_shared():
    assert V(memory_scope="A").canonicalise(TARGETS) == V("/A")
    assert V("cuda").canonicalise(TARGETS) is V(target="cuda").canonicalise(TARGETS)
    assert V("cuda").canonicalise(TARGETS).target == tg.Target("cuda")
    assert V().canonicalise(TARGETS) is pickle.loads(pickle.dumps(V())) is UNCONSTRAINED
    with pytest.raises(tg.Error, match=r"no target for cuda\. The build has: cpu"):
        V("cuda").canonicalise("cpu")


def test_it_is_a_value_that_reads_back():
    assert len({*SOME, *(V(str(each)) for each in SOME), *map(V, SOME)}) == len(SOME)
    with pytest.raises(AttributeError):
        SOME[0].memory_scope = "A"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((tg.cpu(), "cuda"), "does not fit the device cpu"),
        (("cpu:one",), "not a device"),
        ((3,), "not a device"),
        ((None, "tpu"), "Unknown target"),
        ((None, None, "a b"), "cannot name a memory scope"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(tg.Error, match=message):
        V(*arguments)
