"""Compiled loops over edges that are grouped by receiver: node v receives `senders[starts[v]:starts[v + 1]]`."""

import numpy as np
from jaxtyping import Int

from gin_jax.jit import compile_inline, compile_kernel

Starts = Int[np.ndarray, " nodes+1"]
PerEdge = Int[np.ndarray, " edges"]


@compile_kernel
def group_by_receiver(receivers: PerEdge, num_nodes: int) -> tuple[Starts, PerEdge]:
    """The starts, and the stable order of the edges that groups them."""
    starts = np.zeros(num_nodes + 2, np.int64)
    for receiver in receivers:
        starts[receiver + 2] += 1
    for node in range(num_nodes):
        starts[node + 2] += starts[node + 1]
    order = np.empty(len(receivers), np.int32)
    for edge, receiver in enumerate(receivers):
        order[starts[receiver + 1]] = edge
        starts[receiver + 1] += 1
    return starts[:-1], order


@compile_kernel
def sort_senders(starts: Starts, senders: PerEdge, order: PerEdge) -> bool:
    """Sort each node's senders stably in place, and `order` with them unless it is empty. Say if an edge repeats."""
    repeats = False
    for node in range(len(starts) - 1):
        row = senders[starts[node] : starts[node + 1]]
        if _is_increasing(row):
            continue
        sorting = np.argsort(row, kind="mergesort")
        row[:] = row[sorting]
        repeats |= not _is_increasing(row)
        if len(order):
            order[starts[node] : starts[node + 1]] = order[starts[node] + sorting]
    return repeats


@compile_kernel
def is_symmetric(starts: Starts, senders: PerEdge) -> bool:
    """Whether each edge stands as often as its reverse. The senders must be sorted."""
    unmatched = starts[:-1].copy()
    for node in range(len(starts) - 1):
        for sender in senders[starts[node] : starts[node + 1]].view(np.uint32):
            reverse = unmatched[sender]
            if reverse == starts[sender + 1] or senders[reverse] != node:
                return False
            unmatched[sender] = reverse + 1
    return True


@compile_inline
def _is_increasing(row: PerEdge) -> bool:
    falls = 0
    for at in range(len(row) - 1):
        falls += row[at] >= row[at + 1]
    return falls == 0
