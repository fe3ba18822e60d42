"""Benchmarks. ``python -m bench --help`` and ``python -m bench.gpu --help`` say how to run them."""
