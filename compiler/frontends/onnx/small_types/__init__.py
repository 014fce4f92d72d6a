"""ONNX's element types of fewer than 8 bits, and its 8-bit floats.

They serve only to store numbers, so the IR has no dtype for them. An element is a `u8` that holds
its bits, its *code*, and the importer remembers which tensors those are.
"""
