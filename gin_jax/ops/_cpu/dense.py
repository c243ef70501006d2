"""Kernels for a linear layer, and for batch norm with ReLU. A backward one gets inputs, outputs and a cotangent."""

import numba
import numpy as np
from jaxtyping import Float

from gin_jax.ops._cpu.ffi import Frame, Matrix, floats, is_execution, zeros
from gin_jax.ops._cpu.simd import Vector, differ, load, maximum, over_root, store, where_positive

# This many vectors stay in the first-level cache. Sums are taken in such blocks too, which keeps long ones accurate.
_BLOCK = 128


def affine(frame: Frame) -> int:
    if is_execution(frame):
        x, weights, bias, y = floats(frame, 0), floats(frame, 1), floats(frame, 2), floats(frame, 3)
        zero = zeros(frame)
        rows = _find_padding_start(x, zero) + 1
        _multiply(x.ravel(), x.shape[1], 1, weights, bias, y[:rows], zero)
        _repeat_row(y, rows - 1, zero)
    return 0


def affine_backward(frame: Frame) -> int:
    if not is_execution(frame):
        return 0
    x, weights, dy = floats(frame, 0), floats(frame, 1), floats(frame, 4)
    dx, dweights, dbias = floats(frame, 5), floats(frame, 6), floats(frame, 7)
    (inputs, outputs), zero = weights.shape, zeros(frame)
    transposed = dweights.reshape(outputs, inputs)  # Its room is free until the next product.
    for row in range(inputs):
        for column in range(outputs):
            transposed[column, row] = weights[row, column]
    if not dy[-1].any():  # Padding has no cotangent.
        dy = dy[: _find_padding_start(dy, zero) + 1]
    _multiply(dy.ravel(), outputs, 1, transposed, dbias[:0], dx[: len(dy)], zero)
    _repeat_row(dx, len(dy) - 1, zero)
    _multiply(x.ravel(), 1, inputs, dy, dbias[:0], dweights, zero)
    for at in range(0, outputs, len(zero)):
        total = zero
        for row in range(len(dy)):
            total += load(dy, row, at, zero)
        store(dbias, 0, at, total)
    return 0


@numba.njit
def _find_padding_start(x: Matrix, zero: Vector) -> int:
    """Where the run of equal rows at the end begins. Padding is such a run, and is computed once."""
    for row in range(len(x) - 1, 0, -1):
        for at in range(0, x.shape[1], len(zero)):
            if differ(load(x, row - 1, at, zero), load(x, len(x) - 1, at, zero)):
                return row
    return 0


@numba.njit
def _repeat_row(out: Matrix, source: int, zero: Vector) -> None:
    for at in range(0, out.shape[1], len(zero)):
        vector = load(out, source, at, zero)
        for row in range(source + 1, len(out)):
            store(out, row, at, vector)


@numba.njit
def _multiply(
    a: Float[np.ndarray, " numbers"], row_step: int, inner_step: int, b: Matrix, bias: Matrix, out: Matrix, zero: Vector
) -> None:
    """`out = A @ b + bias`, where `A[i, k] = a[i * row_step + k * inner_step]`. The bias has one row or none."""
    last = len(out) - 1
    for first_row in range(0, len(out), _BLOCK):
        for first in range(0, len(b), _BLOCK):
            for at in range(0, out.shape[1], len(zero)):
                start = load(bias, 0, at, zero) if len(bias) and not first else zero
                for r0 in range(first_row, min(first_row + _BLOCK, len(out)), 4):
                    r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
                    s0 = s1 = s2 = s3 = start
                    for k in range(first, min(first + _BLOCK, len(b))):
                        vector = load(b, k, at, zero)
                        s0 += a[np.uint64(r0 * row_step + k * inner_step)] * vector
                        s1 += a[np.uint64(r1 * row_step + k * inner_step)] * vector
                        s2 += a[np.uint64(r2 * row_step + k * inner_step)] * vector
                        s3 += a[np.uint64(r3 * row_step + k * inner_step)] * vector
                    if first:
                        s0, s1 = s0 + load(out, r0, at, zero), s1 + load(out, r1, at, zero)
                        s2, s3 = s2 + load(out, r2, at, zero), s3 + load(out, r3, at, zero)
                    store(out, r0, at, s0)
                    store(out, r1, at, s1)
                    store(out, r2, at, s2)
                    store(out, r3, at, s3)


@numba.njit
def _norm_inputs(frame: Frame) -> tuple[Matrix, Matrix, Matrix, Matrix, Matrix]:
    return floats(frame, 0), floats(frame, 1), floats(frame, 2), floats(frame, 3), floats(frame, 4)


def norm_relu(frame: Frame) -> int:
    if not is_execution(frame):
        return 0
    x, scale, bias, shares, epsilon = _norm_inputs(frame)
    y, means, variances, zero = floats(frame, 5), floats(frame, 6), floats(frame, 7), zeros(frame)
    for at in range(0, x.shape[1], len(zero)):
        mean = variance = zero
        for first in range(0, len(x), _BLOCK):
            part = zero
            for row in range(first, min(first + _BLOCK, len(x))):
                part += shares[0, np.uint64(row)] * load(x, row, at, zero)
            mean += part
        for first in range(0, len(x), _BLOCK):
            part = zero
            for row in range(first, min(first + _BLOCK, len(x))):
                centred = load(x, row, at, zero) - mean
                part += shares[0, np.uint64(row)] * centred * centred
            variance += part
        store(means, 0, at, mean)
        store(variances, 0, at, variance)
        factor, offset = over_root(load(scale, 0, at, zero), variance + epsilon[0, 0]), load(bias, 0, at, zero)
        for row in range(len(x)):
            store(y, row, at, maximum((load(x, row, at, zero) - mean) * factor + offset, zero))
    return 0


def norm_relu_backward(frame: Frame) -> int:
    if not is_execution(frame):
        return 0
    x, scale, bias, shares, epsilon = _norm_inputs(frame)
    means, variances, dy = floats(frame, 6), floats(frame, 7), floats(frame, 8)
    dx, dscale, dbias, zero = floats(frame, 9), floats(frame, 10), floats(frame, 11), zeros(frame)
    for at in range(0, x.shape[1], len(zero)):
        mean, spread = load(means, 0, at, zero), load(variances, 0, at, zero) + epsilon[0, 0]
        factor, offset = over_root(load(scale, 0, at, zero), spread), load(bias, 0, at, zero)
        total = along = zero
        for row in range(len(x)):
            centred = load(x, row, at, zero) - mean
            passed = where_positive(centred * factor + offset, load(dy, row, at, zero))
            total += passed
            along += passed * centred
        along = over_root(along, spread)
        store(dbias, 0, at, total)
        store(dscale, 0, at, along)
        along = over_root(along, spread)
        for row in range(len(x)):
            centred = load(x, row, at, zero) - mean
            passed = where_positive(centred * factor + offset, load(dy, row, at, zero))
            store(dx, row, at, factor * (passed - shares[0, row] * (total + centred * along)))
    return 0
