"""The JAX definitions of the operations that take most of the time. `_cpu/` has their CPU kernels."""
