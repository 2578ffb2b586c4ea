"""The CPU back end: Numba kernels, replayed from a record of the model's operations."""
