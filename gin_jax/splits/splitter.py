"""Dividing graphs into training, validation and test subsets."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from fractions import Fraction
from typing import Literal

import numpy as np

from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs, Indices, Split, compute_offsets
from gin_jax.graphs.task import Targets, Task
from gin_jax.splits.folds import PerGraph, assign_grouped_folds, assign_stratified_folds, assign_twin_folds
from gin_jax.splits.scaffolds import group_by_scaffold, split_by_scaffold
from gin_jax.wl.classes import graph_classes
from gin_jax.wl.copies import group_copies, merge_groups

log = logging.getLogger(__name__)

METHODS = ("grouped", "stratified", "random", "twins", "scaffold")
_NO_GRAPHS = np.arange(0)


@dataclasses.dataclass(frozen=True, eq=False)
class Splitter:
    """Splits the labelled graphs of a collection. The result depends on no model setting.

    Attributes:
        graphs: The collection.
        task: What is predicted.
        targets: The encoded targets, for stratification.
        method: One of `METHODS`. It also divides the training graphs of a fixed split that has no validation subset.
        seed: The seed of the shuffling.
        balance: With "full", a validation subset has every class that it can and, under "scaffold", no copy of a
            training graph; a lopsided scaffold split is an error. With "groups", only no group of twins is half of
            it. With "none", it is the first of ten folds. Stored results need the last two.
        validation_fraction: The approximate share of the training graphs that become a validation subset.
    """

    graphs: Graphs
    task: Task
    targets: Targets
    method: str = "grouped"
    seed: int = 0
    balance: Literal["full", "groups", "none"] = "full"
    validation_fraction: float = 0.1

    @functools.cached_property
    def labelled_indices(self) -> Indices:
        return np.flatnonzero(self.task.labelled(self.targets))

    def make_folds(self, fold_count: int) -> list[Split]:
        """Return `fold_count` splits without validation subsets."""
        indices = self.labelled_indices
        self._check_group_count(indices, fold_count)
        folds = self._assign_folds(indices, fold_count)
        return [Split(indices[folds != fold], _NO_GRAPHS, indices[folds == fold]) for fold in range(fold_count)]

    def make_scaffold_split(self) -> Split:
        return split_by_scaffold(self.graphs, self.labelled_indices, checks_balance=self.balance == "full")

    def filter_fixed_splits(self, splits: Sequence[Split], *, needs_test: bool) -> list[Split]:
        """Remove the unlabelled graphs from given splits, and check them."""
        is_labelled = self.task.labelled(self.targets)
        splits = [Split(*(indices[is_labelled[indices]] for indices in split)) for split in splits]
        for fold, split in enumerate(splits):
            if len(np.unique(np.concatenate(split))) < sum(map(len, split)):
                raise InputError(f"fold {fold} of the split lists a graph twice, which could leak test labels")
            if not len(split.train) or (needs_test and not len(split.test)):
                sizes = ", ".join(f"{name}={len(indices)}" for name, indices in split._asdict().items())
                raise InputError(f"fold {fold} has no labelled training graphs or no labelled test graphs ({sizes})")
        if unlisted_count := len(self.labelled_indices) - sum(map(len, splits[0])):
            log.info("%d labelled graphs are in no subset of the split, and are left out", unlisted_count)
        return splits

    def apply_protocol(self, splits: Sequence[Split], protocol: str) -> list[Split]:
        """Give each split a validation subset or, under the paper's protocol, merge that into training."""
        if protocol == "paper":
            return [Split(np.concatenate([train, validation]), _NO_GRAPHS, test) for train, validation, test in splits]
        return list(map(self.add_validation, splits))

    def add_validation(self, split: Split) -> Split:
        """Move some training graphs to the validation subset, if it is empty."""
        if len(split.validation):
            return split
        if len(split.train) < 2:
            raise InputError("too few graphs: training needs at least one, and validation another")
        is_validation = self._choose_validation(split.train)
        if not is_validation.any():
            log.warning(
                "too few distinct graphs to keep copies together: the validation subset has copies of training graphs"
            )
            return dataclasses.replace(self, method="stratified").add_validation(split)
        return Split(split.train[~is_validation], split.train[is_validation], split.test)

    @functools.cached_property
    def _strata(self) -> PerGraph:
        is_stratified = self.task.is_single_label and self.method != "random"
        return self.targets if is_stratified else np.zeros(len(self.graphs), int)

    @functools.cached_property
    def _groups(self) -> PerGraph:
        if self.method == "scaffold":
            return merge_groups(group_by_scaffold(self.graphs, self.labelled_indices), group_copies(self.graphs))
        if self.method == "twins":
            return graph_classes(self.graphs)
        return group_copies(self.graphs) if self.method == "grouped" else np.arange(len(self.graphs))

    def _assign_folds(self, indices: Indices, fold_count: int) -> PerGraph:
        strata, groups = self._strata[indices], self._groups[indices]
        if self.method in ("stratified", "random"):
            return assign_stratified_folds(strata, fold_count, self.seed)
        assign = assign_twin_folds if self.method == "twins" else assign_grouped_folds
        return assign(strata, groups, fold_count, self.seed)

    def _check_group_count(self, indices: Indices, fold_count: int) -> None:
        if len(indices) < fold_count:
            raise InputError(
                f"{fold_count} folds need at least {fold_count} labelled graphs, but there are {len(indices)}"
            )
        groups = self._groups[indices]
        group_count = len(np.unique(groups))
        # A class whose graphs are all copies is absent from training in the fold that tests it.
        groups_per_class = np.bincount(np.unique(np.stack([self._strata[indices], groups]), axis=1)[0])
        class_count = int(np.count_nonzero(groups_per_class))
        has_copies = self.method == "grouped" and group_count < len(indices)
        if group_count < fold_count or (has_copies and np.count_nonzero(groups_per_class > 1) < min(class_count, 2)):
            unit = "scaffolds" if self.method == "scaffold" else "distinct graphs"
            raise InputError(
                f"the {len(indices)} labelled graphs have only {group_count} {unit}, too few for {fold_count} folds "
                "that keep them apart; --split stratified ignores that, and lets copies of test graphs into training"
            )

    def _choose_validation(self, indices: Indices) -> np.ndarray:
        """Return a mask over `indices`. It is all False if they have too few groups."""
        _, groups, sizes = np.unique(self._groups[indices], return_inverse=True, return_counts=True)
        if len(sizes) < 2:
            return np.zeros(len(indices), bool)
        fraction = Fraction(self.validation_fraction).limit_denominator(max(20, round(1 / self.validation_fraction)))
        fold_count = min(fraction.denominator, len(sizes))
        merged_count = max(round(fold_count * fraction), 1)
        folds = self._assign_folds(indices, fold_count)
        masks = [folds // merged_count == index for index in range(fold_count // merged_count)]
        if self.balance != "none" and len(sizes) < len(indices):
            # The first fold gets the largest group, and copies of one graph cannot select an epoch.
            masks.sort(key=lambda mask: 2 * np.bincount(groups[mask]).max(initial=0) >= mask.sum())
        if self.balance != "full" or self.task.kind == "regression":
            return masks[0]
        is_held_out = np.bincount(groups[masks[0]], minlength=len(sizes)) > 0
        self._cover_classes(is_held_out, groups, sizes, self.targets[indices])
        return is_held_out[groups]

    def _cover_classes(self, is_held_out: np.ndarray, groups: PerGraph, sizes: np.ndarray, targets: Targets) -> None:
        """Move groups, in place, until training has every class, and validation every class that has two groups."""
        table = targets.reshape(len(targets), -1)
        rows, columns = np.nonzero(~np.isnan(table))
        labels = table[rows, columns].astype(np.int64) * table.shape[1] + columns
        pair_labels, pair_groups = np.divmod(np.unique(labels * len(sizes) + groups[rows]), len(sizes))
        label_offsets = compute_offsets(np.bincount(pair_labels))
        group_labels = pair_labels[np.argsort(pair_groups, kind="stable")]
        group_offsets = compute_offsets(np.bincount(pair_groups, minlength=len(sizes)))
        train_counts = np.bincount(pair_labels, ~is_held_out[pair_groups])
        group_counts, rng = np.bincount(pair_labels), np.random.default_rng(self.seed)

        def get_labels(group: int) -> np.ndarray:
            return group_labels[group_offsets[group] : group_offsets[group + 1]]

        for to_validation in (False, True):
            for label in np.flatnonzero(group_counts > to_validation):
                if train_counts[label] != group_counts[label] * to_validation:
                    continue
                candidates = rng.permutation(pair_groups[label_offsets[label] : label_offsets[label + 1]])
                for group in candidates[np.argsort(sizes[candidates], kind="stable")]:
                    if not to_validation or train_counts[get_labels(group)].min() > 1:
                        is_held_out[group] = to_validation
                        train_counts[get_labels(group)] += -1 if to_validation else 1
                        break


def choose_split_method(graphs: Graphs) -> str:
    """Return the default for data without a split of its own. CSL's classes are copies by design."""
    return "stratified" if graphs.name == "CSL" else "grouped"


def count_test_copies(graphs: Graphs, splits: Sequence[Split]) -> int:
    """Return how many test graphs, over all splits, have a copy among the training graphs of their split."""
    groups = group_copies(graphs)
    return sum(int(np.isin(groups[split.test], groups[split.train]).sum()) for split in splits)


def format_copies(graphs: Graphs, splits: Sequence[Split]) -> str:
    sizes = np.bincount(group_copies(graphs)[np.concatenate(splits[0])])
    message = f"copies: {sizes[sizes > 1].sum()} of {sizes.sum()} graphs, in {np.count_nonzero(sizes > 1)} groups"
    if test_count := sum(len(split.test) for split in splits):
        message += f"; {count_test_copies(graphs, splits)} of {test_count} test graphs have a copy in training"
    return message
