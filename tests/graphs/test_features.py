import numpy as np
import pytest
from helpers import make_cycle, make_graphs

from gin_jax import Encoder, InputError
from gin_jax.experiments.defaults import resolve
from gin_jax.experiments.settings import Settings
from gin_jax.nn.lazy_matrix import to_dense, to_matrix


def rows(encoder, graphs):
    return np.asarray(to_dense(to_matrix(encoder(graphs), encoder.num_codes)))


def test_without_labels_default_is_degree_and_unseen_degree_counts_as_nearest():
    graphs = make_graphs((3, make_cycle(3)), (3, [(0, 1), (1, 2)]), labels=[7] * 6)
    encoder = Encoder.fit(graphs)
    assert encoder.config.features == "degree"
    assert encoder.node_encoder.vocabularies[0][encoder(graphs)["codes"][:, 0]].tolist() == [2, 2, 2, 1, 2, 1]
    star = make_graphs((7, [(0, leaf) for leaf in range(1, 6)]))
    assert rows(encoder, star).tolist() == [[0, 1]] + [[1, 0]] * 6


@pytest.mark.parametrize(("kind", "width"), [("label", 3), ("attributes", 1), ("auto", 4), ("constant", 1)])
def test_widths(kind, width):
    graphs = make_graphs((3, []), labels=[0, 1, 2], node_attributes=np.float32([[7], [8], [9]]))
    assert rows(Encoder.fit(graphs, kind), graphs).shape == (3, width)


def test_one_vocabulary_serves_all_graphs_and_unseen_label_adds_nothing():
    graphs = make_graphs((3, []), (2, []), labels=[0, 0, 1, 2, 1])
    encoder = Encoder.fit(graphs)
    assert np.array_equal(rows(encoder, graphs), np.eye(3)[[0, 0, 1, 2, 1]])
    assert rows(encoder, make_graphs((2, []), labels=["2", "x"])).tolist() == [[0, 0, 1], [0, 0, 0]]


def test_each_label_column_has_its_own_codes():
    graphs = make_graphs((2, []), labels=[[1, 1], [2, 1]])
    assert rows(Encoder.fit(graphs), graphs).tolist() == [[1, 0, 1], [0, 1, 1]]


def test_attributes_are_standardised_but_flags_and_constants_survive():
    graphs = make_graphs((2, []), node_attributes=np.float32([[10, 0, 5], [30, 1, 5]]))
    assert rows(Encoder.fit(graphs), graphs).tolist() == [[-1, 0, 1], [1, 1, 1]]


def test_large_degrees_share_bins_by_default_where_there_are_hubs_and_nothing_is_named():
    degrees = [7, 8, 11, 12, 15, 16, 22, 23]
    stars = make_graphs(*[(degree + 1, [(0, leaf + 1) for leaf in range(degree)]) for degree in degrees])
    codes = Encoder.fit(stars, degree_bins=True)(stars)["codes"][stars.node_starts[:-1], 0]
    assert codes.tolist() == [1, 2, 2, 3, 3, 4, 4, 5]
    assert not resolve(Settings(), stars).degree_bins
    hub = make_graphs((201, [(0, leaf + 1) for leaf in range(200)]))
    assert resolve(Settings(), hub).feature_config.degree_bins
    for named in ({"features": "degree"}, {"model": "gin-0"}, {"protocol": "paper"}):
        assert not resolve(Settings(**named), hub).degree_bins


def test_edge_without_weight_has_weight_one():
    graphs = make_graphs((2, [(0, 1)]))
    assert Encoder.fit(graphs, edge_weights=True).edges(graphs)["weights"].tolist() == [1, 1]


def test_features_that_data_lacks_are_rejected():
    with pytest.raises(InputError, match="has no node attributes"):
        Encoder.fit(make_graphs((1, [])), "attributes")
