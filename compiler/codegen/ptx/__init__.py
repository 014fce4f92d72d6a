"""GPU kernels as LLVM IR for its NVPTX target, and from that as PTX. No toolkit is needed."""
