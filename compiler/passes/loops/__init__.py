"""The passes that turn operators into kernels, and kernels into what the code generator takes."""
