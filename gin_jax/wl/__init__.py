"""Colour refinement (the Weisfeiler-Lehman test) and what is built on it. No JAX."""

from typing import TYPE_CHECKING

from gin_jax.lazy import lazy_exports

if TYPE_CHECKING:
    from gin_jax.wl.classes import graph_classes
    from gin_jax.wl.comparison import compare, distinguishes
    from gin_jax.wl.kernels import subtree_features, subtree_kernel
    from gin_jax.wl.transformer import WLKernel

__all__ = ["WLKernel", "compare", "distinguishes", "graph_classes", "subtree_features", "subtree_kernel"]

__getattr__ = lazy_exports(
    __name__,
    {
        "classes": ("graph_classes",),
        "comparison": ("compare", "distinguishes"),
        "kernels": ("subtree_features", "subtree_kernel"),
        "transformer": ("WLKernel",),
    },
)
