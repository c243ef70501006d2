"""Kernels for the sum and the max over edges. They skip padding, and any edge that ends outside its rows."""

import numba
import numpy as np
from jaxtyping import Int

from gin_jax.ops._cpu.ffi import Frame, Matrix, floats, indices, is_execution, zeros
from gin_jax.ops._cpu.simd import Vector, divide, equal, load, maximum, store, where_positive

Ends = Int[np.ndarray, " edges"]


@numba.njit
def _arguments(frame: Frame) -> tuple[Matrix, Ends, Ends, Matrix, Matrix, Vector]:
    """The rows, senders, receivers and counts, the result, and a vector of zeros."""
    return floats(frame, 0), indices(frame, 1), indices(frame, 2), floats(frame, 3), floats(frame, 4), zeros(frame)


def edge_sum(frame: Frame) -> int:
    if is_execution(frame):
        _add_rows(*_arguments(frame))
    return 0


def edge_sum_backward(frame: Frame) -> int:
    if is_execution(frame):
        _, senders, receivers, counts, _, zero = _arguments(frame)
        _add_rows(floats(frame, 5), receivers, senders, counts, floats(frame, 6), zero)
    return 0


@numba.njit
def _add_rows(h: Matrix, sources: Ends, targets: Ends, counts: Matrix, out: Matrix, zero: Vector) -> None:
    _fill(out, zero)
    for at in range(0, out.shape[1], len(zero)):
        # Edges in a row that share a target are summed in registers.
        total, target = zero, 0
        for edge in range(len(sources)):
            if counts[0, edge] != 0 and sources[edge] < len(h) and targets[edge] < len(out):
                if targets[edge] != target:
                    store(out, target, at, total)
                    target = targets[edge]
                    total = load(out, target, at, zero)
                total += counts[0, edge] * load(h, sources[edge], at, zero)
        store(out, target, at, total)


def edge_max(frame: Frame) -> int:
    if not is_execution(frame):
        return 0
    h, senders, receivers, counts, out, zero = _arguments(frame)
    _fill(out, zero - np.inf)
    for at in range(0, out.shape[1], len(zero)):
        for edge in range(len(senders)):
            if senders[edge] < len(h) and receivers[edge] < len(out) and counts[0, edge] > 0:
                received = load(h, senders[edge], at, zero)
                store(out, receivers[edge], at, maximum(load(out, receivers[edge], at, zero), received))
    return 0


def edge_max_backward(frame: Frame) -> int:
    """Edges that tie for a max share its cotangent equally."""
    if not is_execution(frame):
        return 0
    h, senders, receivers, counts, out, zero = _arguments(frame)
    dout, dh = floats(frame, 5), floats(frame, 6)
    shares = np.zeros(out.shape, np.float32)
    _fill(dh, zero)
    for at in range(0, out.shape[1], len(zero)):
        for sharing in (False, True):
            for edge in range(len(senders)):
                sender, receiver = senders[edge], receivers[edge]
                if sender < len(h) and receiver < len(out) and counts[0, edge] > 0:
                    wins = equal(load(h, sender, at, zero), load(out, receiver, at, zero))
                    share = load(shares, receiver, at, zero)
                    if sharing:
                        store(dh, sender, at, load(dh, sender, at, zero) + where_positive(wins, share))
                    else:
                        store(shares, receiver, at, share + wins)
            for row in range(0 if sharing else len(out)):
                store(shares, row, at, divide(load(dout, row, at, zero), load(shares, row, at, zero)))
    return 0


@numba.njit
def _fill(out: Matrix, vector: Vector) -> None:
    for row in range(len(out)):
        for at in range(0, out.shape[1], len(vector)):
            store(out, row, at, vector)
