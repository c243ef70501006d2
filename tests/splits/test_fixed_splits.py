import numpy as np
import pytest
from helpers import load_files, make_splits

import gin_jax
from gin_jax import InputError


def list_splits(graphs, **choices):
    splits = make_splits(graphs, **choices)
    return [[part.tolist() for part in split] for split in splits]


def test_scaffold_split_keeps_each_scaffold_together(tmp_path):
    smiles = [f"{'C' * n}c1ccccc1" for n in range(1, 9)] + ["CC1CC1", "CC1CCC1"]
    text = "smiles,y\n" + "".join(f"{molecule},{row % 2}\n" for row, molecule in enumerate(smiles))
    assert list_splits(load_files(tmp_path, {"m.csv": text}), split="scaffold") == [[list(range(8)), [9], [8]]]


def test_splits_from_column_or_file(tmp_path):
    graphs = load_files(tmp_path, {"m.csv": "smiles,y,Split\nC,0,Train\nN,1,test\nO,1,train\nS,0,val\n"})
    assert list_splits(graphs) == [[[0, 2], [3], [1]]]
    file = tmp_path / "folds.json"
    file.write_text('[{"test": [0], "model_selection": [{"train": [1, 2], "validation": [3]}]}]')
    assert list_splits(graphs, split=str(file)) == [[[1, 2], [3], [0]]]
    for text, message in [
        ('{"train": [0, 1], "test": [1]}', "twice"),
        ('{"train": [9]}', "from 0 to 3"),
        ("[1]", "expected a list"),
    ]:
        file.write_text(text)
        with pytest.raises(InputError, match=message):
            list_splits(graphs, split=str(file))


def test_erricas_folds(data):
    graphs = gin_jax.load(data / "tu" / "PROTEINS.zip")
    splits = list_splits(graphs, split=str(data / "splits" / "errica.zip"))
    assert sorted(index for _, _, test in splits for index in test) == list(range(1113))
    assert np.ptp([graphs.targets[test].mean() for _, _, test in splits]) < 0.02


def test_our_features_and_scaffold_split_are_ogbs(data):
    theirs = gin_jax.load(data / "ogb" / "esol.zip")
    ours = gin_jax.load(data / "molecules" / "delaney-processed.csv.gz")
    assert np.array_equal(ours.senders, theirs.senders)
    assert np.array_equal(ours.node_labels, theirs.node_labels)
    assert np.array_equal(ours.edge_labels, theirs.edge_labels)
    assert list_splits(ours, split="scaffold") == [[sorted(part) for part in list_splits(theirs)[0]]]
