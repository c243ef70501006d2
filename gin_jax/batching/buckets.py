"""A few padded sizes that suit the batches of a run. Each costs a compilation, and saves padding at every step."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

MAX_BUCKETS = 6
_COMPILE_SECONDS = 3.0
_QUANTILES = (*np.arange(0.1, 0.95, 0.05), 0.95, 0.97, 0.98, 0.99, 0.997, 0.999, 0.9999)
_SMALL = 1024
_SAMPLE = 20_000


def round_up(sizes: Float[np.ndarray, "*shape"] | Int[np.ndarray, "*shape"]) -> Int[np.ndarray, "*shape"]:
    """To a positive multiple of 8."""
    return np.maximum(np.ceil(sizes / 8), 1).astype(np.int64) * 8


def round_coarsely(sizes: Int[np.ndarray, "*shape"] | int, least: int) -> Int[np.ndarray, "*shape"]:
    """Small sizes become powers of two, so that calls on other small inputs can share a compilation."""
    powers = 2 ** np.ceil(np.log2(np.maximum(sizes, least))).astype(np.int64)
    return np.where(powers <= _SMALL, powers, round_up(np.asarray(sizes)))


def choose_buckets(
    sizes: Sequence[Int[np.ndarray, "batches dimensions"]], costs: Float[np.ndarray, " dimensions"]
) -> Int[np.ndarray, "buckets dimensions"]:
    """Capacities, smallest first; the last fits every batch. One is added while it saves more time than it costs."""
    batches = sum(map(len, sizes))
    stride = -(-batches // _SAMPLE)
    sample = np.vstack([part[number % stride :: stride] for number, part in enumerate(sizes)])
    largest = np.max([part.max(axis=0) for part in sizes], axis=0)
    candidates = round_up(np.vstack([np.quantile(sample, _QUANTILES, axis=0), largest]))
    seconds = np.where(_fits(sample, candidates), candidates @ costs, np.inf)
    indices = [len(candidates) - 1]
    while len(indices) < MAX_BUCKETS:
        current = seconds[:, indices].min(axis=1, keepdims=True)
        savings = np.maximum(current - seconds, 0).mean(axis=0) * batches
        if savings.max() < _COMPILE_SECONDS:
            break
        indices.append(int(savings.argmax()))
    return candidates[sorted(indices)]


def assign_buckets(
    sizes: Int[np.ndarray, "batches dimensions"], buckets: Int[np.ndarray, "buckets dimensions"]
) -> Int[np.ndarray, " batches"]:
    """The smallest bucket that each batch fits."""
    fits = _fits(sizes, buckets)
    if not fits[:, -1].all():  # The packing loops do not check their bounds.
        raise ValueError("a batch is larger than the largest bucket")
    return fits.argmax(axis=1).astype(np.int8)


def _fits(sizes: np.ndarray, capacities: np.ndarray) -> np.ndarray:
    return np.asarray((sizes[:, None] <= capacities).all(axis=2))
