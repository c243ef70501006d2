"""Data sets that are made on the spot, and so need no download."""

from collections.abc import Callable

import numpy as np

from gin_jax.graphs.collection import Graphs, from_edges

_SKIPS = (2, 3, 4, 5, 6, 9, 11, 12, 13, 16)
_CSL_NODES = 41
_CLIQUE_SIZES = (1, 2, 3)
_NODES_PER_POSITION = 6


def clique_rings(num_rings: int = 100, seed: int = 0) -> Graphs:
    """Rings of 3 to 8 labelled positions, each blown up into a clique of 1, 2 or 3 nodes. That size is the class.

    Sum aggregation can solve this, and mean or max cannot. Every ring appears once in each class, in as many copies
    as make the graphs equally large. So the three graphs have the same labels, and each node sees them in the same
    proportions: only the number of neighbours differs.
    """
    rng = np.random.default_rng(seed)
    n_node, labels, edges, classes = [], [], [], []
    first_node = 0
    for _ in range(num_rings):
        ring = rng.integers(3, size=rng.integers(3, 9))
        position, member = np.divmod(np.arange(len(ring) * _NODES_PER_POSITION), _NODES_PER_POSITION)
        gap = np.subtract.outer(position, position) % len(ring)
        near = np.isin(gap, (0, 1, len(ring) - 1)) & ~np.eye(len(position), dtype=bool)
        for size in _CLIQUE_SIZES:
            same_copy = np.equal.outer(member // size, member // size)
            edges.append(np.argwhere(near & same_copy) + first_node)
            labels.append(ring[position])
            n_node.append(len(position))
            classes.append(size)
            first_node += len(position)
    senders, receivers = np.concatenate(edges).T
    node_labels = np.concatenate(labels)[:, None]
    return from_edges(
        np.array(n_node), senders, receivers, node_labels=node_labels, targets=np.array(classes), name="generated"
    )


def circular_skip_links(copies: int = 15, seed: int = 0) -> Graphs:
    """CSL (Murphy et al. 2019): a 41-cycle with chords of one length, the class. 1-WL ties them all.

    Each of the ten graphs comes in `copies` random numberings.
    """
    rng = np.random.default_rng(seed)
    skips = np.repeat(_SKIPS, copies)
    edges = []
    for graph, skip in enumerate(skips):
        nodes = graph * _CSL_NODES + rng.permutation(_CSL_NODES)
        edges += [np.stack([nodes, np.roll(nodes, step)], axis=1) for step in (1, skip)]
    senders, receivers = np.concatenate(edges).T
    return from_edges(np.full(len(skips), _CSL_NODES), senders, receivers, undirected=True, targets=skips, name="CSL")


GENERATED: dict[str, Callable[[], Graphs]] = {"generated": clique_rings, "CSL": circular_skip_links}
