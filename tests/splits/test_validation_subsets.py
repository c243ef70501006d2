import numpy as np
from helpers import (
    make_cycle,
    make_graphs,
    make_random_graphs,
    make_splits,
)
from sklearn.model_selection import StratifiedKFold


def test_folds_are_scikit_learns_and_validation_comes_out_of_training():
    graphs = make_random_graphs(0, 50)
    splits = make_splits(graphs, seed=3, split="stratified")
    expected = StratifiedKFold(10, shuffle=True, random_state=3).split(graphs.targets, graphs.targets)
    for split, (train, test) in zip(splits, expected, strict=True):
        assert np.array_equal(split.test, test)
        assert sorted([*split.train, *split.validation]) == train.tolist()
        assert set(graphs.targets[split.validation]) == {0, 1}


def test_large_group_of_twins_is_not_validation_part():
    sizes = [3] * 40 + list(range(4, 104))
    graphs = make_graphs(
        *((size, make_cycle(size)) for size in sizes), targets=np.array([0] * 25 + [1] * 15 + [0, 1] * 50)
    )

    def distinct_in_validation(**settings):
        splits = make_splits(graphs, split="twins", folds=3, **settings)
        return [len(set(graphs.n_node[split.validation])) for split in splits]

    assert min(distinct_in_validation()) > 3
    assert min(distinct_in_validation(split_balance="none")) == 1  # A run that began with that split can go on.
