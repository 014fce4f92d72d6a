"""What bytecode can do besides calling kernels. executable/signatures.py describes each builtin."""
