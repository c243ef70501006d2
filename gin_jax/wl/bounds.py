"""What a data set allows: which graphs a kind of model must confuse, and the best accuracy that leaves it."""

import itertools
from typing import Any

import numpy as np
from jaxtyping import Int
from scipy.sparse import coo_array

from gin_jax.graphs.collection import Graphs
from gin_jax.graphs.options import Readout
from gin_jax.wl.classes import graph_classes
from gin_jax.wl.inputs import UniqueFeatures
from gin_jax.wl.multisets import Aggregation, factorize_multisets, reduce_multisets
from gin_jax.wl.refinement import iterate_rounds

Classes = Int[np.ndarray, " graphs"]


def compute_classes_by_depth(
    inputs: UniqueFeatures, rounds: int, aggregation: Aggregation, include_self: bool, readout: Readout
) -> list[Classes]:
    """After 0 to `rounds` rounds, a number for each graph. No weights can separate two graphs with the same one."""
    by_round = iterate_rounds(inputs.colouring, inputs.refine(aggregation, include_self))
    kept: Aggregation = "sum" if readout == "sqrt" else readout  # Counts over √n add up to √n, so none is lost.
    return [
        factorize_multisets(reduce_multisets(kept, colouring.histograms(inputs.graphs)))[0]
        for colouring in itertools.islice(by_round, rounds + 1)
    ]


def compute_ceiling(classes: Classes, encoded_targets: Int[np.ndarray, " graphs"]) -> float:
    """The accuracy of giving each class of graphs its commonest label. Negative labels are missing."""
    known = encoded_targets >= 0
    votes = coo_array((np.ones(known.sum()), (classes[known], encoded_targets[known]))).tocsr()
    return float(votes.max(axis=1).sum() / known.sum())


def describe_limits(
    inputs: UniqueFeatures, encoded_targets: Int[np.ndarray, " graphs"] | None, rounds: int, readout: Readout
) -> dict[str, list[dict[str, Any]]]:
    """For the aggregators of `gin-0`, `mean-mlp` and `max-mlp`, and each depth."""
    aggregations: tuple[Aggregation, ...] = ("sum", "mean", "max")
    return {
        aggregation: [
            {"depth": depth, "distinct": len(np.unique(classes))}
            | ({} if encoded_targets is None else {"ceiling": compute_ceiling(classes, encoded_targets)})
            for depth, classes in enumerate(
                compute_classes_by_depth(inputs, rounds, aggregation, aggregation != "sum", readout)
            )
        ]
        for aggregation in aggregations
    }


def describe_twins(graphs: Graphs, encoded_targets: np.ndarray | None) -> dict[str, int]:
    """Twins are graphs that 1-WL cannot tell apart. A group of them is in conflict if their labels differ."""
    classes = graph_classes(graphs)
    sizes = np.bincount(classes)
    facts = {"distinct_graphs": len(sizes), "graphs_with_a_twin": int(sizes[sizes > 1].sum())}
    if encoded_targets is None:
        return facts
    labels_in_class = np.bincount(
        np.unique(np.stack([classes, encoded_targets], axis=1)[encoded_targets >= 0], axis=0)[:, 0],
        minlength=len(sizes),
    )
    conflicting = labels_in_class > 1
    return facts | {"groups_in_conflict": int(conflicting.sum()), "graphs_in_conflict": int(sizes[conflicting].sum())}
