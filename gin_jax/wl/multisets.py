"""Multisets as the rows of a sparse matrix of counts, and an exact numbering of the distinct ones."""

from typing import Literal

import numpy as np
from jaxtyping import Int, Shaped
from scipy.sparse import csr_array

from gin_jax.jit import compile_inline, compile_kernel

Aggregation = Literal["sum", "mean", "max"]


def count_items(starts: Int[np.ndarray, " rows+1"], items: Int[np.ndarray, " items"], num_kinds: int) -> csr_array:
    """Row r counts how often each kind of item occurs in `items[starts[r]:starts[r + 1]]`."""
    counts, kinds, row_starts = _count_items(_int64(starts), _int32(items), num_kinds)
    return csr_array((counts, kinds, row_starts), shape=(len(starts) - 1, num_kinds))


def reduce_multisets(aggregation: Aggregation, multisets: csr_array) -> csr_array:
    """What an aggregation keeps of each multiset: all of it (sum), its proportions (mean) or its set (max)."""
    if aggregation == "sum":
        return multisets
    counts = np.ones_like(multisets.data)
    if aggregation == "mean" and len(counts):
        sizes = np.diff(multisets.indptr)
        filled = sizes > 0
        divisors = np.gcd.reduceat(multisets.data, multisets.indptr[:-1][filled])
        counts = multisets.data // np.repeat(divisors, sizes[filled])
    return csr_array((counts, multisets.indices, multisets.indptr), shape=multisets.shape)


def factorize_multisets(
    multisets: csr_array, tags: Int[np.ndarray, " rows"] | None = None
) -> tuple[Int[np.ndarray, " rows"], Int[np.ndarray, " distinct"]]:
    """Give rows the same number exactly when their multisets and tags are equal. Also return the first of each."""
    tags = np.zeros(multisets.shape[0], np.int32) if tags is None else _int32(tags)
    return _number(
        tags, _int64(multisets.indptr), _int32(multisets.indices), _int32(multisets.data), multisets.shape[1]
    )


def factorize_rows(
    *tables: Shaped[np.ndarray, "rows _"],
) -> tuple[Int[np.ndarray, " rows"], Int[np.ndarray, " distinct"]]:
    """`factorize_multisets` for the rows of dense tables that stand side by side."""
    words = [_as_words(table) for table in tables if table.shape[1]] or [np.zeros((len(tables[0]), 0), np.int32)]
    joined = _int32(words[0] if len(words) == 1 else np.hstack(words))
    return _number(
        np.zeros(len(joined), np.int32), _int64(np.arange(0)), _int32(np.arange(0)), joined.ravel(), joined.shape[1]
    )


def _as_words(table: Shaped[np.ndarray, "rows _"]) -> Int[np.ndarray, "rows _"]:
    """32-bit words that are equal exactly where the values are."""
    if table.dtype == np.float32:
        return (table + np.float32(0)).view(np.int32)  # Adding 0 turns -0 into 0.
    if table.dtype.kind in "iub" and int(table.min(initial=0)) >= -(2**31) and int(table.max(initial=0)) < 2**31:
        return table.astype(np.int32, copy=False)
    return np.unique(table, return_inverse=True)[1].reshape(table.shape).astype(np.int32)


# One type for each argument means one compilation of each kernel.
def _int32(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.int32)


def _int64(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.int64)


@compile_kernel
def _count_items(starts: np.ndarray, items: np.ndarray, num_kinds: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    counts = np.empty(len(items), np.int32)
    kinds = np.empty(len(items), np.int32)
    row_starts = np.zeros(len(starts), np.int32)
    index = np.full(num_kinds, -1, np.int32)
    size = 0
    for row in range(len(starts) - 1):
        first = size
        for at in range(starts[row], starts[row + 1]):
            item = items[at]
            if index[item] < first:
                index[item], kinds[size], counts[size] = size, item, 0
                size += 1
            counts[index[item]] += 1
        row_starts[row + 1] = size
    return counts[:size].copy(), kinds[:size].copy(), row_starts


@compile_inline
def _mix(high: int, low: int) -> np.uint64:
    return mix_bits(np.uint64(np.uint32(high)) << np.uint64(32) | np.uint64(np.uint32(low)))


@compile_inline
def mix_bits(bits: np.uint64) -> np.uint64:
    bits = bits * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return bits ^ bits >> np.uint64(32)


@compile_kernel
def _number(
    tags: np.ndarray, starts: np.ndarray, kinds: np.ndarray, counts: np.ndarray, num_kinds: int
) -> tuple[np.ndarray, np.ndarray]:
    """A hash only finds candidates. Each is compared entry by entry, so a collision cannot merge two rows.

    Without `starts` and `kinds` the rows are dense, each with `num_kinds` counts.
    """
    dense = len(starts) == 0
    numbers = np.empty(len(tags), np.int32)
    firsts, digests = np.empty(len(tags), np.int32), np.empty(len(tags), np.uint32)
    table = np.full(1024, -1, np.int32)
    index = np.full(num_kinds, -1, np.int32)
    distinct = 0
    for row in range(len(tags)):
        start, stop = (row * num_kinds, (row + 1) * num_kinds) if dense else (starts[row], starts[row + 1])
        mixed = _mix(-1, tags[row])
        for at in range(start, stop):
            mixed += _mix(at - start if dense else kinds[at], counts[at])
        digest = np.uint32(mixed)
        slot = digest & (len(table) - 1)
        while table[slot] >= 0:
            other = firsts[table[slot]]
            if digests[table[slot]] == digest and tags[other] == tags[row]:
                if dense:
                    if _same_counts(counts, start, stop, other * num_kinds):
                        break
                elif _same_multiset(kinds, counts, start, stop, starts[other], starts[other + 1], index):
                    break
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot], firsts[distinct], digests[distinct] = distinct, row, digest
            distinct += 1
        numbers[row] = table[slot]
        if 3 * distinct > len(table):  # A table that is no larger than it must be stays in the cache.
            table = _hash_table(digests[:distinct], 4 * len(table))
    return numbers, firsts[:distinct].copy()


@compile_inline
def _same_counts(counts: np.ndarray, start: int, stop: int, other: int) -> bool:
    differences = 0
    for at in range(stop - start):
        differences += counts[start + at] != counts[other + at]
    return differences == 0


@compile_inline
def _same_multiset(
    kinds: np.ndarray, counts: np.ndarray, start: int, stop: int, other: int, other_stop: int, index: np.ndarray
) -> bool:
    if other_stop - other != stop - start:
        return False
    for at in range(start, stop):
        index[kinds[at]] = at
    differences = 0
    for at in range(other, other_stop):
        differences += index[kinds[at]] < start or counts[index[kinds[at]]] != counts[at]
    return differences == 0


@compile_kernel
def _hash_table(digests: np.ndarray, slots: int) -> np.ndarray:
    table = np.full(slots, -1, np.int32)
    for number, digest in enumerate(digests):
        slot = digest & (slots - 1)
        while table[slot] >= 0:
            slot = (slot + 1) & (slots - 1)
        table[slot] = number
    return table
