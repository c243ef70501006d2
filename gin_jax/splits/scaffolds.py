"""Splitting molecules by Bemis-Murcko scaffold."""

from collections import defaultdict

import numpy as np
from jaxtyping import Int

from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs, Indices, Split
from gin_jax.graphs.options import MoleculeOptions
from gin_jax.graphs.smiles_parsing import compute_scaffolds

# A scaffold with more than this share of the molecules leaves the fold that tests it too little to train on.
_MAX_FOLD_SHARE = 0.6
_MIN_TRAIN_SHARE = 0.6


def split_by_scaffold(graphs: Graphs, indices: Indices, *, checks_balance: bool = True) -> Split:
    """Return OGB's split of 80, 10 and 10%. The most frequent scaffolds go to training, and the rarest to test."""
    by_scaffold = _index_by_scaffold(graphs, indices)
    train: list[int] = []
    validation: list[int] = []
    test: list[int] = []
    for group in sorted(by_scaffold.values(), key=lambda group: (len(group), group[0]), reverse=True):
        if len(train) + len(group) <= 0.8 * len(indices):
            train += group
        elif len(train) + len(validation) + len(group) <= 0.9 * len(indices):
            validation += group
        else:
            test += group
    if checks_balance and (len(train) < _MIN_TRAIN_SHARE * len(indices) or not test):
        raise _make_imbalance_error(by_scaffold, f"{len(train)} / {len(validation)} / {len(test)}, not 80 / 10 / 10%")
    return Split(*(np.array(sorted(subset), int) for subset in (train, validation, test)))


def group_by_scaffold(graphs: Graphs, indices: Indices) -> Int[np.ndarray, " graphs"]:
    """Return a group index for each graph. Those outside `indices` are alone in their groups."""
    by_scaffold, groups = _index_by_scaffold(graphs, indices), np.arange(len(graphs))
    if max(map(len, by_scaffold.values()), default=0) > _MAX_FOLD_SHARE * len(indices):
        raise _make_imbalance_error(by_scaffold, "lopsided")
    for group in by_scaffold.values():
        groups[group] = group[0]
    return groups


def _index_by_scaffold(graphs: Graphs, indices: Indices) -> dict[str, list[int]]:
    if not graphs.molecules or graphs.ids is None:
        raise InputError(f"a scaffold split needs SMILES, which {graphs.name} does not have")
    options = graphs.molecule_options or MoleculeOptions(keep_salts=True, chirality="written")
    by_scaffold = defaultdict(list)
    for index, scaffold in zip(indices.tolist(), compute_scaffolds(graphs.ids[indices].tolist(), options), strict=True):
        by_scaffold[scaffold].append(index)
    return by_scaffold


def _make_imbalance_error(by_scaffold: dict[str, list[int]], result: str) -> InputError:
    scaffold, group = max(by_scaffold.items(), key=lambda item: len(item[1]))
    cause = (
        f"have the scaffold {scaffold}" if scaffold else "have no ring (they are ringless, so they share one scaffold)"
    )
    total = sum(map(len, by_scaffold.values()))
    return InputError(
        f"the scaffold split would be {result}: {len(group)} of {total} molecules {cause}; use --split grouped"
    )
