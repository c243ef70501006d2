"""Many graphs in a few flat arrays."""

import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from gin_jax.errors import InputError
from gin_jax.graphs import adjacency
from gin_jax.graphs.labels import LabelForm
from gin_jax.graphs.options import ColumnRole, MoleculeOptions

Indices = Int[np.ndarray, " chosen"]

MAX_NODES, MAX_EDGES = 200_000_000, 2_000_000_000
NODE_FIELDS = ("node_labels", "node_attributes")
EDGE_FIELDS = ("edge_labels", "edge_attributes", "edge_weights")
GRAPH_FIELDS = ("targets", "ids", "rejected", "lines")


class Split(NamedTuple):
    train: Indices
    validation: Indices
    test: Indices


def normalize_dataset_name(name: str) -> str:
    """One spelling for a data set's name: IMDB-BINARY is IMDBBINARY."""
    return name.replace("-", "").replace("_", "").upper()


def compute_offsets(sizes: Int[np.ndarray, " runs"]) -> Int[np.ndarray, " runs+1"]:
    """Return the offset of each run in their concatenation, and the total size."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def concatenate_ranges(starts: Int[np.ndarray, " runs"], sizes: Int[np.ndarray, " runs"]) -> Int[np.ndarray, " total"]:
    """`arange(start, start + size)` for each run, concatenated."""
    offsets = compute_offsets(sizes)
    return np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Graphs:
    """A collection of graphs. `len(graphs)` counts them, and `graphs[indices]` is a smaller collection.

    Nodes are numbered across the collection. Graph g has the nodes `node_starts[g]:node_starts[g + 1]`, and node v
    receives from `senders[edge_starts[v]:edge_starts[v + 1]]`. An undirected edge stands once in each direction.
    Labels are integers or text, as they were read; attributes are real numbers.

    `ids` are the graphs' names or SMILES. An input that was `rejected` stays as an empty graph without a target, so
    that rows line up. `splits` are the data set's own. `columns` has the role of each named column of the input,
    and `lines` each graph's first line in a table. `molecule_options` is set if the graphs were made from SMILES.
    `default_metric` is the metric that the data set's authors prescribe.
    """

    node_starts: Int[np.ndarray, " graphs+1"]
    edge_starts: Int[np.ndarray, " nodes+1"]
    senders: Int[np.ndarray, " edges"]
    node_labels: Shaped[np.ndarray, "nodes _"] | None = None
    node_attributes: Float[np.ndarray, "nodes _"] | None = None
    edge_labels: Shaped[np.ndarray, "edges _"] | None = None
    edge_attributes: Float[np.ndarray, "edges _"] | None = None
    edge_weights: Float[np.ndarray, "edges 1"] | None = None
    targets: Shaped[np.ndarray, "graphs ..."] | None = None
    target_names: tuple[str, ...] = ()
    ids: Shaped[np.ndarray, " graphs"] | None = None
    rejected: Bool[np.ndarray, " graphs"] | None = None
    splits: tuple[Split, ...] = ()
    columns: tuple[ColumnRole, ...] = ()
    lines: Int[np.ndarray, " graphs"] | None = None
    molecules: bool = False
    molecule_options: MoleculeOptions | None = None
    label_form: LabelForm = "normalized"
    default_metric: str | None = None
    directed: bool = False
    name: str = "data"
    repeats_dropped: int = 0
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.node_starts) - 1

    def __repr__(self) -> str:
        return f"<{self.name}: {len(self)} graphs, {self.num_nodes} nodes, {self.num_edges} directed edges>"

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, selection: Any) -> Self:
        """The graphs picked by an index, a slice, an array of indices or a mask."""
        firsts = np.atleast_1d(self.node_starts[:-1][selection])
        sizes = np.atleast_1d(self.node_starts[1:][selection]) - firsts
        node_starts = compute_offsets(sizes)
        nodes = concatenate_ranges(firsts, sizes)
        degrees = self.edge_starts[nodes + 1] - self.edge_starts[nodes]
        edges = concatenate_ranges(self.edge_starts[nodes], degrees)
        shifts = np.repeat(np.arange(len(nodes)) - nodes, degrees)
        senders, picked = (self.senders[edges] + shifts).astype(np.int32), np.atleast_1d(self._numbers[selection])
        return self._with(node_starts, compute_offsets(degrees), senders, nodes, edges, picked)

    def parts(self, size: int) -> Iterator[Self]:
        """Runs of graphs in order, each of about `size` nodes and edges together. They share this one's arrays."""
        before = (self.node_starts + self.edge_starts[self.node_starts])[:-1]
        cuts = np.flatnonzero(np.diff(before // size)) + 1
        for first, stop in itertools.pairwise([0, *cuts.tolist(), len(self)]):
            node_starts = self.node_starts[first : stop + 1]
            edge_starts = self.edge_starts[node_starts[0] : node_starts[-1] + 1]
            nodes, edges = slice(*node_starts[[0, -1]]), slice(*edge_starts[[0, -1]])
            senders = self.senders[edges] - np.int32(nodes.start)
            yield self._with(
                node_starts - nodes.start, edge_starts - edges.start, senders, nodes, edges, slice(first, stop)
            )

    def _with(self, node_starts: Any, edge_starts: Any, senders: Any, nodes: Any, edges: Any, graphs: Any) -> Self:
        rows = (
            dict.fromkeys(NODE_FIELDS, nodes) | dict.fromkeys(EDGE_FIELDS, edges) | dict.fromkeys(GRAPH_FIELDS, graphs)
        )
        fields = {field: getattr(self, field)[kept] for field, kept in rows.items() if getattr(self, field) is not None}
        return dataclasses.replace(
            self, splits=(), node_starts=node_starts, edge_starts=edge_starts, senders=senders, **fields
        )

    @functools.cached_property
    def _numbers(self) -> Indices:
        return np.arange(len(self))

    @property
    def num_nodes(self) -> int:
        return int(self.node_starts[-1])

    @property
    def num_edges(self) -> int:
        return len(self.senders)

    @functools.cached_property
    def n_node(self) -> Int[np.ndarray, " graphs"]:
        return np.diff(self.node_starts)

    @functools.cached_property
    def n_edge(self) -> Int[np.ndarray, " graphs"]:
        return np.diff(self.edge_starts[self.node_starts])

    @property
    def degrees(self) -> Int[np.ndarray, " nodes"]:
        """How many edges end at each node."""
        return np.diff(self.edge_starts)

    @property
    def receivers(self) -> Int[np.ndarray, " edges"]:
        return np.repeat(np.arange(self.num_nodes, dtype=np.int32), self.degrees)

    def checksum(self) -> str:
        """SHA-256 of the graphs and their targets, whichever file they came from."""
        digest = hashlib.sha256()
        for field in ("node_starts", "edge_starts", "senders", *NODE_FIELDS, *EDGE_FIELDS, "targets"):
            if (array := getattr(self, field)) is not None:
                digest.update(f"{field}{array.shape}".encode())
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def from_edges(
    n_node: Int[np.ndarray, " graphs"],
    senders: Int[np.ndarray, " edges"],
    receivers: Int[np.ndarray, " edges"],
    **options: Any,
) -> Graphs:
    """Build a collection from edges in any order, their ends numbered across all graphs. See `from_neighbours`."""
    num_nodes = int(np.sum(n_node))
    _check_limits(num_nodes, len(senders))
    if len(senders) and not all(ends.min() >= 0 and ends.max() < num_nodes for ends in (senders, receivers)):
        raise InputError(f"an edge ends outside the nodes 0 to {num_nodes - 1}")
    edge_starts, order = adjacency.group_by_receiver(np.ascontiguousarray(receivers, np.int32), num_nodes)
    return from_neighbours(n_node, edge_starts, senders[order].astype(np.int32, copy=False), order, **options)


def from_neighbours(
    n_node: Int[np.ndarray, " graphs"],
    edge_starts: Int[np.ndarray, " nodes+1"],
    senders: Int[np.ndarray, " edges"],
    order: Int[np.ndarray, " edges"] | None = None,
    *,
    multigraph: bool = False,
    undirected: bool = False,
    **fields: Any,
) -> Graphs:
    """Build a collection from each node's senders, which it sorts in place. Edge e has row `order[e]` of an edge field.

    Repeats of an edge are dropped and counted unless `multigraph` is set. With `undirected`, an edge that stands in
    one direction only gains the other. `fields` are the other fields of `Graphs`.
    """
    _check_limits(len(edge_starts) - 1, len(senders))
    edge_fields = {field: fields.pop(field) for field in EDGE_FIELDS if fields.get(field) is not None}
    order = order if order is not None and edge_fields else np.zeros(0, np.int32)
    if adjacency.sort_senders(edge_starts, senders, order) and not multigraph:
        repeats = np.setdiff1d(np.flatnonzero(senders[1:] == senders[:-1]) + 1, edge_starts)
        for values in edge_fields.values():
            differing = repeats[(values[order[repeats]] != values[order[repeats - 1]]).any(axis=1)]
            if len(differing):
                raise ConflictingEdgeError(int(order[differing[0]]))
        senders, order = np.delete(senders, repeats), np.delete(order, repeats) if edge_fields else order
        edge_starts = edge_starts - np.searchsorted(repeats, edge_starts)
        fields["repeats_dropped"] = len(repeats)

    edge_fields = {field: values[order] for field, values in edge_fields.items()}
    directed = not adjacency.is_symmetric(edge_starts, senders)
    graphs = Graphs(compute_offsets(n_node), edge_starts, senders, directed=directed, **fields | edge_fields)
    if not (directed and undirected):
        return graphs
    ends = np.stack([senders, graphs.receivers], dtype=np.int64)
    lone = ~np.isin(ends[0] * graphs.num_nodes + ends[1], ends[1] * graphs.num_nodes + ends[0])
    edge_fields = {field: np.concatenate([values, values[lone]]) for field, values in edge_fields.items()}
    return from_edges(n_node, *np.hstack([ends, ends[::-1, lone]]), multigraph=True, **fields | edge_fields)


def _check_limits(num_nodes: int, num_edges: int) -> None:
    if num_nodes > MAX_NODES or num_edges > MAX_EDGES:
        raise InputError(
            f"a collection is limited to {MAX_NODES:,} nodes and {MAX_EDGES:,} edges, "
            f"but this one has {num_nodes:,} and {num_edges:,}"
        )


class ConflictingEdgeError(InputError):
    """A repeated edge whose labels or attributes differ, so that dropping the repeat would lose data."""

    def __init__(self, edge: int) -> None:
        super().__init__(edge)
        self.edge = edge

    def __str__(self) -> str:
        return "an edge is repeated with other labels, attributes or weight; pass --multigraph to keep both"
