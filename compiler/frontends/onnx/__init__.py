"""The ONNX importer. This is where `tg.from_onnx` comes from."""

from tensorglass.compiler.frontends.onnx.importer import from_onnx

__all__ = ["from_onnx"]
