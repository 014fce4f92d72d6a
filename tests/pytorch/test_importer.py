"""`from_torch`: origins, weights, symbolic sizes, branches, and what it refuses."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.torch_models import Function, Net, assert_close, randomized
from torch import nn
from torch.export import Dim

import tensorglass as tg
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.report.paths import sources_of
from tensorglass.workbench.views.source import VIEW as SOURCE


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([Net(), Net()])

    def forward(self, x):
        # Both blocks see the same input.
        first = self.blocks[0](x)
        return first * self.blocks[1](x + 1)


@pytest.fixture(scope="module")
def stack():
    return tg.from_torch(Stack(), (torch.ones(2, 8),))


def test_an_origin_has_the_module_and_the_line(stack):
    [span] = [each for each in stack["main"].bindings if each.op is tg.ops.relu][1].origins
    assert (span.label, span.scope) == ("blocks.1/relu_1", ("blocks.1",))
    assert span.source.endswith("torch_models.py")
    assert span.text.strip() == "features = torch.relu(self.hidden(x))"
    assert [each.text.strip() for each in span.callers] == ["return first * self.blocks[1](x + 1)"]


def test_selecting_a_kernel_marks_the_lines_of_forward(stack):
    trace = tg.trace(stack)
    session = Session(trace)
    calls = [each for each in trace.steps[-1].after["main"].bindings if "relu" in each.op.name]
    selected = set(session.origins.ids(calls[0].origins))
    rows = SOURCE.ask(session, "rows", {"branch": 0})
    marked = [row["text"].strip() for row in rows if selected & set(row["origins"])]
    assert marked == ["first = self.blocks[0](x)", "features = torch.relu(self.hidden(x))"]
    shown = [row["text"].strip() for row in rows]
    assert shown[shown.index("class Net(torch.nn.Module):") + 1] == "def forward(self, x):"
    assert "# Both blocks see the same input." in shown
    # An exported report hides the folder of a file that only holds a caller, too.
    assert __file__ in sources_of(tg.IRModule([replace(stack["main"], bindings=tuple(calls))]))


def test_a_profile_compares_with_what_pytorch_returned(stack):
    x = torch.randn(2, 8)
    expected = {"product": Stack()(x)}
    assert expected["product"].requires_grad
    assert tg.profile(tg.compile(stack), x, seconds=0.01, expected=expected).outputs.is_close


def test_modules_can_be_placed_by_their_paths(stack):
    placed = tg.place(stack, "cpu:1", modules="blocks.1.head")
    assert tg.compile(placed).stats()["device_copies"] == 2


def test_weights_are_named_copied_and_stay_tied():
    model = Function(lambda a, b, x: b(a(x)), nn.Linear(4, 4), nn.Linear(4, 4, bias=False))
    model.layers[1].weight = model.layers[0].weight
    model.layers[0].register_buffer("unused", torch.ones(3))
    x = torch.randn(2, 4)
    module, expected = tg.from_torch(model, (x,)), model(x)
    assert sorted(name.split(".")[-1] for name in module.constants) == ["bias", "weight"]
    model.layers[0].weight.data.zero_()
    assert_close(tg.interpret(module, x.numpy()), expected)


def test_a_layer_that_is_called_twice_is_stored_once():
    layer, x = nn.Linear(64, 64, bias=False), torch.ones(1, 64)
    module = tg.from_torch(Function(lambda layer, x: layer(layer(x)), layer), (x,))
    assert tg.compile(module).stats()["constant_bytes"] == layer.weight.nbytes


def test_a_non_persistent_buffer_is_a_constant():
    holder = nn.Module()
    holder.register_buffer("scale", torch.arange(3.0), persistent=False)
    module = tg.from_torch(Function(lambda h, x: x * h.scale, holder), (torch.ones(3),))
    assert tg.interpret(module, np.float32([2, 2, 2])).tolist() == [0, 2, 4]


def test_one_tensor_passed_twice_is_two_inputs():
    x = torch.ones(2)
    module = tg.from_torch(Function(lambda a, b: a - b), (x, x))
    assert tg.interpret(module, np.float32([5, 5]), np.float32([1, 2])).tolist() == [4, 3]


def test_symbolic_sizes_keep_their_names_and_bounds():
    class Sized(nn.Module):
        def forward(self, image, pairs, table):
            n, width = image.shape[0], image.shape[-1]
            halved = F.interpolate(F.max_pool2d(image, 3, 2), scale_factor=2.0, mode="bilinear")
            ramp = torch.arange(width) / width**0.5 + table[:width]
            return halved, pairs.view(n, 2).sum(1), ramp, F.adaptive_avg_pool2d(image, 3), 3 * n

    def example(n, width):
        return torch.randn(n, 2, 8, width), torch.randn(2 * n), torch.randn(40)

    n, width = Dim("n", max=9), Dim("width", min=7, max=39)
    shapes = {"image": {0: n, 3: width}, "pairs": [2 * n], "table": None}
    module = tg.from_torch(Sized(), example(2, 11), dynamic_shapes=shapes)
    assert str(module["main"].params[0].type) == "f32[n, 2, 8, width]"
    run = tg.VirtualMachine(tg.compile(module))["main"]
    for given in (example(1, 7), example(5, 20)):
        assert_close(run(*(x.numpy() for x in given)), Sized()(*given))
    with pytest.raises(tg.Error, match="width"):
        run(*(x.numpy() for x in example(2, 40)))
    with pytest.raises(tg.Error):
        run(example(2, 9)[0].numpy(), np.zeros(6, "f"), np.zeros(40, "f"))


def test_assertions_and_indices_are_checked_when_the_program_runs():
    def model(x, ids):
        x = x if x.shape[0] % 5 else -x
        torch._assert_async(x.sum() > 0, "positive")
        return F.embedding(ids, x)

    example = (torch.ones(4, 2), torch.tensor([1]))
    module = tg.from_torch(Function(model), example, dynamic_shapes=(({0: Dim.AUTO}, None),))
    run = tg.VirtualMachine(tg.compile(module))["main"]
    assert run(np.ones((1, 2), "f"), np.int64([0])).tolist() == [[1, 1]]
    with pytest.raises(tg.Error, match="_assert_async"):
        run(-np.ones((4, 2), "f"), np.int64([1]))
    with pytest.raises(tg.Error, match=r"traced only for Ne\(Mod\(args_0_size0, 5\), 0\)"):
        run(np.ones((5, 2), "f"), np.int64([1]))
    with pytest.raises(IndexError, match="-1"):
        run(np.ones((4, 2), "f"), np.int64([-1]))


def test_unsupported_operators_are_listed_together_with_their_lines():
    class Exotic(nn.Module):
        def forward(self, x):
            shifted = torch.digamma(x)
            return torch.rand_like(x) + shifted

    with pytest.raises(tg.DiagnosticError) as caught:
        tg.from_torch(Exotic(), (torch.ones(2),))
    message = str(caught.value)
    assert "digamma.default" in message and "rand" in message.splitlines()[0]
    assert "shifted = torch.digamma(x)" in message and "test_importer.py, line" in message


@pytest.mark.parametrize(
    ("layer", "kind"),
    [
        (nn.BatchNorm2d(2), "Batch normalisation"),
        (nn.InstanceNorm2d(2, track_running_stats=True), "Instance normalisation"),
        (nn.Dropout(), "Dropout"),
        (nn.Dropout2d(), "Dropout"),
        (Function(lambda rnn, x: rnn(x.view(48, 1, 2)), nn.RNN(2, 2, 2, dropout=0.5)), "Dropout"),
        (Function(lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.1)), "Dropout"),
    ],
)
def test_training_mode_is_refused(layer, kind):
    model = nn.Sequential(nn.ReLU(), layer).train()
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    with pytest.raises(
        tg.DiagnosticError, match=rf"(?s){kind} is in training mode.*\"1[./].*eval\(\)"
    ):
        tg.from_torch(model, (torch.randn(3, 2, 4, 4),))
    assert_close(dict(model.state_dict()), before, tolerance=0)


def test_mutation_is_refused():
    with pytest.raises(tg.DiagnosticError, match="changes its input"):
        tg.from_torch(Function(lambda x: x.add_(1) * 2), (torch.ones(2),))
    holder = nn.Module()
    holder.register_buffer("calls", torch.zeros(()))
    with pytest.raises(tg.DiagnosticError, match=r'changes its buffer "layers\.0\.calls"'):
        tg.from_torch(Function(lambda h, x: x * h.calls.add_(1), holder), (torch.ones(2),))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_what_cannot_be_captured_says_why():
    x = torch.ones(2)
    with pytest.raises(tg.DiagnosticError, match=r"torch\.cond"):
        tg.from_torch(Function(lambda x: x if x.sum() > 0 else -x), (x,))
    with pytest.raises(TypeError, match=r"eager nn\.Module"):
        tg.from_torch(torch.jit.trace(nn.ReLU(), x), (x,))
    with pytest.raises(TypeError, match="example_args"):
        tg.from_torch(nn.ReLU())
    with pytest.raises(TypeError, match="got a function"):
        tg.from_torch(lambda x: x, (x,))
    with pytest.raises(tg.DiagnosticError, match="complex64"):
        tg.from_torch(nn.Identity(), (torch.ones(2, dtype=torch.complex64),))


def test_stock_transformer_and_recurrent_layers():
    def model(encoder, lstm, gru, x, padding):
        return gru(lstm(encoder(x, src_key_padding_mask=padding))[0])

    encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    layers = encoder, nn.LSTM(8, 4, bidirectional=True, batch_first=True), nn.GRU(8, 4)
    whole = randomized(Function(model, *layers))
    x, padding = torch.randn(2, 3, 8), torch.tensor([[0, 0, 1], [0, 0, 0]]).bool()
    module = tg.from_torch(whole, (x, padding))
    assert_close(tg.interpret(module, x.numpy(), padding.numpy()), whole(x, padding))


@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_long_recurrent_layers_are_loops():
    def model(lstm, gru, rnn, x):
        outputs, states = lstm(x)
        return rnn(gru(outputs)[0].transpose(0, 1)), states

    lstm = nn.LSTM(3, 5, num_layers=2, bidirectional=True, proj_size=2)
    whole = Function(model, lstm, nn.GRU(4, 3), nn.RNN(3, 2, bias=False, batch_first=True))
    x = torch.randn(33, 2, 3)
    module = tg.from_torch(whole, (x,))
    assert len(module["main"].bindings) < 33 * 6
    outputs, states = whole(x)
    assert_close(tg.interpret(module, x.numpy()), (*outputs, *states))
