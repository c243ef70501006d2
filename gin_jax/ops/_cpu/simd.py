"""SIMD for Numba. A vector is a run of one row's floats, held in vector registers.

Vectors support `+`, `-` and `*`, with each other and with numbers. Their length is part of their type.
"""

import operator
import os
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen
from numba.extending import models, overload, register_model

# The decorator changes a function's signature in a way that its type hints do not follow.
intrinsic: Callable[[Any], Any] = extending.intrinsic

_FEATURES = os.environ.get("NUMBA_CPU_FEATURES", codegen.get_host_cpu_features())
# Elsewhere, masked loads are slow.
AVAILABLE = "+avx2" in _FEATURES and "+fma" in _FEATURES
# Four vectors of sums and one of factors must fit in the registers. A narrow row would waste most of a long vector.
LENGTHS = (16, 32, 64) if "+avx512f" in _FEATURES else (16,)

Vector = Any
_INT = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, length: int) -> None:
        self.length = length
        super().__init__(f"vector{length}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.FloatType(), kind.length))


@intrinsic
def _length(_: Any, vector: Any) -> Any:
    return types.intp(vector), lambda context, *_: context.get_constant(types.intp, vector.length)


overload(len)(lambda vector: (lambda vector: _length(vector)) if isinstance(vector, VectorType) else None)


def _broadcast(builder: Any, value: Any, length: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, length)(None), value, _INT(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INT, length)(None))


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _locate(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """The address of `matrix[row, column]`, the columns left in that row, and a mask of them."""
    matrix, vector = context.make_array(signature.args[0])(context, builder, arguments[0]), arguments[3].type
    row, column = (context.cast(builder, arguments[at], signature.args[at], types.int64) for at in (1, 2))
    width = builder.extract_value(matrix.shape, 1)
    address = builder.gep(matrix.data, [builder.add(builder.mul(row, width), column)])
    left = builder.trunc(builder.sub(width, column), _INT)
    lane_indices = ir.VectorType(_INT, vector.count)(list(range(vector.count)))
    mask = builder.icmp_signed("<", lane_indices, _broadcast(builder, left, vector.count))
    return builder.bitcast(address, vector.as_pointer()), left, mask


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any, like: Any) -> Any:
    """`matrix[row, column:column + len(like)]`, with zeros past the end of the row. The matrix must be contiguous."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (address, _, mask), vector = _locate(context, builder, signature, arguments), arguments[3].type
        return _call(builder, f"llvm.masked.load.v{like.length}f32.p0", vector, address, _INT(4), mask, vector(None))

    return like(matrix, row, column, like), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, left, mask = _locate(context, builder, signature, arguments)
        with builder.if_else(builder.icmp_signed(">=", left, _INT(vector.length))) as (whole, part):
            with whole:
                builder.store(arguments[3], address, align=4)
            with part:
                name = f"llvm.masked.store.v{vector.length}f32.p0"
                _call(builder, name, ir.VoidType(), arguments[3], address, _INT(4), mask)

    return types.void(matrix, row, column, vector), emit


@intrinsic
def differ(_: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, simd: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("!=", *simd), ir.IntType(a.length))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(a, b), emit


def _elementwise(emit: Callable[..., Any]) -> Any:
    """A function of two vectors, of which one may be a number."""

    def typed(_: Any, a: Any, b: Any) -> Any:
        vector = a if isinstance(a, VectorType) else b

        def emit_on_vectors(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def spread(value: Any, kind: Any) -> Any:
                return _broadcast(builder, context.cast(builder, value, kind, types.float32), vector.length)

            pairs = zip(values, signature.args, strict=True)
            return emit(builder, *(value if kind == vector else spread(value, kind) for value, kind in pairs))

        return vector(a, b), emit_on_vectors

    return intrinsic(typed)


def _overload(operation: Any, instruction: str) -> None:
    # "contract" lets a product and a sum become one instruction.
    apply = _elementwise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))
    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if VectorType in (type(a), type(b)) else None)


for _operation, _instruction in {"add": "fadd", "iadd": "fadd", "sub": "fsub", "mul": "fmul"}.items():
    _overload(getattr(operator, _operation), _instruction)

# As in JAX, the maximum keeps a NaN.
maximum = _elementwise(
    lambda builder, a, b: builder.select(
        builder.or_(builder.fcmp_ordered("<", a, b), builder.fcmp_unordered("!=", b, b)), b, a
    )
)
where_positive = _elementwise(
    lambda builder, test, a: builder.select(builder.fcmp_ordered(">", test, a.type(None)), a, a.type(None))
)
equal = _elementwise(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("==", a, b), a.type))
divide = _elementwise(lambda builder, a, b: builder.fdiv(a, b))
over_root = _elementwise(
    lambda builder, a, b: builder.fdiv(a, _call(builder, f"llvm.sqrt.v{b.type.count}f32", b.type, b))
)
