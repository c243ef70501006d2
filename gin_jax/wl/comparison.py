"""The WL test of two graphs. It can prove them different, never the same: for that there is an exact test."""

import dataclasses
import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, Literal

import networkx as nx
import numpy as np
from jaxtyping import Int

from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs
from gin_jax.graphs.conversion import as_graphs, concatenate_labelled
from gin_jax.wl.classes import check_rounds, colourings, edge_type_ids
from gin_jax.wl.higher_order import pair_colourings, pair_starts
from gin_jax.wl.multisets import count_items, factorize_multisets
from gin_jax.wl.refinement import Colouring

EXACT_MAX_NODES = 1000
EXACT_SECONDS = 10.0


@dataclasses.dataclass(frozen=True)
class Comparison:
    """`counts[r]` has, for each graph, how many nodes (for 3-WL, pairs) have each colour after r rounds."""

    verdict: Literal["not isomorphic", "isomorphic", "cannot tell apart"]
    reason: str
    counts: list[tuple[Counter[int], Counter[int]]]

    def __str__(self) -> str:
        return f"{self.verdict}: {self.reason}"


def distinguishes(a: Any, b: Any, k: int = 1, rounds: int | None = None, *, edge_labels: bool = False) -> bool:
    """Whether k-WL tells two graphs apart, for k = 1 or 3. False does not mean that they are isomorphic.

    Args:
        a: One graph, in any form that `as_graphs` takes.
        b: Another.
        k: 1 or 3.
        rounds: The largest number of rounds; by default, until nothing changes.
        edge_labels: Whether edges with different labels differ.

    Returns:
        True if the graphs are certainly not isomorphic.

    Raises:
        InputError: An argument is invalid, or a side is not exactly one graph.
    """
    return any(classes[0] != classes[1] for _, classes in run_test(as_pair(a, b), k, rounds, edge_labels))


def compare(
    a: Any, b: Any, k: int = 1, rounds: int | None = None, *, edge_labels: bool = False, seconds: float = EXACT_SECONDS
) -> Comparison:
    """Run k-WL. Where it cannot tell, NetworkX's exact test gets `seconds`, on graphs of up to 1,000 nodes.

    Args:
        a: One graph, in any form that `as_graphs` takes.
        b: Another.
        k: 1 or 3.
        rounds: The largest number of rounds; by default, until nothing changes.
        edge_labels: Whether edges with different labels differ.
        seconds: The timeout of the exact test.

    Returns:
        The verdict, its reason, and each round's colour counts.

    Raises:
        InputError: An argument is invalid, or a side is not exactly one graph.
    """
    pair = as_pair(a, b)
    boundary = pair.node_starts[1] if k == 1 else pair_starts(pair)[1]
    counts = []
    for colouring, classes in run_test(pair, k, rounds, edge_labels):
        counts.append((Counter(colouring.colours[:boundary].tolist()), Counter(colouring.colours[boundary:].tolist())))
        if classes[0] != classes[1]:
            return Comparison("not isomorphic", f"{k}-WL tells them apart in round {len(counts) - 1}", counts)
    tied = f"{k}-WL cannot tell them apart" + ("" if rounds is None else f" in {rounds} rounds")
    if pair.n_node[0] > EXACT_MAX_NODES:
        return Comparison(
            "cannot tell apart", f"{tied}, and the exact test is limited to {EXACT_MAX_NODES} nodes", counts
        )
    try:
        same = _isomorphic(pair, edge_labels, time.monotonic() + seconds)
    except TimeoutError:
        return Comparison("cannot tell apart", f"{tied}, and the exact test did not end in {seconds:g} s", counts)
    return Comparison("isomorphic" if same else "not isomorphic", f"{tied}; the exact test (VF2) settled it", counts)


def run_test(
    graphs: Graphs, k: int, rounds: int | None, edge_labels: bool
) -> Iterator[tuple[Colouring, Int[np.ndarray, " graphs"]]]:
    """Each round's colours and graph classes, until `rounds` are done or a round splits no colour."""
    check_rounds(rounds)
    if k not in (1, 3):
        raise InputError(f"k must be 1 or 3, not {k} (2-WL tells apart the same graphs as 1-WL)")
    starts = graphs.node_starts if k == 1 else pair_starts(graphs)
    every_round = (colourings if k == 1 else pair_colourings)(graphs, edge_labels)
    num_colours = -1
    for colouring in itertools.islice(every_round, None if rounds is None else rounds + 1):
        if len(colouring) == num_colours:
            return
        num_colours = len(colouring)
        yield colouring, factorize_multisets(count_items(starts, colouring.colours, num_colours))[0]


def as_pair(a: Any, b: Any) -> Graphs:
    graphs = [as_graphs(a, standard_keys_only=True), as_graphs(b, standard_keys_only=True)]
    if len(graphs[0]) != 1 or len(graphs[1]) != 1:
        raise InputError(f"expected one graph on each side, not {len(graphs[0])} and {len(graphs[1])}")
    return concatenate_labelled(*graphs)


def _isomorphic(pair: Graphs, edge_labels: bool, deadline: float) -> bool:
    *_, (stable, _) = run_test(pair, 1, None, edge_labels)
    kinds = edge_type_ids(pair, edge_labels)
    between = defaultdict(list)
    for edge, ends in enumerate(zip(pair.senders.tolist(), pair.receivers.tolist(), strict=True)):
        between[ends].append(0 if kinds is None else kinds[edge])
    both = nx.DiGraph()
    both.add_nodes_from((node, {"colour": colour}) for node, colour in enumerate(stable.colours.tolist()))
    both.add_edges_from((*ends, {"kinds": sorted(found)}) for ends, found in between.items())

    def same_colour(first: dict[str, int], second: dict[str, int]) -> bool:
        if time.monotonic() > deadline:  # The search has no time limit of its own.
            raise TimeoutError
        return first == second

    a, b = (both.subgraph(range(start, stop)).copy() for start, stop in itertools.pairwise(pair.node_starts))
    return nx.is_isomorphic(a, b, node_match=same_colour, edge_match=dict.__eq__)
