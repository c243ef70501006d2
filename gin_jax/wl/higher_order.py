"""3-WL, in its folklore form 2-FWL: colours on ordered pairs of nodes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Int

from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs, compute_offsets
from gin_jax.wl.classes import create_initial_colouring, edge_type_ids
from gin_jax.wl.multisets import count_items, factorize_multisets, factorize_rows
from gin_jax.wl.refinement import Colouring

# A round takes time, and at worst 8 bytes of memory, for each triple of nodes.
MAX_TRIPLES = 2 * 400**3


def pair_colourings(graphs: Graphs, edge_labels: bool = False) -> Iterator[Colouring]:
    """The colours of all pairs after 0, 1, 2, … rounds, graph after graph. `pair_starts` says where each begins.

    A round gives (u, v) its own colour and the multiset of (colour(u, w), colour(w, v)) over all nodes w.
    """
    if (triples := (graphs.n_node.astype(float) ** 3).sum()) > MAX_TRIPLES:
        raise InputError(
            f"3-WL is limited to {MAX_TRIPLES:,} triples of nodes (two graphs of 400); these have {triples:,.0f}"
        )
    colouring = _atomic_types(graphs, edge_labels)
    while True:
        yield colouring
        # The dictionary compares whole signatures, so the numbering is exact.
        numbers: dict[bytes, int] = {}
        refined = []
        wide: Any = np.int32 if len(colouring) ** 2 < 2**31 else np.int64
        for size, start in zip(graphs.n_node.tolist(), pair_starts(graphs).tolist(), strict=False):
            colours = colouring.colours[start : start + size**2].reshape(size, size).astype(wide)
            step = max(2**20 // max(size**2, 1), 1)
            for rows in (colours[first : first + step] for first in range(0, size, step)):
                multisets = np.sort(rows[:, None, :] * wide(len(colouring)) + colours.T[None], axis=2)
                signatures = np.ascontiguousarray(np.dstack([rows, multisets]))
                as_bytes = signatures.view(f"V{signatures.strides[1]}").ravel().tolist()
                refined += [numbers.setdefault(signature, len(numbers)) for signature in as_bytes]
        colouring = Colouring(*factorize_rows(np.array(refined, np.int32)[:, None]))


def pair_starts(graphs: Graphs) -> Int[np.ndarray, " graphs+1"]:
    return compute_offsets(graphs.n_node**2)


def _atomic_types(graphs: Graphs, edge_labels: bool) -> Colouring:
    """What is known of (u, v) at the start: whether u is v, their labels, and the edges each way between them."""
    starts, sizes, firsts = pair_starts(graphs), graphs.n_node, graphs.node_starts[:-1]

    def pair_of(owners: np.ndarray, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        return starts[owners] + (u - firsts[owners]) * sizes[owners] + v - firsts[owners]

    owners = np.repeat(np.arange(len(graphs)), sizes**2)
    u, v = np.divmod(np.arange(starts[-1]) - starts[owners], sizes[owners]) + firsts[owners]
    # Edges are sorted by receiver and then by sender, and so by pair.
    linked = pair_of(np.repeat(np.arange(len(graphs)), graphs.n_edge), graphs.receivers, graphs.senders)
    kinds = edge_type_ids(graphs, edge_labels)
    kinds = np.zeros(graphs.num_edges, np.int32) if kinds is None else kinds
    links, _ = factorize_multisets(
        count_items(np.searchsorted(linked, np.arange(starts[-1] + 1)), kinds, kinds.max(initial=0) + 1)
    )
    labels = create_initial_colouring(graphs).colours
    return Colouring(
        *factorize_rows(np.stack([u == v, labels[u], labels[v], links, links[pair_of(owners, v, u)]], axis=1))
    )
