from gin_jax import as_graphs
from gin_jax.experiments.defaults import resolve
from gin_jax.experiments.settings import Settings

SMILES = ["S[As@TB1](F)(Cl)(Br)N", "C", "[Na+].[Cl-]", "CC(=O)Oc1ccccc1"]


def test_named_model_or_papers_protocol_gets_no_extras():
    graphs = as_graphs(SMILES)
    assert (resolve(Settings(), graphs).edge_features, resolve(Settings(), graphs).ensemble) == (True, 3)
    for plain in (resolve(Settings(model="gin-0"), graphs), resolve(Settings(protocol="paper"), graphs)):
        assert not (plain.edge_features or plain.node_dropout or plain.residual or plain.ensemble > 1)
