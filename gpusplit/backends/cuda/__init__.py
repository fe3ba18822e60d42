"""The ``cuda`` backend. Its CUDA C++ is in `gpusplit.kernels`."""
