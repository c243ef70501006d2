"""Assigning graphs to stratified folds, optionally in groups that stay together."""

import warnings
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from gin_jax.graphs.collection import compute_offsets
from gin_jax.jit import compile_kernel

PerGraph = Int[np.ndarray, " graphs"]
# NumPy sums longer arrays recursively, which `_sum_like_numpy` does not reproduce.
_NUMPY_BLOCK_SIZE = 128


def assign_stratified_folds(strata: PerGraph, fold_count: int, seed: int) -> PerGraph:
    """Return each graph's fold under scikit-learn's `StratifiedKFold(shuffle=True, random_state=seed)`."""
    splitter = StratifiedKFold(fold_count, shuffle=True, random_state=seed)
    return _collect_folds(splitter, _merge_small_strata(strata, fold_count))


def assign_grouped_folds(strata: PerGraph, groups: PerGraph, fold_count: int, seed: int) -> PerGraph:
    """Return each graph's fold, in linear time. Without groups of several graphs, the folds are the stratified ones."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) == len(groups):
        return assign_stratified_folds(strata, fold_count, seed)
    strata = _merge_small_strata(strata, fold_count)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    largest_first = shuffled[np.argsort(-sizes[shuffled], kind="stable")]
    sorted_strata = strata[np.argsort(groups, kind="stable")]
    return _fill_folds(largest_first, compute_offsets(sizes), sorted_strata, np.bincount(strata), fold_count)[groups]


def assign_twin_folds(strata: PerGraph, groups: PerGraph, fold_count: int, seed: int) -> PerGraph:
    """Return each graph's fold under scikit-learn's `StratifiedGroupKFold(shuffle=True, random_state=seed)`.

    Published results use these folds. This compiled version is about a hundred times as fast.
    """
    strata, (_, groups) = _merge_small_strata(strata, fold_count), np.unique(groups, return_inverse=True)
    counts = np.zeros((groups.max() + 1, strata.max() + 1))
    np.add.at(counts, (groups, strata), 1)
    if max(fold_count, counts.shape[1]) > _NUMPY_BLOCK_SIZE:
        return _collect_folds(StratifiedGroupKFold(fold_count, shuffle=True, random_state=seed), strata, groups)
    shuffled = np.random.RandomState(seed).permutation(len(counts))
    most_skewed_first = shuffled[np.argsort(-counts[shuffled].std(axis=1), kind="stable")]
    return _minimize_class_spread(most_skewed_first, counts, fold_count)[groups]


def _collect_folds(splitter: Any, strata: PerGraph, groups: PerGraph | None = None) -> PerGraph:
    folds = np.empty(len(strata), np.int64)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # A rare class is absent from some folds.
        for fold, (_, test) in enumerate(splitter.split(strata, strata, groups)):
            folds[test] = fold
    return folds


def _merge_small_strata(strata: PerGraph, fold_count: int) -> PerGraph:
    """Number the strata consecutively, or merge them all if none could reach every fold."""
    _, strata, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    return strata if sizes.max() >= fold_count else np.zeros_like(strata)


@compile_kernel
def _fill_folds(
    order: np.ndarray, offsets: np.ndarray, strata: np.ndarray, stratum_sizes: np.ndarray, fold_count: int
) -> np.ndarray:
    """Put each group in the fold that has the least of its classes so far; of equals, in the smallest."""
    counts, fold_sizes = np.zeros((len(stratum_sizes), fold_count)), np.zeros(fold_count)
    folds, loads = np.empty(len(order), np.int64), np.empty(fold_count)
    for group in order:
        members = strata[offsets[group] : offsets[group + 1]]
        loads[:] = 0
        for stratum in members:
            for fold in range(fold_count):
                loads[fold] += counts[stratum, fold] / stratum_sizes[stratum]
        best = 0
        for fold in range(1, fold_count):
            if (loads[fold], fold_sizes[fold]) < (loads[best], fold_sizes[best]):
                best = fold
        for stratum in members:
            counts[stratum, best] += 1
        folds[group] = best
        fold_sizes[best] += len(members)
    return folds


@compile_kernel
def _minimize_class_spread(order: np.ndarray, group_counts: np.ndarray, fold_count: int) -> np.ndarray:
    """Put each group in the fold that minimizes the mean, over classes, of the deviation of their shares."""
    class_sizes = group_counts.sum(axis=0)
    class_count = len(class_sizes)
    counts, fold_sizes = np.zeros((class_count, fold_count)), np.zeros(fold_count)
    folds, shares, deviations = np.empty(len(order), np.int64), np.empty(fold_count), np.empty(class_count)
    for group in order:
        best, best_spread = 0, np.inf
        for candidate in range(fold_count):
            for label in range(class_count):
                for fold in range(fold_count):
                    shares[fold] = (
                        counts[label, fold] + (fold == candidate) * group_counts[group, label]
                    ) / class_sizes[label]
                mean = _sum_like_numpy(shares, class_count == 1) / fold_count
                for fold in range(fold_count):
                    shares[fold] = (shares[fold] - mean) * (shares[fold] - mean)
                deviations[label] = np.sqrt(_sum_like_numpy(shares, class_count == 1) / fold_count)
            spread = _sum_like_numpy(deviations, True) / class_count
            is_tie = abs(spread - best_spread) <= 1e-8 + 1e-5 * best_spread
            if spread < best_spread or (is_tie and fold_sizes[candidate] < fold_sizes[best]):
                best, best_spread = candidate, spread
        counts[:, best] += group_counts[group]
        fold_sizes[best] += group_counts[group].sum()
        folds[group] = best
    return folds


@compile_kernel
def _sum_like_numpy(values: Float[np.ndarray, " terms"], is_contiguous: bool) -> float:
    """Rounding decides ties, so add in NumPy's order: pairwise along a contiguous axis, otherwise sequentially."""
    size, total, start = len(values), 0.0, 0
    if is_contiguous and size >= 8:
        start = size - size % 8
        partial = values[:8].copy()
        for index in range(8, start):
            partial[index % 8] += values[index]
        total = (partial[0] + partial[1]) + (partial[2] + partial[3])
        total += (partial[4] + partial[5]) + (partial[6] + partial[7])
    for index in range(start, size):
        total += values[index]
    return total
