"""How many pairs of hard graphs each test and each model fails to tell apart."""

import functools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jraph
import numpy as np
from jaxtyping import Float, Int

from gin_jax.batching.padded import to_graphs_tuple
from gin_jax.datasets.generated import circular_skip_links
from gin_jax.datasets.loading import load
from gin_jax.graphs.collection import Graphs
from gin_jax.graphs.encoding import Encoder
from gin_jax.graphs.features import has_distinct_rows
from gin_jax.nn.norm import BatchNorm
from gin_jax.nn.variants import BASELINES, GIN_VARIANTS, build_model
from gin_jax.wl.classes import graph_classes
from gin_jax.wl.comparison import run_test
from gin_jax.wl.multisets import factorize_rows

FILES = {"graph8c": "graph8c.g6", "sr25": "sr25.g6", "EXP": "EXP.zip", "CEXP": "CEXP.zip", "BREC": "brec_pairs.g6"}
STRUCTURE: dict[str, Any] = {"walks": 16, "cycles": 5}
ROUNDS, WIDTH, SEEDS = 6, 16, 4
# Far above float64's rounding error, and far below the differences that random weights make.
_TOLERANCE = 1e-11

Classes = Int[np.ndarray, " graphs"]


class Benchmark(NamedTuple):
    """If `paired`, graphs 2i and 2i + 1 are to be told apart; otherwise all graphs from each other."""

    graphs: Graphs
    paired: bool

    @property
    def num_pairs(self) -> int:
        return self.tied_pairs(np.zeros(len(self.graphs), int))

    def tied_pairs(self, classes: Classes) -> int:
        sizes = np.bincount(classes)
        return int((classes[0::2] == classes[1::2]).sum() if self.paired else (sizes * (sizes - 1) // 2).sum())


def load_benchmarks(directory: Path | None) -> dict[str, Benchmark]:
    """CSL, which is generated, and those of `FILES` that the directory has."""
    found = {name: directory / file for name, file in FILES.items() if directory and (directory / file).exists()}
    benchmarks = {name: Benchmark(load(path), name not in ("graph8c", "sr25")) for name, path in found.items()}
    return benchmarks | {"CSL": Benchmark(circular_skip_links(copies=1), False)}


def table(benchmarks: Mapping[str, Benchmark]) -> Iterator[tuple[str, list[int]]]:
    """A row for each method: its tied pairs on each benchmark."""
    methods: dict[str, Callable[[Graphs], Classes]] = {"1-WL": graph_classes, "3-WL": three_wl_classes}
    methods |= {name: functools.partial(model_classes, name) for name in (*GIN_VARIANTS, *BASELINES)}
    flags = " ".join(f"--{name} {value}" for name, value in STRUCTURE.items())
    methods[f"gin-0 {flags}"] = functools.partial(model_classes, "gin-0", **STRUCTURE)
    for name, method in methods.items():
        yield name, [benchmark.tied_pairs(method(benchmark.graphs)) for benchmark in benchmarks.values()]


def three_wl_classes(graphs: Graphs) -> Classes:
    """3-WL refines 1-WL, so it is run on one group of twins at a time, and only until they are all apart."""
    coarse, finer = graph_classes(graphs), np.zeros(len(graphs), np.int32)
    for group in np.flatnonzero(np.bincount(coarse) > 1):
        twins = np.flatnonzero(coarse == group)
        for _, classes in run_test(graphs[twins], 3, None, False):
            finer[twins] = classes
            if len(set(classes)) == len(twins):
                break
    return factorize_rows(np.stack([coarse, finer], axis=1))[0]


def model_classes(name: str, graphs: Graphs, rounds: int = ROUNDS, eps: float = 0, **structure: Any) -> Classes:
    """Graphs share a class if a few networks with random weights, in float64, all embed them alike."""
    encoder = Encoder.fit(graphs, "label" if has_distinct_rows(graphs.node_labels) else "constant", **structure)
    nodes = encoder(graphs)
    graph = to_graphs_tuple(graphs, nodes | {"attributes": nodes["attributes"].astype(np.float64)})
    model = build_model(
        name, 1, rounds=rounds, width=WIDTH, num_codes=encoder.num_codes, **({"eps": eps} if eps else {})
    )

    @jax.jit
    def embed(variables: Any, graph: jraph.GraphsTuple) -> Any:
        # Centring each norm on the data puts the ReLUs' bends among it. No variance is below 1, so no error grows.
        mask = np.ones(len(graphs), bool)
        _, moved = model.apply(variables, graph, train=True, graph_mask=mask, mutable=["batch_stats"])
        before, after = variables.get("batch_stats", {}), moved.get("batch_stats", {})
        stats = jax.tree.map(lambda old, new: (new - old) / BatchNorm.rate + 2 * old, before, after)
        return model.apply(variables | {"batch_stats": stats}, graph, method="embed_graphs")

    with jax.enable_x64():
        shapes = jax.eval_shape(model.init, jax.random.key(0), graph)
        embeddings = [np.asarray(embed(_random_variables(shapes, seed), graph)) for seed in range(SEEDS)]
    by_round = [block for embedding in embeddings for block in np.hsplit(embedding, rounds)]
    return factorize_rows(*map(_clusters, by_round))[0]


def _random_variables(shapes: Any, seed: int) -> Any:
    rng = np.random.default_rng(seed)

    def draw(path: Any, shape: jax.ShapeDtypeStruct) -> np.ndarray:
        if path[-1].key in ("mean", "var", "scale"):
            return np.full(shape.shape, float(path[-1].key != "mean"))
        return rng.normal(size=shape.shape) * (3 / np.sqrt(shape.shape[0]) if path[-1].key == "kernel" else 0.5)

    return jax.tree_util.tree_map_with_path(draw, shapes)


def _clusters(block: Float[np.ndarray, "graphs width"]) -> Int[np.ndarray, "graphs width"]:
    """Number each column's values, giving one number to those that differ by no more than rounding error."""
    order = np.argsort(block, axis=0)
    ordered = np.take_along_axis(block, order, axis=0)
    # A value's error follows the largest numbers that went into it, which its own size may hide.
    sizes = np.abs(block).max(axis=1)[order]
    gaps = np.diff(ordered, axis=0) > _TOLERANCE * (1 + np.maximum(sizes[1:], sizes[:-1]))
    clusters = np.zeros(block.shape, np.int32)
    np.put_along_axis(clusters, order[1:], np.cumsum(gaps, axis=0), axis=0)
    return clusters
