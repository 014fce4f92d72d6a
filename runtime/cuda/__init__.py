"""NVIDIA GPUs, through CuPy. It is imported only once a machine is given a CUDA device."""
