"""Colour refinement over a whole collection at once. It serves the WL test, the kernels and folding."""

import dataclasses
from collections.abc import Iterator

import numpy as np
from jaxtyping import Int
from scipy.sparse import csr_array

from gin_jax.graphs.collection import Graphs
from gin_jax.wl.multisets import Aggregation, count_items, factorize_multisets, factorize_rows, reduce_multisets


@dataclasses.dataclass(frozen=True)
class Colouring:
    """A colour for each node, and for each colour one node that has it."""

    colours: Int[np.ndarray, " nodes"]
    representatives: Int[np.ndarray, " colours"]

    def __len__(self) -> int:
        return len(self.representatives)

    def histograms(self, graphs: Graphs) -> csr_array:
        """How many nodes of each colour each graph has."""
        return count_items(graphs.node_starts, self.colours, len(self))


@dataclasses.dataclass(frozen=True)
class Neighbours:
    """What each node receives: `counts[v, m]` times the message m, a colour that came over a kind of edge."""

    counts: csr_array
    colours: Int[np.ndarray, " messages"]
    edge_type_ids: Int[np.ndarray, " messages"]


def neighbours(
    graphs: Graphs, colouring: Colouring, edge_type_ids: Int[np.ndarray, " edges"] | None = None
) -> Neighbours:
    messages = colouring.colours[graphs.senders]
    colours, kinds = np.arange(len(colouring)), np.zeros(len(colouring), np.int64)
    if edge_type_ids is not None:
        sent = messages
        messages, firsts = factorize_rows(sent[:, None], edge_type_ids.reshape(-1, 1))
        colours, kinds = sent[firsts], edge_type_ids.ravel()[firsts]
    return Neighbours(count_items(graphs.edge_starts, messages, len(colours)), colours, kinds)


def refine(
    graphs: Graphs,
    colouring: Colouring,
    edge_type_ids: Int[np.ndarray, " edges"] | None = None,
    aggregation: Aggregation = "sum",
    include_self: bool = False,
) -> Iterator[tuple[Colouring, Neighbours]]:
    """Yield, without end, each round's colouring and the neighbours that it was made from.

    Two nodes keep sharing a colour while `aggregation` cannot tell their neighbours' colours apart; "sum" is 1-WL.
    With `include_self`, a node counts among its own neighbours, which matters to a mean and to a max.
    """
    if edge_type_ids is not None and include_self:
        aggregation = "sum"  # The centre comes over no edge, so it has no message to join. Finer colours stay exact.
    while True:
        received = neighbours(graphs, colouring, edge_type_ids)
        multisets = received.counts
        if include_self and aggregation != "sum":
            multisets = multisets + count_items(np.arange(graphs.num_nodes + 1), colouring.colours, len(colouring))
        colouring = Colouring(*factorize_multisets(reduce_multisets(aggregation, multisets), colouring.colours))
        yield colouring, received


def iterate_rounds(first: Colouring, refined: Iterator[tuple[Colouring, Neighbours]]) -> Iterator[Colouring]:
    """The colours after 0, 1, 2, … rounds, given the first colouring and `refine` of it."""
    yield first
    yield from (colouring for colouring, _ in refined)
