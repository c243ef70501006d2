from helpers import make_random_graphs


def test_indexing():
    graphs = make_random_graphs(0, 6, sizes=(1, 9))
    picked = graphs[[4, 1]]
    assert picked.n_node.tolist() == graphs.n_node[[4, 1]].tolist()
    assert picked[1].checksum() == graphs[1].checksum() == graphs[-5].checksum() == graphs[1:2].checksum()
    assert graphs[graphs.targets == 1].checksum() == graphs[[1, 3, 5]].checksum()
    assert len(graphs[[]]) == 0
