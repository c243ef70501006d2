"""Compiling the kernels, registering them with XLA, and checking that its call frames have the expected layout."""

import ctypes
import functools
import threading
from typing import Any

import jax
import numba
import numpy as np

from gin_jax.jit import compile_with_cache
from gin_jax.ops._cpu import dense, ffi, simd, sparse

_lock = threading.Lock()


def register_kernel(name: str, width: int) -> str:
    """Register the kernel `name` for rows of `width` floats, and return its FFI target."""
    length = next((length for length in simd.LENGTHS if length >= width), simd.LENGTHS[-1])
    with _lock:
        _compile_handler(name, length)
    return _get_target(name, length)


def check_support() -> bool:
    """Whether the processor has the instructions, and XLA has a tested FFI version and the expected struct sizes."""
    if not (simd.AVAILABLE and ffi.IS_ABI_SUPPORTED):
        return False
    result_shape = jax.ShapeDtypeStruct((1,), np.float32)
    probe = jax.ffi.ffi_call(register_kernel("probe", 1), result_shape, input_output_aliases={0: 0})
    return bool(np.asarray(jax.jit(probe)(np.zeros(1, np.float32)))[0] == 1)


def _get_target(name: str, length: int) -> str:
    return f"gin_jax_{name}_{length}"


@functools.cache
def _compile_handler(name: str, length: int) -> Any:
    """The cache also keeps the compiled code alive."""
    kernel = next(getattr(module, name) for module in (dense, sparse, ffi) if hasattr(module, name))
    handler = compile_with_cache(numba.cfunc, kernel, ffi.handler_signature(length), error_model="numpy")
    capsule = jax.ffi.pycapsule(ctypes.c_void_p(handler.address))
    jax.ffi.register_ffi_target(_get_target(name, length), capsule, platform="cpu")
    return handler
