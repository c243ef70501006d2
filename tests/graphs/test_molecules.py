"""A molecule is one graph, however its SMILES is written."""

import numpy as np
import pytest
from conftest import ROOT
from helpers import QUICK, load_files, seeds
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem

import gin_jax
from gin_jax import as_graphs
from gin_jax.graphs.options import MoleculeOptions
from gin_jax.graphs.smiles_parsing import compute_scaffolds
from gin_jax.wl import graph_classes
from gin_jax.wl.copies import group_copies

MOLECULES = [
    "COc1ccc2cc([C@H](C)C(=O)O)ccc2c1",
    "C[C@@H](c1c(cncn1)F)[C@](c1c(cc(cc1)F)F)(O)Cn1cncn1",
    "C[C@H]1CC[C@@H](O)CC1",
    "C[C@]12CC[C@H]3[C@@H](CCc4cc(O)ccc34)[C@@H]1CC[C@@H]2O",
    r"C/C=C\c1ccccc1/C=N/O",
    "O[C@H]1[C@H](O)[C@@H](O)[C@H](O)[C@@H](O)[C@@H]1O",
    "C[S@](=O)c1ccc[nH]1",
    "[Na+].[O-]C(=O)[C@@H](N)Cc1ccccc1.O",
    "CC(C)(C)c1ccncc1",
]


def rewrite_smiles(smiles, seed):
    """The same molecule with another atom order, and perhaps in Kekulé form or with atom maps."""
    rng, molecule = np.random.default_rng(seed), Chem.MolFromSmiles(smiles)
    for atom in molecule.GetAtoms() if rng.random() < 0.5 else ():
        atom.SetAtomMapNum(int(rng.integers(1, 99)))
    return Chem.MolToRandomSmilesVect(molecule, 1, randomSeed=seed % 10**6 + 1, kekuleSmiles=rng.random() < 0.5)[0]


@pytest.fixture(scope="module")
def models():
    trained = gin_jax.GINRegressor(**QUICK, ensemble=1).fit(MOLECULES, np.arange(len(MOLECULES)) / 2).trained_
    return trained, gin_jax.load_model(ROOT / "tests/saved/format-1/release-0.4/assays")


@given(st.sampled_from(MOLECULES), seeds)
def test_random_smiles_give_same_prediction_scaffold_and_group(models, smiles, seed):
    pair = [smiles, rewrite_smiles(smiles, seed)]
    for trained in models:
        np.testing.assert_allclose(*trained.scores(pair), rtol=1e-5, atol=1e-5)
    for chirality in ("cip", "canonical"):
        assert len(set(graph_classes(as_graphs(pair, chirality=chirality), edge_labels=True))) == 1
    assert len(set(compute_scaffolds(pair, MoleculeOptions()))) == len(set(group_copies(as_graphs(pair)))) == 1


@pytest.mark.parametrize(
    "isomers",
    [
        ["C[C@H](N)C(=O)O", "C[C@@H](N)C(=O)O", "CC(N)C(=O)O"],
        ["C[C@H](O)[C@@H](C)O", "C[C@@H](O)[C@@H](C)O", "C[C@H](O)[C@H](C)O"],
        ["C[C@H]1CC[C@@H](O)CC1", "C[C@H]1CC[C@H](O)CC1"],
        ["C/C=C/C", r"C/C=C\C"],
    ],
)
def test_stereoisomers_differ(isomers):
    assert len(set(group_copies(as_graphs(isomers)))) == len(isomers)


def test_atoms_keep_input_order():
    assert (as_graphs("O[C@H](F)N").node_labels[:, 0] + 1).tolist() == [8, 6, 9, 7]


@pytest.mark.parametrize(
    ("salt", "parent"),
    [
        ("[Na+].[O-]C(=O)Cc1ccccc1", "OC(=O)Cc1ccccc1"),
        ("[Cl-].C[NH2+]c1ccccc1", "CNc1ccccc1"),
        ("[O-]c1ccc[nH+]c1.[Na+].[Br-]", "Oc1cccnc1"),
        ("CC(C)[NH2+]CCO.[Cl-].O", "CC(C)NCCO"),
        ("NCCc1ccccc1.Cc1ccc(cc1)S(=O)(=O)O", "NCCc1ccccc1"),
        ("[Ca+2].[O-]C(=O)CCc1ccco1.[O-]C(=O)CCc1ccco1", "OC(=O)CCc1ccco1"),
    ],
)
def test_salt_is_stripped_to_parent_and_counted(salt, parent):
    stripped, kept = as_graphs([salt, parent]), as_graphs([salt, parent], keep_salts=True)
    assert stripped[0].checksum() == stripped[1].checksum() == kept[1].checksum() != kept[0].checksum()
    assert "stripped from 1 molecules" in stripped.notes[0]
    assert len(set(compute_scaffolds([salt, parent], MoleculeOptions()))) == 1
    assert group_copies(kept).tolist() == [0, 0]


def test_inorganic_salt_stays_whole():
    assert as_graphs("[Na+].[Cl-]").num_nodes == 2


def test_known_name_keeps_salts(tmp_path):
    assert load_files(tmp_path, {"HIV.csv": "smiles,HIV_active\nCCCCN.Cl,1\n"}).num_nodes == 5
    assert gin_jax.load("HIV", data_dir=[tmp_path]).num_nodes == 6


def test_model_applies_its_salt_choice_to_loaded_graphs(tmp_path):
    gin_jax.GINRegressor(**QUICK, ensemble=1, keep_salts=True).fit(MOLECULES, np.arange(9) / 2).save(tmp_path)
    trained, pair = gin_jax.load_model(tmp_path), ["NCCc1ccccc1.Cl", "NCCc1ccccc1"]
    salt, parent = trained.predict(as_graphs(pair))
    assert [salt, parent] == trained.predict(pair).tolist()
    assert salt != parent
