"""Small files with the names that the manual's examples use for the reader's own."""

import nbformat
import numpy as np
import onnx
from onnx.helper import make_node
from support.onnx_models import make_model, value_info


def write_readers_files(folder):
    onnx.save(classifier(), folder / "model.onnx")
    onnx.save(decoder(), folder / "distilgpt2.onnx")
    np.save(folder / "cat.npy", np.ones((1, 3, 224, 224), np.float32))
    graded = folder / "autograded" / "student" / "03_rewrites"
    graded.mkdir(parents=True)
    nbformat.write(nbformat.v4.new_notebook(), graded / "03_rewrites.ipynb")


def classifier():
    nodes = [
        make_node("Flatten", ["pixels"], ["flat"], axis=3),
        make_node("MatMul", ["flat", "w"], ["y"]),
    ]
    pixels = value_info("pixels", ("batch", 3, 224, 224))
    return make_model(nodes, [pixels], constants={"w": np.ones((224, 8), np.float32)})


def decoder():
    """It has DistilGPT-2's inputs and results, and refuses a cache of the wrong shape."""
    pasts = [f"past_{n}" for n in range(12)]
    nodes = [
        make_node("Cast", ["input_ids"], ["numbers"], to=onnx.TensorProto.FLOAT),
        make_node("Unsqueeze", ["numbers", "last"], ["logits"]),
        make_node("Mul", ["logits", "heads"], ["new"]),
        *(make_node("Concat", [past, "new"], [f"longer_{past}"], axis=2) for past in pasts),
    ]
    inputs = [value_info("input_ids", (1, "tokens"), np.int64)]
    inputs += [value_info(past, (1, 12, "past", 64)) for past in pasts]
    constants = {"last": np.array([2]), "heads": np.ones((1, 12, 1, 64), np.float32)}
    return make_model(nodes, inputs, ["logits", *(f"longer_{past}" for past in pasts)], constants)
