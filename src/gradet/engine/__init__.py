"""Numba kernels on plain arrays, and the code that lays a model out for them."""
