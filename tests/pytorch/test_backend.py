"""`torch.compile(model, backend="tensorglass")`."""

import numpy as np
import pytest
import torch
from support.torch_models import Function, Net, assert_close, randomized
from torch import nn

import tensorglass as tg
from tensorglass.compiler.driver import tracing
from tensorglass.compiler.pytorch.fingerprints import SMALL_BYTES, fingerprints
from tensorglass.compiler.pytorch.freezing import STEADY_CALLS

X = torch.linspace(-1, 1, 32).reshape(4, 8)


@pytest.fixture(autouse=True)
def compilations():
    """What the side panel would list."""
    seen = []

    def watch(trace):
        if trace not in seen:
            seen.append(trace)

    torch.compiler.reset()
    tracing.watchers.append(watch)
    yield seen
    tracing.watchers.remove(watch)


def compiled(model, **settings):
    return torch.compile(model, backend="tensorglass", **settings)


def parameter_counts(compilations):
    return [len(trace.source["main"].params) for trace in compilations]


def test_a_compilation_is_listed_with_its_origins(compilations):
    result = compiled(Net(), options={"precision": "float16", "tuning_n_trials": 0})(X)
    assert_close(result, Net()(X), tolerance=1e-2)
    assert not result.requires_grad
    [trace] = compilations
    assert trace.context.config["precision"] == "float16"
    assert "hidden.weight" in trace.source.constants
    spans = [span for binding in trace.source["main"].bindings for span in binding.origins]
    last = spans[-1]
    assert (last.scope, last.text.strip()) == (("head",), "return self.head(features)")


def test_every_kind_of_update_to_a_weight_is_seen(compilations):
    model = randomized(nn.Sequential(nn.Linear(8, 4096), nn.BatchNorm1d(4096)))
    fast, weight = compiled(model), model[0].weight
    shared = weight.detach().numpy()
    assert_close(fast(X), model(X))
    for update in (
        lambda: weight.detach().add_(1),
        lambda: weight.data.neg_(),
        lambda: np.copyto(shared[-1], 7),
        lambda: model[1].running_mean.add_(1),
        lambda: setattr(model[0], "bias", nn.Parameter(torch.ones(4096))),
    ):
        update()
        assert_close(fast(X), model(X))
    # One build with the weights as constants, and one with them as inputs.
    assert parameter_counts(compilations) == [1, 7]
    for _ in range(STEADY_CALLS):
        assert_close(fast(X), model(X))
    assert parameter_counts(compilations) == [1, 7, 1]


def test_a_fingerprint_changes_with_any_bit_or_order():
    torch.manual_seed(0)
    weights = torch.randn(SMALL_BYTES // 4 + 1027)
    variants = [weights, -weights, weights.flip(0), weights.roll(1024)]
    for position in (0, 5000, len(weights) - 1):
        for bit in (1, -(2**31)):
            variants.append(weights.clone())
            variants[-1].view(torch.int32)[position] ^= bit
    assert len(set(fingerprints(variants))) == len(variants)
    assert fingerprints([weights.clone()]) == fingerprints([weights])


def test_symbolic_sizes_need_one_build(compilations):
    def model(net, norm, x, gain, count):
        return norm(net(x)) * gain + count, x.shape[0] * 2

    whole = Function(model, Net(), nn.LayerNorm(3))
    fast = compiled(whole, dynamic=True, fullgraph=True)
    for given in [(torch.randn(5, 8), 0.5, 11), (torch.randn(6, 8), 2.5, 7)]:
        assert_close(fast(*given), whole(*given))
    assert len(compilations) == 1


def test_each_graph_around_a_break_is_compiled(compilations):
    def model(x):
        y = x + 1
        return y.relu_() if y.sum() > 0 else y.sin()

    assert_close(compiled(model)(X), model(X))
    assert len(compilations) == 2


def test_an_unsupported_graph_raises_unless_it_may_fall_back(compilations):
    def model(x):
        return torch.digamma(x + 3)

    with pytest.raises(Exception, match="not supported: digamma"):
        compiled(model)(X)
    torch.compiler.reset()
    with pytest.warns(UserWarning, match="(?s)fallback=True.*digamma"):
        assert_close(compiled(model, options={"fallback": True})(X), model(X))
    assert not compilations


@pytest.mark.parametrize(
    ("model", "x", "settings", "message"),
    [
        (Net(), X, {"options": {"speed": 1}}, "no option 'speed'"),
        (Net(), X, {"options": {"tuning_n_trials": 5}}, "asks for tuning"),
        (Net(), X, {"options": {"target": "cuda"}}, "but the device is cpu:0"),
        (Net(), X, {"mode": "max-autotune"}, "no mode"),
        (Net(), X.clone().requires_grad_(), {}, "requires a gradient"),
        (nn.Sequential(nn.BatchNorm1d(8)), X, {}, "Batch normalisation is in training mode"),
    ],
)
def test_refusals(model, x, settings, message):
    with pytest.raises(Exception, match=message):
        compiled(model, **settings)(x)


def test_a_compiled_module_runs_between_the_other_parts(compilations):
    def model(inner, x):
        return inner(x + torch.tensor([1.0])).tanh() * x[:, :3]

    whole = Function(model, tg.compile_torch(Net(), (X,)))
    assert_close(compiled(whole, fullgraph=True)(X), model(Net(), X))
    assert len(compilations) == 3
