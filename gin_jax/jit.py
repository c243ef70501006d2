"""Numba compilation, cached on disk where a cache directory is writable."""

from collections.abc import Callable
from typing import Any

import numba


def compile_with_cache(compiler: Callable[..., Any], function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Apply a Numba decorator factory, such as `numba.cfunc`, to `function`."""
    try:
        return compiler(*args, cache=True, **options)(function)
    except RuntimeError:  # Numba raises this if neither the package nor the home directory is writable.
        return compiler(*args, **options)(function)


def compile_kernel(function: Callable[..., Any]) -> Any:
    """`numba.njit` for a function that releases the GIL."""
    return compile_with_cache(numba.njit, function, nogil=True)


# Inlined functions are cached as part of their callers.
compile_inline = numba.njit(inline="always")
