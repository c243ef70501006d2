import json
import subprocess
import sys

import jax
import numpy as np
import pytest
from conftest import ROOT
from helpers import (
    QUICK,
    make_random_graphs,
    run_cli,
)

import gin_jax
from gin_jax import GINClassifier, as_graphs, to_graphs_tuple
from gin_jax.training.export import export_model

SAVED = ROOT / "tests" / "saved"
SMILES = ["S[As@TB1](F)(Cl)(Br)N", "C", "[Na+].[Cl-]", "CC(=O)Oc1ccccc1"]


def test_exported_model_runs_without_package(tmp_path):
    assert run_cli("export", SAVED / "format-1", "--out", tmp_path / "model.jax") == 0
    trained, graphs = gin_jax.load_model(SAVED / "format-1"), as_graphs(SMILES)
    graph = to_graphs_tuple(graphs, trained.encoder(graphs), trained.encoder.edges(graphs))
    arrays = {f"{part}_{name}": array for part in ("nodes", "edges") for name, array in getattr(graph, part).items()}
    np.savez(tmp_path / "in.npz", senders=graph.senders, receivers=graph.receivers, n_node=graph.n_node, **arrays)
    script = (
        "import sys; sys.modules['gin_jax'] = sys.modules['flax'] = None; import jax, numpy as np;"
        "d = np.load('in.npz');"
        "f = jax.export.deserialize(bytearray(open('model.jax', 'rb').read()));"
        "inputs = [{name: d[f'{part}_{name}'] for name in ('codes', 'attributes')} for part in ('nodes', 'edges')];"
        "print(f.call(*inputs, d['senders'], d['receivers'], d['n_node']).tolist())"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    np.testing.assert_allclose(json.loads(done.stdout), trained.scores(graphs), rtol=1e-4)


@pytest.mark.parametrize("name", ["graphsage", "max-1-layer"])
def test_other_models_train_save_and_export(name, tmp_path):
    graphs = make_random_graphs(0, 20)
    classifier = GINClassifier(model=name, **QUICK).fit(graphs, graphs.targets)
    classifier.save(tmp_path)
    trained = gin_jax.load_model(tmp_path)
    graph = to_graphs_tuple(graphs, trained.encoder(graphs), {})
    exported = jax.export.deserialize(bytearray(export_model(trained)))
    scores = exported.call(graph.nodes, graph.edges, graph.senders, graph.receivers, graph.n_node)
    np.testing.assert_allclose(scores, classifier.predict_proba(graphs), atol=1e-5)
