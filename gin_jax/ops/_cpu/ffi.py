"""XLA's foreign function interface, read from Numba. The offsets count 64-bit words in the structs of `c_api.h`."""

import re
from pathlib import Path
from typing import Any

import jax
import numba
import numpy as np
from jaxtyping import Float, Int
from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from gin_jax.ops._cpu.simd import VectorType, intrinsic

_HEADER = Path(jax.ffi.include_dir(), "xla", "ffi", "api", "c_api.h")
_TESTED_VERSIONS = {(b"0", b"6")}
_VERSION = re.findall(rb"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", _HEADER.read_bytes() if _HEADER.exists() else b"")
IS_ABI_SUPPORTED = tuple(_VERSION) in _TESTED_VERSIONS
_FRAME_BYTES, _BUFFER_BYTES = 168, 48
_EXTENSION, _API, _NUM_INPUTS, _INPUTS, _OUTPUTS = 1, 2, 7, 9, 14
_DATA, _RANK, _SHAPE = 3, 4, 5
_METADATA, _METADATA_VERSION, _API_VERSION = 3, 3, 4

Frame = int
Matrix = Float[np.ndarray, "rows columns"]


class _FrameType(types.Type):
    """A frame's address. Its type carries the length of the vectors, so that one kernel is compiled for each."""

    def __init__(self, length: int) -> None:
        self.vector = VectorType(length)
        super().__init__(f"frame{length}")


register_model(_FrameType)(lambda manager, kind: models.PrimitiveModel(manager, kind, ir.IntType(64)))


def handler_signature(length: int) -> Any:
    """A handler takes the address of a call frame, and returns that of an error."""
    return types.int64(_FrameType(length))


@intrinsic
def zeros(_: Any, frame: Any) -> Any:
    """A vector of the length that this handler is compiled for."""
    return frame.vector(frame), lambda context, *_: context.get_value_type(frame.vector)(None)


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(address), emit


@numba.njit
def _words(address: int) -> Int[np.ndarray, " words"]:
    return numba.carray(_pointer(address), (16,), np.int64)


@numba.njit
def is_execution(frame: Frame) -> bool:
    """Before any call, XLA asks a handler for its version of the interface. This answers with XLA's own."""
    words = _words(frame)
    if words[0] != _FRAME_BYTES:
        return False
    if words[_EXTENSION]:
        metadata, api = _words(_words(words[_EXTENSION])[_METADATA]), _words(words[_API])
        metadata[_METADATA_VERSION] = api[_API_VERSION]
    return words[_EXTENSION] == 0


@numba.njit
def _buffer(frame: Frame, number: int) -> tuple[int, int, int]:
    words = _words(frame)
    inputs = words[_NUM_INPUTS]
    buffer = _words(_words(words[_INPUTS])[number] if number < inputs else _words(words[_OUTPUTS])[number - inputs])
    shape = _words(buffer[_SHAPE])
    return buffer[_DATA], shape[0] if buffer[_RANK] == 2 else 1, shape[buffer[_RANK] - 1]


@numba.njit
def floats(frame: Frame, number: int) -> Matrix:
    """The inputs and then the outputs are counted from 0. A vector is one row."""
    address, rows, columns = _buffer(frame, number)
    return numba.carray(_pointer(address), (rows, columns), np.float32)


@numba.njit
def indices(frame: Frame, number: int) -> Int[np.ndarray, " columns"]:
    """Unsigned, so that one comparison finds any that is out of range."""
    address, _, columns = _buffer(frame, number)
    return numba.carray(_pointer(address), (columns,), np.uint32)


def probe(frame: Frame) -> int:
    """Write 1 to the output if the frame and its buffers have the expected `struct_size`."""
    if is_execution(frame) and _words(_words(_words(frame)[_INPUTS])[0])[0] == _BUFFER_BYTES:
        floats(frame, 1)[0, 0] = 1
    return 0
