import itertools

import numpy as np
from helpers import (
    MODELS,
    renumber_nodes,
    run_cli,
)

import gin_jax
from gin_jax import as_graphs
from gin_jax.evaluation import expressivity


def test_gin_finds_every_class_of_graph8c_and_structural_features_leave_no_tie(data):
    graphs = gin_jax.load(data / "expressivity" / "graph8c.g6")
    assert len(set(expressivity.model_classes("gin-0", graphs, eps=np.sqrt(2) - 1))) == 10_897
    doubled = as_graphs([graphs, *renumber_nodes(graphs, 0)])
    originals, copies = np.split(expressivity.model_classes("gin-0", doubled, rounds=3, walks=4), 2)
    assert len(set(originals)) == 11_117
    assert np.array_equal(originals, copies)


def test_expressivity_table(capsys):

    assert run_cli("expressivity") == 0
    rows = [[cell.strip() for cell in line.split("|")[1:3]] for line in capsys.readouterr().out.splitlines()[2:]]
    tied = dict.fromkeys(itertools.chain(["pairs in all", "1-WL"], MODELS), "45")
    assert dict(rows) == tied | {"3-WL": "0", "gin-0 --walks 16 --cycles 5": "0"}
