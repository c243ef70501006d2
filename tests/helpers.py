"""Small graphs and models for the tests."""

import csv
import gzip
import itertools
import json
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from hypothesis import strategies as st

from gin_jax import fit, load
from gin_jax.cli import main
from gin_jax.experiments import builders
from gin_jax.experiments.defaults import resolve
from gin_jax.experiments.experiment import Experiment
from gin_jax.experiments.settings import Settings
from gin_jax.graphs.collection import compute_offsets, from_edges
from gin_jax.graphs.task import Task
from gin_jax.training import search
from gin_jax.training.snapshots import Position

MODELS = [
    *("gin-0", "gin-eps", "sum-1-layer", "mean-mlp", "mean-1-layer", "max-mlp", "max-1-layer", "gcn", "graphsage")
]
# The least work that still runs every part of training.
QUICK = {"rounds": 1, "width": 8, "epochs": 2, "steps_per_epoch": 3}
QUICK_FLAGS = [text for name, value in QUICK.items() for text in (f"--{name.replace('_', '-')}", value)]
on_cpu = pytest.mark.skipif(
    jax.default_backend() != "cpu", reason="needs a CPU's exact repeats, or its several devices"
)


def make_graphs(*graphs, labels=None, undirected=True, **fields):
    """Each graph is (number of nodes, list of edges)."""
    sizes = np.array([size for size, _ in graphs], int)
    pairs = [
        np.array(edges, int).reshape(-1, 2) + first
        for (_, edges), first in zip(graphs, compute_offsets(sizes), strict=False)
    ]
    senders, receivers = np.concatenate(pairs).T
    if labels is not None:
        fields["node_labels"] = np.array(labels).reshape(sizes.sum(), -1)
    return from_edges(sizes, senders, receivers, undirected=undirected, **fields)


def make_cycle(size, first=0):
    return [(first + i, first + (i + 1) % size) for i in range(size)]


def make_random_graphs(seed, count, sizes=(0, 9), num_labels=3, **fields):
    """Sparse enough for nodes to share colours, with isolated nodes, self-loops and empty graphs among them."""
    rng = np.random.default_rng(seed)
    graphs = []
    for size in rng.integers(*sizes, count):
        pairs = itertools.combinations_with_replacement(range(size), 2)
        graphs.append((size, [pair for pair in pairs if rng.random() < 1.8 / size]))
    labels = rng.integers(num_labels, size=sum(size for size, _ in graphs))
    return make_graphs(*graphs, labels=labels, **{"targets": np.arange(count) % 2} | fields)


seeds = st.integers(0, 2**31 - 1)


def randomize_variables(variables, seed=0, dtype=np.float32):
    """Variables of the same shapes in which nothing is 0 or 1, as after training."""
    rng = np.random.default_rng(seed)

    def draw(path, shape):
        values = rng.uniform(0.5, 1.5, shape.shape) if path[-1].key == "var" else rng.normal(0, 0.5, shape.shape)
        return np.asarray(values, dtype)

    return jax.tree_util.tree_map_with_path(draw, variables)


def create_variables(model, graph, seed=0, dtype=np.float32):
    return randomize_variables(jax.eval_shape(model.init, jax.random.key(0), graph), seed, dtype)


def assert_trees_close(actual, expected, **tolerances):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, equal_nan=False, **tolerances), actual, expected)


def write_paper_format(path, graphs):
    lines = [len(graphs)]
    for graph in graphs:
        lines.append(f"{graph.num_nodes} {graph.targets[0]}")
        for node, (start, stop) in enumerate(itertools.pairwise(graph.edge_starts)):
            lines.append(" ".join(map(str, [graph.node_labels[node, 0], stop - start, *graph.senders[start:stop]])))
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def run_experiment(graphs, settings, grid=None):
    return Experiment(graphs, settings, grid).run()


def make_splits(graphs, *, one_model=False, **settings):
    """The splits that `eval`, or with `one_model` `train`, makes for these settings."""
    task = Task.infer(graphs, settings.get("task", "auto"))
    resolved = resolve(Settings(**settings), graphs, task.kind == "regression")
    return builders.make_splits(graphs, task, task.encode(graphs.targets), resolved, one_model=one_model)


def write_files(directory, files):
    """Write text or bytes under each relative name, and return the first path."""
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        content = text if isinstance(text, bytes) else text.encode()
        (directory / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return directory / next(iter(files))


def load_files(directory, files, **options):
    return load(write_files(directory, files), **options)


def format_csv(header, rows):
    return "".join(f"{line}\n" for line in [header, *(",".join(map(str, row)) for row in rows)])


def read_printed_rows(capsys):
    return list(csv.DictReader(capsys.readouterr().out.splitlines()))


def get_roles(graphs):
    return {role.name: role.role for role in graphs.columns}


def create_trainer(graphs, monkeypatch, **settings):
    """The trainer that `train` builds for these settings, and its group of trials. Nothing is trained."""
    created = []

    def stop(trainer, groups, *_):
        created.extend((trainer, groups[0]))
        raise StopIteration

    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(search, "_run_groups", stop)
        resolved = resolve(Settings(**{"rounds": 1, "width": 4} | settings), graphs)
        candidate = builders.build_candidate(resolved, Task.infer(graphs))
        fit([candidate], graphs, fold=resolved.batching != "plain", devices=resolved.devices, checks_module=False)
    return created


def iterate_epochs(graphs, monkeypatch, **settings):
    """Train one small model on all the graphs, and yield its variables and metrics after each epoch."""
    trainer, (trial,) = create_trainer(graphs, monkeypatch, **settings)
    for epoch_count in trainer.run([trial], Position(), None):
        if epoch_count:
            yield SimpleNamespace(variables=jax.device_get(trial.best_variables[0]), metrics=trial.history[-1])


def run_cli(*arguments):
    return main([str(argument) for argument in arguments])


def read_results(directory):
    return json.loads((directory / "results.json").read_text())["runs"]


def strip_timings(record):
    return record | {"seconds": 0, "cpu_seconds": 0}


def renumber_nodes(graphs, seed):
    rng = np.random.default_rng(seed)
    copies = []
    for graph in graphs:
        order = rng.permutation(graph.num_nodes)
        copies.append((graph.num_nodes, np.stack([order[graph.senders], order[graph.receivers]], axis=1)))
    return copies
