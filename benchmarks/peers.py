"""The peers' half of `speed.py`: PyTorch Geometric, GraKeL and NetworkX. It takes one job as JSON, and prints JSON."""

import itertools
import json
import statistics
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Graph(NamedTuple):
    tags: np.ndarray
    degrees: np.ndarray
    senders: np.ndarray
    label: int
    attributes: np.ndarray | None = None


def read_text(path: str) -> list[Graph]:
    """The paper's format, a line at a time."""
    with zipfile.ZipFile(path) as archive:
        lines = iter(archive.read(archive.namelist()[0]).split(b"\n"))
    graphs = []
    for _ in range(int(next(lines))):
        size, label = next(lines).split()
        nodes = [np.array(line.split(), np.int64) for line in itertools.islice(lines, int(size))]
        tags, degrees = np.array([node[:2] for node in nodes]).T
        graphs.append(Graph(tags, degrees, np.concatenate([node[2:] for node in nodes]), int(label)))
    return graphs


def read_tu(path: str) -> list[Graph]:
    from torch_geometric.io import read_tu_data

    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as directory:
        archive.extractall(directory)
        data, slices, _ = read_tu_data(str(next(Path(directory).rglob("*_A.txt")).parent), Path(path).stem)
    graphs = []
    for number, label in enumerate(data.y.tolist()):
        x = data.x[slices["x"][number] : slices["x"][number + 1]].numpy()
        ends = data.edge_index[:, slices["edge_index"][number] : slices["edge_index"][number + 1]].numpy()
        graphs.append(Graph(np.zeros(len(x), int), np.bincount(ends[0], minlength=len(x)), ends[1], label, x))
    return graphs


def train(job: dict[str, Any]) -> dict[str, float]:
    """When the first epoch ended, and the median of the next."""
    import torch
    from pyg_models import Task

    task = Task((read_tu if "attributes" in job["features"] else read_text)(job["data"]), job)
    rng, count, size = np.random.default_rng(0), len(task.labels), job["batch_size"]
    order = rng.permutation(count)
    paper = job["protocol"] == "paper"
    training = order[: count * (90 if paper else 81) // 100]
    scored = (
        []
        if job["work"] == "loop"
        else list(task.in_batches(np.arange(count) if paper else order[-count * 9 // 100 :]))
    )

    def draw() -> Iterator[Any]:
        if paper:
            return (task.collate(rng.choice(training, size, replace=False)) for _ in range(50))
        steps = -(-len(training) // size)
        passes = (np.array_split(rng.permutation(training), steps) for _ in range(-(-50 // steps)))
        return map(task.collate, itertools.chain.from_iterable(passes))

    optimiser = torch.optim.Adam(task.net.parameters(), 0.01, fused=True)
    ends: list[float] = []
    while len(ends) < 4 or ends[-1] - ends[0] < job["seconds"]:
        task.net.train()
        for *inputs, labels in draw():
            optimiser.zero_grad()
            loss = torch.nn.functional.cross_entropy(task.model(*inputs), labels)
            loss.backward()
            optimiser.step()
        task.net.eval()
        with torch.no_grad():
            float(loss + sum((task.model(*inputs).argmax(1) == labels).sum() for *inputs, labels in scored))
        ends.append(time.time())
    return {"first": ends[0], "epoch": statistics.median(np.diff(ends))}


def apply(job: dict[str, Any]) -> dict[str, float]:
    import torch
    from pyg_models import Task

    task = Task(read_text(job["data"]), job)
    task.net.eval()
    embed = job["work"] == "embed"
    with torch.no_grad(), tempfile.TemporaryFile() as file:
        rows = torch.cat([task.model(*inputs, embed) for *inputs, _ in task.in_batches(np.arange(len(task.labels)))])
        if embed:
            np.save(file, rows.cpu().numpy())
        else:
            np.savetxt(file, torch.column_stack([rows.argmax(1), rows.softmax(1)]).cpu().numpy(), "%.7g", ",")
    return {}


def refine(job: dict[str, Any]) -> dict[str, float]:
    """Building the library's graph objects is not timed."""
    import grakel
    import networkx as nx

    graphs = []
    for tags, degrees, senders, *_ in read_text(job["data"]):
        graphs.append(graph := nx.empty_graph(len(tags)))
        nx.set_node_attributes(graph, dict(enumerate(tags.tolist())), "tag")
        graph.add_edges_from(np.column_stack([senders, np.repeat(np.arange(len(tags)), degrees)]).tolist())
    if job["work"] == "classes":
        start = time.perf_counter()
        check = len({nx.weisfeiler_lehman_graph_hash(graph, node_attr="tag", iterations=4) for graph in graphs})
    else:
        graphs = [grakel.Graph(nx.to_dict_of_lists(g), node_labels=nx.get_node_attributes(g, "tag")) for g in graphs]
        start = time.perf_counter()
        check = int(grakel.WeisfeilerLehman(n_iter=4).fit_transform(graphs).sum())
    return {"seconds": time.perf_counter() - start, "check": check}


def read(job: dict[str, Any]) -> dict[str, float]:
    start = time.perf_counter()
    graphs = read_text(job["data"])
    return {"seconds": time.perf_counter() - start, "check": sum(len(graph.senders) for graph in graphs)}


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    work = {
        "folds": train,
        "loop": train,
        "layer": train,
        "predict": apply,
        "embed": apply,
        "kernel": refine,
        "classes": refine,
    }
    print(json.dumps(work.get(job["work"], read)(job)))
