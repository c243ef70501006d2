import numpy as np
import pytest
from helpers import (
    make_cycle,
    make_graphs,
    make_random_graphs,
)

from gin_jax.experiments.defaults import resolve
from gin_jax.experiments.settings import Settings


@pytest.mark.parametrize(
    ("name", "features", "readout"),
    [
        ("COLLAB", "degree", "mean"),
        ("IMDB-BINARY", "degree", "mean"),
        ("REDDIT-BINARY", "constant", "mean"),
        ("PROTEINS", "label", "sum"),
        ("MUTAG", "label", "sum"),
    ],
)
def test_papers_recipe(name, features, readout):
    graphs = make_graphs((3, make_cycle(3)), labels=[0, 1, 1], node_attributes=np.ones((3, 1), np.float32), name=name)
    recipe = resolve(Settings(protocol="paper"), graphs)
    assert (recipe.features, recipe.readout) == (features, readout)
    assert (recipe.epochs, recipe.steps_per_epoch, recipe.learning_rate, recipe.halve_every) == (350, 50, 0.01, 50)
    assert resolve(Settings(protocol="paper", readout="max", epochs=3), graphs).readout == "max"


def test_tuned_recipe_is_only_for_classification_with_no_model_named():
    def recipe(graphs, regression=False, **choices):
        chosen = resolve(Settings(**choices), graphs, regression)
        return chosen.readout, chosen.dropout, chosen.learning_rate, chosen.epochs, chosen.halve_every, chosen.ensemble

    graphs = make_random_graphs(0, 5)
    assert recipe(graphs) == ("sqrt", 0, 0.003, 30, 6, 3)
    assert recipe(graphs, epochs=50, ensemble=1, dropout=0.1) == ("sqrt", 0.1, 0.003, 50, 10, 1)
    assert recipe(graphs[np.arange(10_001) % 5])[-1] == 1
    assert [resolve(Settings(metric=metric), graphs).pick_by for metric in (None, "accuracy")] == ["loss", "metric"]
    assert recipe(graphs, model="gin-0") == ("sum", 0.5, 0.01, 100, 20, 1)
    assert recipe(graphs, protocol="paper") == ("sum", 0.5, 0.01, 350, 50, 1)
    assert recipe(graphs, regression=True) == ("sum", 0, 0.01, 100, 20, 1)
