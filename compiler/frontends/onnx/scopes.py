"""The modules of the original model that a node was in, as far as its exporter tells."""

import re

from onnx import NodeProto

from tensorglass.compiler.frontends.scopes import scope_from_paths

# PyTorch lists the full name of each module, and last that of the operator:
# "['', 'encoder', 'encoder.layers.0', 'relu']"
_PYTORCH_KEY = "pkg.torch.onnx.name_scopes"


def scope_of(node: NodeProto) -> tuple[str, ...]:
    """Such as ("encoder", "layers.0"), from the metadata or a name "/encoder/layers.0/Relu"."""
    for entry in node.metadata_props:
        if entry.key == _PYTORCH_KEY:
            return scope_from_paths(re.findall(r"'([^']*)'", entry.value)[:-1])
    # TensorFlow's exporters join the names of merged nodes with semicolons.
    path = node.name if node.name.startswith("/") else node.name.partition(";")[0]
    return tuple(filter(None, path.split("/")[:-1]))
