"""The raw layout of the Open Graph Benchmark: `raw/*.csv.gz`, `split/NAME/*.csv.gz` and `mapping/mol.csv.gz`."""

import re
from typing import Any

import numpy as np

from gin_jax.datasets.files import File
from gin_jax.datasets.numbers import Numbers, read_numbers
from gin_jax.datasets.smiles import score_smiles_header
from gin_jax.datasets.table import read_table
from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs, Split, compute_offsets, from_edges
from gin_jax.graphs.columns import TextColumn

SIZES_FILE = "num-node-list.csv"


def get_ogb_metric(name: str) -> str | None:
    """Return OGB's metric for a data set where it differs from our default."""
    return "average-precision" if re.fullmatch(r"(ogbg[-_]mol)?(pcba|muv)", name.lower()) else None


def read_ogb(sizes_file: File, files: list[File], multigraph: bool, directed: bool) -> Graphs:
    root = sizes_file.path.parent.parent
    by_path = {file.path.relative_to(root).as_posix(): file for file in files if file.path.is_relative_to(root)}
    raw = {file.name: file for file in files if file.path.parent == sizes_file.path.parent}

    def numbers(name: str) -> Numbers:
        if name not in raw:
            raise InputError(f"{sizes_file.title}: {name}.gz is missing beside it")
        return read_numbers(raw[name], delimited=True)

    def counts(name: str, rows: int | None = None) -> np.ndarray:
        column = numbers(name)
        column.check_shape(rows or len(column), "graphs", 1)
        column.raise_if_any((column.values < 0) | (column.values > 2**31), None, "{} is not a possible count")
        return column.integers("count")

    n_node = counts(SIZES_FILE)
    n_edge = counts("num-edge-list.csv", len(n_node))
    edges = numbers("edge.csv")
    edges.check_shape(int(n_edge.sum()), "edges", 2)
    ends = edges.integers("node")
    edges.raise_if_any((ends < 0) | (ends >= np.repeat(n_node, 2 * n_edge)), None, "node {} is not in this graph")
    pairs = ends.reshape(-1, 2) + np.repeat(compute_offsets(n_node)[:-1], n_edge)[:, None]

    fields: dict[str, Any] = {}
    for subject, rows in (("node", int(n_node.sum())), ("edge", len(pairs))):
        if f"{subject}-feat.csv" in raw:
            table = numbers(f"{subject}-feat.csv")
            shape = table.check_shape(rows, f"{subject}s")
            if (table.values % 1).any():
                fields[f"{subject}_attributes"] = table.reals("feature").reshape(shape)
            else:
                fields[f"{subject}_labels"] = table.integers("feature").reshape(shape)
    if "graph-label.csv" in raw:
        fields["targets"] = _read_labels(raw["graph-label.csv"], len(n_node))
    if mapping := by_path.get("mapping/mol.csv"):
        listing = read_table(mapping, score_smiles_header, "a column 'smiles'")
        names = tuple(name for name in listing.names if name not in ("smiles", "mol_id"))
        smiles = listing.get_text_column("smiles").to_list()
        fields |= {"molecules": True, "ids": np.array(smiles, object) if len(smiles) == len(n_node) else None}
        if "targets" in fields and len(names) * len(n_node) == fields["targets"].size:
            fields["target_names"] = names
    splits = _read_split(by_path, len(n_node))
    return from_edges(
        n_node,
        *pairs.T,
        multigraph=multigraph,
        undirected=not directed,
        name=root.name or "ogb",
        splits=splits,
        default_metric=get_ogb_metric(root.name),
        **fields,
    )


def _read_labels(file: File, num_graphs: int) -> np.ndarray:
    """An empty cell, and so an empty line, is a missing label."""
    rows = [[cell.strip(' "') for cell in line.split(",")] for line in file.read_text().splitlines()]
    if len(rows) < num_graphs or any(map(any, rows[num_graphs:])) or len(set(map(len, rows[:num_graphs]))) > 1:
        raise InputError(f"{file.title}: expected {num_graphs} lines with the same number of labels")
    rows = rows[:num_graphs]
    columns = [
        TextColumn.from_cells(f"label {index}", cells, lambda row: f"{file.title}, line {row + 1}")
        for index, cells in enumerate(zip(*rows, strict=True))
    ]
    labels = np.stack([column.to_numbers() for column in columns], axis=1)
    if len(columns) > 1:
        return labels
    return labels[:, 0].astype(np.int64) if all(cell.isdigit() for (cell,) in rows) else labels[:, 0]


def _read_split(by_path: dict[str, File], num_graphs: int) -> tuple[Split, ...]:
    directories = sorted(
        path.removesuffix("train.csv") for path in by_path if path.startswith("split/") and path.endswith("/train.csv")
    )
    if not directories:
        return ()

    def part(name: str) -> np.ndarray:
        if (file := by_path.get(f"{directories[0]}{name}.csv")) is None:
            return np.arange(0)
        listed = read_numbers(file, delimited=True)
        listed.raise_if_any((listed.values < 0) | (listed.values >= num_graphs), None, "graph {} does not exist")
        return listed.integers("graph")

    return (Split(part("train"), part("valid"), part("test")),)
