"""Vectorised numba kernels. They check no bounds, so their callers validate shapes first."""
