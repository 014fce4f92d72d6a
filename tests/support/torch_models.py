"""Small PyTorch models, and the comparison with eager execution."""

import numpy as np
import torch
from torch.utils import _pytree as pytree


class Function(torch.nn.Module):
    """A module that only calls a function, whose first arguments are the layers."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, torch.nn.ModuleList(layers)
        self.eval()

    def forward(self, *args):
        return self.function(*self.layers, *args)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.hidden = torch.nn.Linear(8, 16)
        self.head = torch.nn.Linear(16, 3)
        self.eval()

    def forward(self, x):
        features = torch.relu(self.hidden(x))
        return self.head(features)


def randomized(model):
    """In inference mode, with weights and statistics that keep every activation in play."""
    torch.manual_seed(0)
    with torch.no_grad():
        for weights in model.parameters():
            if weights.ndim > 1:
                weights.normal_(std=weights[0].numel() ** -0.5)
            else:
                weights.uniform_(0.2, 1)
        for name, buffer in model.named_buffers():
            if name.endswith(("running_mean", "running_var")):
                buffer.uniform_(0.5, 1)
    return model.eval()


def as_numpy(value):
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    return (value.float() if value.dtype is torch.bfloat16 else value).detach().numpy()


def assert_close(actual, expected, tolerance=1e-4):
    """Floats within `tolerance` of the largest one, and all else exactly."""
    (actual, structure), (expected, wanted) = map(pytree.tree_flatten, (actual, expected))
    assert structure == wanted
    for ours, theirs in zip(actual, expected, strict=True):
        if isinstance(ours, torch.Tensor) or not isinstance(ours, np.ndarray):
            assert getattr(ours, "dtype", type(ours)) == getattr(theirs, "dtype", type(theirs))
        ours, theirs = as_numpy(ours), as_numpy(theirs)
        assert ours.shape == theirs.shape
        if theirs.dtype.kind == "f":
            largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * largest)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)
