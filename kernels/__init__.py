"""The CUDA C++ sources, which install as `gpusplit.kernels`."""
