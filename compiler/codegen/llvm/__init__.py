"""Kernels as LLVM IR, written as plain text."""
