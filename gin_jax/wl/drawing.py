"""Two graphs in their WL colours, and the rooted subtree that one colour stands for."""

import itertools
import os
from collections import Counter

import networkx as nx
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs
from gin_jax.graphs.networkx_graphs import to_networkx
from gin_jax.wl.classes import add_reverse_edges, colourings
from gin_jax.wl.refinement import Colouring

MAX_NODES = 400
MAX_SUBTREE_NODES = 2000


def draw_test(path: str | os.PathLike[str], pair: Graphs, rounds: int, colour: int | None, edge_labels: bool) -> None:
    """Draw the colours after `rounds` rounds. The subtree is that of `colour`, by default the least balanced."""
    if pair.n_node.max() > MAX_NODES or not pair.num_nodes:
        raise InputError(f"graphs of 1 to {MAX_NODES} nodes can be drawn, not of {pair.n_node.max()}")
    by_round = list(itertools.islice(colourings(pair, edge_labels), rounds + 1))
    sides = np.split(by_round[-1].colours, pair.node_starts[1:2])
    if colour is None:
        balance = Counter(sides[0].tolist())
        balance.subtract(sides[1].tolist())
        colour = max(balance, key=lambda candidate: abs(balance[candidate]))
    if not 0 <= colour < len(by_round[-1]):
        raise InputError(f"round {rounds} has the colours 0 to {len(by_round[-1]) - 1}, not {colour}")

    figure = Figure(figsize=(15, 5), layout="constrained")
    *graph_axes, tree_axes = figure.subplots(1, 3)
    for axes, graph, colours, title in zip(graph_axes, pair, sides, "AB", strict=True):
        drawn = to_networkx(graph)
        _draw(
            axes, drawn, nx.spring_layout(drawn, seed=0, iterations=300), colours.tolist(), f"{title}, round {rounds}"
        )
    tree = rooted_subtree(add_reverse_edges(pair, edge_labels and pair.directed)[0], by_round, colour)
    layout = nx.multipartite_layout(tree, "depth", align="horizontal")
    title = f"The subtree of colour {colour}, in the colours of round 0"
    _draw(
        tree_axes,
        tree,
        {node: (x, -y) for node, (x, y) in layout.items()},
        [label for _, label in tree.nodes("label")],
        title,
    )
    figure.savefig(path, dpi=110)


def rooted_subtree(graphs: Graphs, by_round: list[Colouring], colour: int) -> nx.Graph:
    """A node of that last-round colour, its neighbours below it, their neighbours below them, and so on."""
    root = int(by_round[-1].representatives[colour])
    tree = nx.Graph()
    tree.add_node(0, depth=0, label=int(by_round[0].colours[root]))
    level = [(0, root)]
    for depth in range(1, len(by_round)):
        if (
            len(tree) + sum(graphs.edge_starts[node + 1] - graphs.edge_starts[node] for _, node in level)
            > MAX_SUBTREE_NODES
        ):
            raise InputError(f"the subtree has more than {MAX_SUBTREE_NODES} nodes: draw fewer --rounds")
        parents, level = level, []
        for parent, node in parents:
            for child in graphs.senders[graphs.edge_starts[node] : graphs.edge_starts[node + 1]].tolist():
                level.append((len(tree), child))
                tree.add_node(len(tree), depth=depth, label=int(by_round[0].colours[child]))
                tree.add_edge(parent, len(tree) - 1)
    return tree


def _draw(axes: Axes, graph: nx.Graph, layout: dict, colours: list[int], title: str) -> None:
    fills = [colormaps["tab20"]((2 * colour + colour // 10) % 20) for colour in colours]
    size = min(300, 9000 / max(len(graph), 1))
    labels = dict(zip(graph, colours, strict=True))
    nx.draw(
        graph,
        layout,
        axes,
        node_color=fills,
        node_size=size,
        labels=labels,
        with_labels=size > 90,
        font_size=8,
        edge_color="grey",
    )
    axes.set_title(title)
