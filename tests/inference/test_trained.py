"""What comes out: predictions, embeddings, shares, saved models, estimators and metrics."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
from conftest import ROOT
from helpers import (
    QUICK,
    assert_trees_close,
    make_random_graphs,
)

import gin_jax
from gin_jax import InputError, as_graphs
from gin_jax.inference import predictor
from gin_jax.inference import trained as trained_module

SAVED = ROOT / "tests" / "saved"
SMILES = ["S[As@TB1](F)(Cl)(Br)N", "C", "[Na+].[Cl-]", "CC(=O)Oc1ccccc1"]


@pytest.mark.parametrize("directory", sorted(SAVED.glob("format-*")), ids=lambda directory: directory.name)
def test_models_saved_by_every_release_still_open_and_predict_same(directory):
    expected = json.loads((directory / "expected.json").read_text())
    trained = gin_jax.load_model(directory)
    np.testing.assert_allclose(trained.member_scores(expected["smiles"]), expected["member_scores"], rtol=1e-4)


def test_newer_or_damaged_model_is_rejected(tmp_path):
    directory = shutil.copytree(SAVED / "format-1", tmp_path / "model")
    (directory / "model.safetensors").write_bytes(b"half")
    with pytest.raises(InputError, match="cannot be opened as a saved model"):
        gin_jax.load_model(directory)
    (directory / "model.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="from a newer gin-jax"):
        gin_jax.load_model(directory)


def test_prediction_is_same_alone_or_among_others_and_its_shares_add_up():
    trained, graphs = gin_jax.load_model(SAVED / "format-1"), as_graphs(SMILES)
    together = trained.predict(graphs)
    np.testing.assert_allclose([trained.predict(SMILES[index])[0] for index in (1, 3)], together[[1, 3]], rtol=1e-5)
    for readout in ("sum", "sqrt", "mean"):
        model = dataclasses.replace(trained, model=trained.model.clone(readout=readout))
        totals = np.add.reduceat(model.node_shares(graphs), graphs.node_starts[:-1])
        np.testing.assert_allclose(totals, model.scores(graphs), rtol=1e-4)


def test_predicting_one_graph_after_another_compiles_once(monkeypatch):
    trained = gin_jax.load_model(SAVED / "format-1")
    first = trained.predict(SMILES[0])
    monkeypatch.setattr("gin_jax.batching.collator.PackedBatch.unpack", None)  # Tracing again would call it.
    assert len({first[0], *(trained.predict(text)[0] for text in SMILES)}) == len(SMILES)


def test_many_graphs_run_in_parts_with_few_compilations(monkeypatch):
    graphs = make_random_graphs(0, 600, sizes=(0, 30))
    model = gin_jax.GINClassifier(**QUICK).fit(graphs[:40], graphs.targets[:40]).trained_
    whole = model.scores(graphs), model.embed_nodes(graphs)
    shapes, apply = [], predictor._apply
    monkeypatch.setattr(trained_module, "_PART_SIZE", 1000)
    monkeypatch.setattr(
        predictor, "_apply", lambda *given: shapes.append((given[-1].capacity, given[-1].slot_count)) or apply(*given)
    )
    assert_trees_close(model.scores(graphs), whole[0], atol=1e-5)
    assert len(shapes) > 20
    assert len(set(shapes)) <= 2
    assert_trees_close(model.embed_nodes(graphs), whole[1], atol=1e-5)
