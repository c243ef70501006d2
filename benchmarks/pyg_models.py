"""gin-jax's named models in PyTorch Geometric, and batches for them that skip its slow `DataLoader`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric import nn as gnn
from torch_geometric.utils import to_torch_csr_tensor

SCORED_AT_ONCE = {"cpu": 64, "cuda": 1024}


def has_self_loops(model: str) -> bool:
    return model.startswith(("mean", "max", "gcn"))


class Pooled(nn.Module):
    def __init__(self, aggregator: str, update: nn.Module) -> None:
        super().__init__()
        self.pool, self.update = gnn.SimpleConv(aggregator), update

    def forward(self, h: Tensor, edges: Tensor) -> Tensor:
        return self.update(self.pool(h, edges))


class Gated(nn.Module):
    """The layer of `ours.py`'s `time_layer`."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.pool, self.norm = gnn.SimpleConv("sum"), nn.BatchNorm1d(width)
        self.gate, self.message = nn.Linear(inputs, width), nn.Linear(inputs, width)

    def forward(self, h: Tensor, edges: Tensor) -> Tensor:
        return self.norm(self.gate(h).sigmoid() * self.message(self.pool(h, edges))).relu()


def make_layer(model: str, inputs: int, width: int) -> nn.Module:
    if model == "gated":
        return Gated(inputs, width)
    if model == "graphsage":
        return gnn.SAGEConv(inputs, width, "max", project=True, bias=False)
    if model == "gcn":
        return Pooled("mean", nn.Sequential(nn.Linear(inputs, width, bias=False), nn.ReLU()))
    mlp = nn.Sequential()
    for size in [inputs] if model.endswith("1-layer") else [inputs, width]:
        mlp.extend([nn.Linear(size, width), nn.BatchNorm1d(width), nn.ReLU()])
    return Pooled(model.split("-")[0], mlp) if has_self_loops(model) else gnn.GINConv(mlp, train_eps=model == "gin-eps")


class Net(nn.Module):
    def __init__(self, job: dict[str, Any], inputs: int, classes: int) -> None:
        super().__init__()
        widths = [inputs, *[job["width"]] * 4]
        self.layers = nn.ModuleList(make_layer(job["model"], size, job["width"]) for size in widths[:4])
        self.heads = nn.ModuleList(nn.Sequential(nn.Linear(size, classes), nn.Dropout(0.5)) for size in widths)
        self.drop_states = nn.Dropout(job["node_dropout"]) if job["node_dropout"] else nn.Identity()
        self.readout = gnn.global_mean_pool if job["features"] in ("degree", "constant") else gnn.global_add_pool

    def forward(self, h: Tensor, edges: Tensor, owners: Tensor, graphs: int, embed: bool = False) -> Tensor:
        readouts = [self.readout(h, owners, graphs)]
        for layer in self.layers:
            h = self.drop_states(layer(h, edges))
            readouts.append(self.readout(h, owners, graphs))
        if embed:
            return torch.cat(readouts[1:], 1)
        return sum(head(readout) for head, readout in zip(self.heads, readouts, strict=True))


class Task:
    """A data set and a model. The job's `variant` says whether to compile, and whether edges are a CSR matrix."""

    def __init__(self, graphs: list[Any], job: dict[str, Any]) -> None:
        torch.set_num_threads(1)
        self.device, self.csr = job["device"], "csr" in job["variant"]
        self.sizes = np.array([len(graph.tags) for graph in graphs])
        classes, self.labels = np.unique([graph.label for graph in graphs], return_inverse=True)
        if "attributes" in job["features"]:
            table = np.concatenate([graph.attributes for graph in graphs])
            codes = np.arange(len(table))
        else:
            values = np.concatenate([graph.tags if job["features"] == "label" else graph.degrees for graph in graphs])
            distinct, codes = np.unique(values * (job["features"] != "constant"), return_inverse=True)
            table = np.eye(len(distinct), dtype=np.float32)
        self.table, self.codes = torch.tensor(table, device=self.device), np.split(codes, self.sizes.cumsum()[:-1])
        self.edges = [np.stack([g.senders, np.repeat(np.arange(len(g.tags)), g.degrees)]) for g in graphs]
        if has_self_loops(job["model"]):
            looped = (np.hstack([ends, [range(n)] * 2]) for ends, n in zip(self.edges, self.sizes, strict=True))
            self.edges = [ends[:, np.lexsort(ends)] for ends in looped]
        self.net = Net(job, table.shape[1], len(classes)).to(self.device)
        self.forward = torch.compile(self.net, dynamic=True) if "compiled" in job["variant"] else self.net

    def model(self, codes: Tensor, *rest: Any) -> Tensor:
        return self.forward(self.table[codes], *rest)

    def collate(self, chosen: np.ndarray) -> tuple[Any, ...]:
        sizes = self.sizes[chosen]
        firsts = sizes.cumsum() - sizes
        arrays = (
            np.concatenate([self.codes[graph] for graph in chosen]),
            np.hstack([self.edges[graph] + first for graph, first in zip(chosen, firsts, strict=True)]),
            np.repeat(np.arange(len(chosen)), sizes),
            self.labels[chosen],
        )
        codes, edges, owners, labels = (torch.from_numpy(array).to(self.device) for array in arrays)
        if self.csr:
            edges = to_torch_csr_tensor(edges.flip(0), size=len(codes), is_coalesced=True)
        return codes, edges, owners, len(chosen), labels

    def in_batches(self, chosen: np.ndarray) -> Iterator[tuple[Any, ...]]:
        return map(self.collate, np.array_split(chosen, -(-len(chosen) // SCORED_AT_ONCE[self.device])))
