"""1-WL on whole collections: each round's colours, and which graphs it cannot tell apart."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Int

from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs, from_edges
from gin_jax.graphs.conversion import as_graphs
from gin_jax.wl.multisets import factorize_multisets, factorize_rows
from gin_jax.wl.refinement import Colouring, iterate_rounds, refine


def graph_classes(graphs: Any, rounds: int | None = None, *, edge_labels: bool = False) -> Int[np.ndarray, " graphs"]:
    """An integer for each graph, equal exactly where 1-WL cannot tell the graphs apart.

    Args:
        graphs: Loaded graphs, or a list of NetworkX graphs.
        rounds: How many rounds of refinement; by default, until nothing changes.
        edge_labels: Whether edges with different labels differ.

    Returns:
        The class of each graph, numbered in order of first occurrence.

    Raises:
        InputError: `rounds` is negative, or the edges have only real values.
    """
    check_rounds(rounds)
    graphs, kinds = add_reverse_edges(as_graphs(graphs, standard_keys_only=True), edge_labels)
    classes, undecided = np.zeros(len(graphs), np.int64), np.arange(len(graphs))
    colouring = create_initial_colouring(graphs)
    previous_counts = np.zeros(len(graphs), int)
    for done in itertools.count():
        histograms = colouring.histograms(graphs)
        numbers, _ = factorize_multisets(histograms)
        classes[undecided] = classes.max(initial=0) + 1 + numbers
        # A class is final once it has one graph, or once a round splits no colour of its graphs.
        colour_counts = np.diff(histograms.indptr)
        is_open = (np.bincount(numbers)[numbers] > 1) & (colour_counts > previous_counts)
        if done == rounds or not is_open.any():
            break
        if 2 * graphs.n_node[is_open].sum() < graphs.num_nodes:
            labelled = dataclasses.replace(graphs, node_labels=colouring.colours[:, None], edge_labels=kinds)
            graphs, undecided, colour_counts = labelled[is_open], undecided[is_open], colour_counts[is_open]
            colouring, kinds = create_initial_colouring(graphs), graphs.edge_labels
        previous_counts, (colouring, _) = colour_counts, next(refine(graphs, colouring, kinds))
    return factorize_rows(classes[:, None])[0].astype(np.int64)


def colourings(graphs: Graphs, edge_labels: bool = False) -> Iterator[Colouring]:
    """The colours after 0, 1, 2, … rounds, without end."""
    graphs, kinds = add_reverse_edges(graphs, edge_labels)
    first = create_initial_colouring(graphs)
    return iterate_rounds(first, refine(graphs, first, kinds))


def create_initial_colouring(graphs: Graphs) -> Colouring:
    """The node labels, or one colour where there are none."""
    labels = np.zeros((graphs.num_nodes, 0), int) if graphs.node_labels is None else graphs.node_labels
    return Colouring(*factorize_rows(labels))


def edge_type_ids(graphs: Graphs, edge_labels: bool) -> Int[np.ndarray, " edges"] | None:
    if edge_labels and graphs.edge_labels is None and graphs.edge_attributes is not None:
        raise InputError("the edges have real values, not labels: bin them into a few whole numbers first")
    return factorize_rows(graphs.edge_labels)[0] if edge_labels and graphs.edge_labels is not None else None


def add_reverse_edges(graphs: Graphs, edge_labels: bool) -> tuple[Graphs, Int[np.ndarray, " edges"] | None]:
    """Let a node receive its out-neighbours too, over other kinds of edge than its in-neighbours."""
    kinds = edge_type_ids(graphs, edge_labels)
    if kinds is None and not graphs.directed:
        return graphs, None
    kinds = np.zeros(graphs.num_edges, np.int32) if kinds is None else kinds
    ends = np.stack([graphs.senders, graphs.receivers])
    senders, receivers = np.hstack([ends, ends[::-1]])
    labels = np.concatenate([2 * kinds, 2 * kinds + 1])
    doubled = from_edges(
        graphs.n_node, senders, receivers, multigraph=True, node_labels=graphs.node_labels, edge_labels=labels
    )
    return doubled, doubled.edge_labels


def check_rounds(rounds: int | None) -> None:
    if rounds is not None and (rounds < 0 or rounds != int(rounds)):
        raise InputError(f"rounds must be a whole number, 0 or more, not {rounds}")
