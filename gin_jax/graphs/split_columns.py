"""Columns that hold a split: subset names, boolean masks or fold numbers."""

import re
from collections.abc import Mapping

import numpy as np
from jaxtyping import Int

from gin_jax.errors import InputError
from gin_jax.graphs.collection import Split
from gin_jax.graphs.columns import MISSING_KEY, TextColumn, is_missing_cell
from gin_jax.graphs.labels import normalize_column_name, normalize_label

TRAIN, VALIDATION, TEST = range(3)
_SUBSET_NAMES = {
    **dict.fromkeys(("train", "training", "tr"), TRAIN),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing", "te", "ts", "external", "holdout", "hold out", "heldout", "held out"), TEST),
}
_MASK_NAME = re.compile(r"(?:(?:is|in) ?)?(.+?)(?: ?(?:mask|set))?")
_MASK_VALUES = {"1": True, "yes": True, "y": True, "0": False, "no": False, "n": False}
_FOLD_NAME = re.compile(r"(cv |k ?|test )?folds?( id| index| number)?")
_MAX_FOLDS = 20
_ADVICE = "; --ignore-column skips the column"


def parse_subset_name(text: str) -> int | None:
    """Return `TRAIN`, `VALIDATION` or `TEST` for a conventional name of that subset."""
    return _SUBSET_NAMES.get(re.sub(r" (set|data|split|idx|index|indices)$", "", normalize_column_name(text)))


def is_split_column(column: TextColumn) -> bool:
    """Whether the name or the values suggest a split. Reading it then raises on any value that is not understood."""
    if normalize_column_name(column.name) == "split":
        return bool((column.keys != MISSING_KEY).any())
    if len(column.cells) > 4 * _MAX_FOLDS:
        return False
    if is_fold_column(column) or _get_mask_subset(column) is not None:
        return True
    is_subset_name = column.match_cells(lambda cell: len(cell) > 2 and parse_subset_name(cell) in (TRAIN, TEST))
    is_subset_name &= column.match_cells(lambda cell: cell.casefold() != "external")
    is_common = 5 * column.cell_counts[is_subset_name].sum() >= np.count_nonzero(column.keys != MISSING_KEY) > 0
    return bool(is_common) or has_several_subset_names(column)


def has_several_subset_names(column: TextColumn) -> bool:
    subsets = set(map(parse_subset_name, column.cells))
    return TRAIN in subsets and len(subsets - {None}) > 1


def is_fold_column(column: TextColumn) -> bool:
    if not _FOLD_NAME.fullmatch(normalize_column_name(column.name)) or (numbers := column.numbers) is None:
        return False
    return 1 < len(np.unique(numbers[~np.isnan(numbers)])) <= _MAX_FOLDS


def read_splits(columns: list[TextColumn]) -> tuple[tuple[Split, ...], list[TextColumn]]:
    """Return the splits in columns that have a row for each graph, and the columns that were used.

    Raises:
        InputError: A value is unknown, or the columns disagree and none takes precedence.
    """
    named = [column for column in columns if normalize_column_name(column.name) == "split"]
    masks = {subset: column for column in columns if (subset := _get_mask_subset(column)) is not None}
    groups = [[column] for column in named or columns if column not in masks.values()]
    results = [_read_column(column) for (column,) in groups]
    if masks and not named:
        groups.append(list(masks.values()))
        results.append((_to_split(_combine_masks(masks)),))
    as_lists = [[indices.tolist() for split in splits for indices in split] for splits in results]
    if any(other != as_lists[0] for other in as_lists):
        names = ", ".join(repr(group[0].name) for group in groups)
        raise InputError(f"the columns {names} hold different splits; choose one with --split-column")
    return results[0], [column for group in groups for column in group]


def _read_column(column: TextColumn) -> tuple[Split, ...]:
    if is_fold_column(column) and (folds := column.numbers) is not None:
        is_known = ~np.isnan(folds)
        return tuple(
            Split(np.flatnonzero(is_known & (folds != fold)), np.arange(0), np.flatnonzero(folds == fold))
            for fold in np.unique(folds[is_known])
        )
    subsets = [MISSING_KEY if is_missing_cell(cell) else parse_subset_name(cell) for cell in column.cells]
    is_unknown = np.array([subset is None for subset in subsets])
    advice = _ADVICE if column.is_text else f"{_ADVICE}, and a column named fold holds fold numbers"
    column.raise_if_any(is_unknown, "{column} must be train, valid or test, not {cell!r}" + advice)
    return (_to_split(np.array(subsets)[column.codes]),)


def _get_mask_subset(column: TextColumn) -> int | None:
    match = _MASK_NAME.fullmatch(normalize_column_name(column.name))
    subset = parse_subset_name(match[1]) if match else None
    # "is_valid" usually marks a valid record, not a validation graph.
    if subset is None or normalize_column_name(column.name) in ("valid", "is valid", "tr", "te", "ts"):
        return None
    is_boolean = all(not cell or normalize_label(cell).lower() in _MASK_VALUES for cell in column.cells)
    return subset if is_boolean else None


def _combine_masks(masks: Mapping[int, TextColumn]) -> Int[np.ndarray, " graphs"]:
    """Graphs in no mask go to the subset that has no column: training first, then test."""
    remainder = next((subset for subset in (TRAIN, TEST) if subset not in masks), MISSING_KEY)
    subsets = np.full(len(next(iter(masks.values())).codes), remainder)
    for subset, column in sorted(masks.items()):
        is_member = column.match_cells(lambda cell: _MASK_VALUES.get(normalize_label(cell).lower()))
        subsets[is_member[column.codes]] = subset
    return subsets


def _to_split(subsets: Int[np.ndarray, " graphs"]) -> Split:
    return Split(*(np.flatnonzero(subsets == subset) for subset in (TRAIN, VALIDATION, TEST)))
