"""Groups of copies: graphs that 1-WL cannot tell apart by all their features, and forms of one parent molecule."""

import dataclasses
import weakref

import numpy as np
import scipy.sparse
from jaxtyping import Int

from gin_jax.graphs.collection import Graphs
from gin_jax.graphs.molecules import ATOM_FEATURES, find_ionized_molecules, from_smiles
from gin_jax.graphs.options import MoleculeOptions
from gin_jax.wl.hashing import hash_graphs
from gin_jax.wl.multisets import factorize_rows

Groups = Int[np.ndarray, " graphs"]

# Every model of a table asks for the groups of the same collection.
_cache: weakref.WeakKeyDictionary[Graphs, Groups] = weakref.WeakKeyDictionary()


def group_copies(graphs: Graphs) -> Groups:
    """Return a group index for each graph. It depends on neither the targets nor any model setting."""
    if graphs not in _cache:
        is_from_smiles = graphs.molecules and graphs.ids is not None and graphs.node_labels is not None
        _cache[graphs] = _group_molecules(graphs) if is_from_smiles else _group_by_features(graphs)
    return _cache[graphs]


def merge_groups(first: Groups, second: Groups) -> Groups:
    """Return the finest grouping in which graphs that share a group in either argument share a group."""
    offset = first.max(initial=0) + 1
    size = offset + second.max(initial=0) + 1
    links = scipy.sparse.coo_array((np.ones(len(first), bool), (first, second + offset)), shape=(size, size))
    _, components = scipy.sparse.csgraph.connected_components(links, directed=False)
    return factorize_rows(components[first, None])[0]


def _group_by_features(graphs: Graphs) -> Groups:
    def factorize(*tables: np.ndarray | None) -> np.ndarray:
        present = [table for table in tables if table is not None]
        return factorize_rows(*present)[0] if present else np.zeros(0, np.int32)

    node_types = factorize(np.zeros((graphs.num_nodes, 0), int), graphs.node_labels, graphs.node_attributes)
    edge_types = factorize(graphs.edge_labels, graphs.edge_attributes, graphs.edge_weights)
    return factorize_rows(hash_graphs(graphs, node_types, edge_types).view(np.int32).reshape(-1, 2))[0]


def _group_molecules(graphs: Graphs) -> Groups:
    """Only the structure counts: one compound at two temperatures is still one compound."""
    assert graphs.ids is not None and graphs.node_labels is not None
    atom_labels = graphs.node_labels[:, : len(ATOM_FEATURES)]
    if atom_labels.shape[1] < len(ATOM_FEATURES):
        return _group_by_features(graphs)
    structures = dataclasses.replace(graphs, node_labels=atom_labels.astype(np.int16, copy=False), node_attributes=None)
    options = graphs.molecule_options or MoleculeOptions(keep_salts=True, chirality="written")
    has_salts = np.array([options.keep_salts and "." in smiles for smiles in graphs.ids], bool)
    candidates = np.flatnonzero(has_salts | find_ionized_molecules(structures))
    if not len(candidates):
        return _group_by_features(structures)
    parent_graphs = from_smiles(graphs.ids[candidates].tolist(), options._replace(keep_salts=False), neutralize=True)
    classes = _group_by_features(_append_molecules(structures, parent_graphs))
    parent_indices = np.arange(len(classes))
    parent_indices[candidates] = np.arange(len(graphs), len(classes))
    return factorize_rows(merge_groups(classes, parent_indices)[: len(graphs), None])[0]


def _append_molecules(first: Graphs, second: Graphs) -> Graphs:
    return Graphs(
        np.concatenate([first.node_starts, second.node_starts[1:] + first.num_nodes]),
        np.concatenate([first.edge_starts, second.edge_starts[1:] + first.num_edges]),
        np.concatenate([first.senders, second.senders + np.int32(first.num_nodes)]),
        node_labels=np.concatenate([first.node_labels, second.node_labels]),
        edge_labels=None if first.edge_labels is None else np.concatenate([first.edge_labels, second.edge_labels]),
    )
