"""Deciding where the tensors between kernels live."""
