"""From a lowered module to an executable: kernels become LLVM IR, and graphs become bytecode."""
