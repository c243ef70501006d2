"""SMILES to graphs through RDKit, with the atom and bond features of the Open Graph Benchmark (Hu et al. 2020)."""

import array
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool

from gin_jax.graphs.collection import Graphs, from_edges
from gin_jax.graphs.options import MoleculeOptions
from gin_jax.graphs.smiles_parsing import parse_smiles

ATOM_FEATURES = (
    *("element", "chirality", "degree", "formal charge", "hydrogen count", "radical electrons", "hybridization"),
    *("aromaticity", "ring membership"),
)
# The values that each feature knows, as RDKit numbers them. A feature's code is its value's index; any other value
# gets the next code.
_ATOM_VALUES = (
    range(1, 119),  # atomic number
    range(4),  # chirality: unspecified, clockwise, anticlockwise, other
    range(11),  # degree, with hydrogens
    range(-5, 6),  # formal charge
    range(9),  # hydrogens
    range(5),  # radical electrons
    (2, 3, 4, 6, 7),  # hybridisation: sp, sp2, sp3, sp3d, sp3d2
    range(2),  # aromatic
    range(2),  # in a ring
)
_BOND_VALUES = (
    (1, 2, 3, 12),  # single, double, triple, aromatic
    (0, 2, 3, 4, 5, 1),  # stereo: none, Z, E, cis, trans, any
    range(2),  # conjugated
)


def from_smiles(smiles: Sequence[str], options: MoleculeOptions, *, neutralize: bool = False, **fields: Any) -> Graphs:
    """Return a graph for each SMILES string. One that RDKit rejects is empty, and marked in `rejected`."""
    atoms, bonds, n_node, rejected = array.array("h"), array.array("i"), [], []
    first = stripped_count = 0
    for molecule, was_stripped in parse_smiles(smiles, options, neutralize=neutralize):
        stripped_count += was_stripped
        rejected.append(molecule is None)
        n_node.append(0 if molecule is None else molecule.GetNumAtoms())
        if molecule is not None:
            for atom in map(molecule.GetAtomWithIdx, range(n_node[-1])):
                atoms.extend(_atom_features(atom))
            for bond in map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())):
                ends = first + bond.GetBeginAtomIdx(), first + bond.GetEndAtomIdx()
                bonds.extend((*ends, bond.GetBondType(), bond.GetStereo(), bond.GetIsConjugated()))
            first += n_node[-1]
    if stripped_count:
        note = f"salts or solvents were stripped from {stripped_count} molecules; to keep them, train with --keep-salts"
        fields["notes"] = (*fields.get("notes", ()), note)
    links = np.asarray(bonds).reshape(-1, 2 + len(_BOND_VALUES))
    return from_edges(
        np.array(n_node, int),
        np.concatenate([links[:, 0], links[:, 1]]),
        np.concatenate([links[:, 1], links[:, 0]]),
        node_labels=_codes(np.asarray(atoms).reshape(-1, len(_ATOM_VALUES)), _ATOM_VALUES),
        edge_labels=np.tile(_codes(links[:, 2:], _BOND_VALUES), (2, 1)),
        ids=np.array(smiles, object),
        rejected=np.array(rejected, bool),
        molecules=True,
        molecule_options=options,
        **fields,
    )


def find_ionized_molecules(graphs: Graphs) -> Bool[np.ndarray, " graphs"]:
    """Return where neutralization could change a molecule: it has a protonated atom, or a negative net charge."""
    assert graphs.node_labels is not None
    charges = graphs.node_labels[:, ATOM_FEATURES.index("formal charge")].astype(np.int16) - 5
    charged = np.flatnonzero(charges)
    is_protonated = (charges[charged] > 0) & (
        graphs.node_labels[charged, ATOM_FEATURES.index("hydrogen count")].astype(int) > 0
    )
    graph_indices = np.searchsorted(graphs.node_starts, charged, side="right") - 1
    net_charges = np.bincount(graph_indices, charges[charged], len(graphs))
    return (net_charges < 0) | (np.bincount(graph_indices, is_protonated, len(graphs)) > 0)


def _atom_features(atom: Any) -> tuple[int, ...]:
    return (
        *(atom.GetAtomicNum(), atom.GetChiralTag(), atom.GetTotalDegree(), atom.GetFormalCharge()),
        *(atom.GetTotalNumHs(), atom.GetNumRadicalElectrons(), atom.GetHybridization()),
        *(atom.GetIsAromatic(), atom.IsInRing()),
    )


def _codes(table: np.ndarray, known: Iterable[Sequence[int]]) -> np.ndarray:
    codes = np.empty(table.shape, np.int16)
    for column, values in enumerate(known):
        by_value = np.full(2**16, len(values), np.int16)
        by_value[list(values)] = range(len(values))
        codes[:, column] = by_value[table[:, column]]
    return codes
