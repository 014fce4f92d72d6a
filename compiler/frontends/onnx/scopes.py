"""The modules of the original model that a node was in, as far as its exporter tells."""

import re
from itertools import pairwise

from onnx import NodeProto

# PyTorch lists the full name of each module, and last that of the operator:
# "['', 'encoder', 'encoder.layers.0', 'relu']"
_PYTORCH_KEY = "pkg.torch.onnx.name_scopes"


def scope_of(node: NodeProto) -> tuple[str, ...]:
    """Such as ("encoder", "layers.0"), from the metadata or a name "/encoder/layers.0/Relu"."""
    for entry in node.metadata_props:
        if entry.key == _PYTORCH_KEY:
            modules = re.findall(r"'([^']*)'", entry.value)[:-1]
            names = (inner.removeprefix(f"{outer}.") for outer, inner in pairwise(["", *modules]))
            return tuple(filter(None, names))
    # TensorFlow's exporters join the names of merged nodes with semicolons.
    return tuple(filter(None, node.name.partition(";")[0].split("/")[:-1]))
