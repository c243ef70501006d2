"""SIMD kernels for x86, compiled by Numba and called by XLA. Private, and imported on first use."""
