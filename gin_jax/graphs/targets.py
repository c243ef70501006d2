"""Target columns: choosing them by name, and parsing their cells into classes or numbers."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Shaped

from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs
from gin_jax.graphs.columns import TextColumn, is_missing_cell, make_missing_column_error
from gin_jax.graphs.labels import LabelForm, merge_label_variants, normalize_column_name, normalize_label
from gin_jax.graphs.options import ReadOptions

# Normalized names, by decreasing precedence. Each pattern matches all the targets of one convention.
_TARGET_PATTERNS = (
    (
        *("label", "target", "class", "y", "p np", "hiv active", "measured log solubility in mols per litre"),
        r"nr (ar|ar lbd|ahr|aromatase|er|er lbd|ppar gamma)|sr (are|atad5|hse|mmp|p53)",
    ),
    ("exp", "expt", "fda approved|ct tox", r"muv \d+", r"pcba \d+", "pubchem activity outcome"),
)
# In MoleculeNet's SIDER and ToxCast, which have these columns, every candidate is a target.
_ALL_TARGETS_MARKERS = {"hepatobiliary disorders", "acea t47d 80hr negative"}
# A bound, a currency, a unit or digit grouping around a number, as in ">10", "5%", "3.2 nM" or "1 234,5".
_DECORATED_NUMBER = re.compile(r"[<>≤≥~≈=$€£¥\s]*[-+−]?[.,]?\d[\d\s.,'’]*([eE][-+]?\d+)?\s*(±.*|[^\d\s]{0,8})")
_MAX_AMBIGUOUS_CODES = 20
_LARGEST_EXACT_INTEGER = 2**53


def guess_target_names(candidates: Sequence[str]) -> list[str]:
    """Return the candidates that follow a single naming convention for targets."""
    keys = list(map(normalize_column_name, candidates))
    if _ALL_TARGETS_MARKERS.intersection(keys):
        return list(candidates)
    for patterns in _TARGET_PATTERNS:
        matches = [
            [name for name, key in zip(candidates, keys, strict=True) if re.fullmatch(pattern, key)]
            for pattern in patterns
        ]
        if matches := list(filter(None, matches)):
            return matches[0] if len(matches) == 1 else []
    return []


def split_names(names: Sequence[str], exists: Callable[[str], object]) -> list[str]:
    """Split each name at commas, unless it exists as a whole."""
    return [part for name in names for part in ([name] if exists(name) else map(str.strip, name.split(",")))]


def read_targets(columns: Sequence[TextColumn], options: ReadOptions) -> tuple[np.ndarray, list[str]]:
    """Return the targets, with a column for each if there are several, and log messages about them."""
    arrays = [_parse_target(column, options) for column in columns]
    notes = []
    for column, values in zip(columns, arrays, strict=True):
        is_dropped = column.match_cells(lambda cell: cell and is_missing_cell(cell))
        if values.dtype.kind == "U" and is_dropped.any() and not options.keep_na:
            words = ", ".join(map(repr, column.cells[is_dropped].tolist()))
            count = column.cell_counts[is_dropped].sum()
            notes.append(f"in {count} rows of {column.name!r}, {words} is read as missing; --keep-na makes it a class")
    text_names = [column.name for column, values in zip(columns, arrays, strict=True) if values.dtype.kind == "U"]
    if 0 < len(text_names) < len(columns):
        raise InputError(f"the targets mix numbers and text, as in {text_names[0]!r}; train a model for each type")
    if len(arrays) == 1:
        return arrays[0], notes
    targets = np.stack(arrays, axis=1)
    return merge_target_variants(targets) if options.label_form == "normalized" else targets, notes


def merge_target_variants(targets: Shaped[np.ndarray, "graphs ..."]) -> Shaped[np.ndarray, "graphs ..."]:
    """Give text labels that differ only in case, spaces or Unicode form their most frequent variant."""
    if targets.dtype.kind != "U":
        return targets
    labels, indices, counts = np.unique(targets, return_inverse=True, return_counts=True)
    return merge_label_variants(labels.tolist(), counts)[indices].reshape(targets.shape)


def convert_targets(values: Any, graph_count: int) -> Shaped[np.ndarray, "graphs ..."]:
    """Convert a list, array or data frame to targets, with NaN or "" where one is missing."""
    targets = np.asarray(values, object if isinstance(values, list) else None)
    if targets.dtype == object:
        is_missing = np.array([item is None or str(item) in ("nan", "<NA>") for item in targets.flat], bool)
        is_missing = is_missing.reshape(targets.shape)
        fill_value = "" if np.array(targets[~is_missing].tolist()).dtype.kind == "U" else np.nan
        targets = np.array(np.where(is_missing, fill_value, targets).tolist())
    if targets.ndim not in (1, 2) or (targets.dtype.kind == "f" and np.isinf(targets).any()):
        raise InputError("y must be finite, with a row for each graph")
    if len(targets) != graph_count:
        raise InputError(f"there are {graph_count} graphs but {len(targets)} labels")
    return merge_target_variants(targets[:, 0] if targets.shape[1:] == (1,) else targets)


def select_targets(graphs: Graphs, names: Sequence[str]) -> Graphs:
    """Keep only the named targets, in that order."""
    if graphs.targets is None or not graphs.target_names:
        raise InputError(f"{graphs.name} has no named label columns, so it takes no target")
    available = graphs.target_names
    by_name = {normalize_column_name(name): index for index, name in enumerate(available)}
    by_name |= {name: index for index, name in enumerate(available)}

    def find_index(name: str) -> int | None:
        return by_name.get(name, by_name.get(normalize_column_name(name)))

    indices = []
    for name in split_names(names, lambda name: find_index(name) is not None):
        if (index := find_index(name)) is None:
            raise make_missing_column_error(graphs.name, name, available)
        indices.append(index)
    indices = list(dict.fromkeys(indices))
    targets = graphs.targets.reshape(len(graphs), -1)[:, indices if len(indices) > 1 else indices[0]]
    return dataclasses.replace(graphs, targets=targets, target_names=tuple(available[index] for index in indices))


def _parse_target(column: TextColumn, options: ReadOptions) -> Shaped[np.ndarray, " graphs"]:
    column.check_length()
    form: LabelForm = "normalized" if options.label_form == "normalized" else "lower-case"
    is_class_column = options.task == "auto" and normalize_column_name(column.name) == "class"
    if column.is_text_cell.any():
        if options.task != "classification":
            _check_not_numeric(column, options, is_class_column)
    elif form != "normalized" or not _holds_class_codes(column, options, is_class_column):
        return column.to_numbers()
    cells = ["" if is_missing_cell(cell) and not options.keep_na else cell for cell in column.cells]
    return merge_label_variants(cells, column.cell_counts, form)[column.codes]


def _check_not_numeric(column: TextColumn, options: ReadOptions, is_class_column: bool) -> None:
    """Raise if a column with text holds measurements, which must not silently become classes."""
    advice = "; edit or empty such cells, or pass --task classification if the values are classes"
    is_number = ~np.isnan(column.cell_numbers)
    if not column.is_text or options.task == "regression" or (is_number.sum() > 2 and not is_class_column):
        column.raise_if_any(column.is_text_cell, "{column!r} holds numbers, but here it has {cell!r}" + advice)
    is_decorated = column.is_text_cell & column.match_cells(_DECORATED_NUMBER.fullmatch)
    is_known = is_number | column.is_text_cell
    is_mostly_numeric = 2 * column.cell_counts[is_number | is_decorated].sum() >= column.cell_counts[is_known].sum()
    if is_mostly_numeric and is_known.sum() > 2 and not is_class_column:
        column.raise_if_any(is_decorated, "{column!r} has {cell!r}, which is not a plain number" + advice)


def _holds_class_codes(column: TextColumn, options: ReadOptions, is_class_column: bool) -> bool:
    """Whether numeric cells are class codes, such as 1.1 and 1.10, that conversion to float could merge."""
    is_number = ~np.isnan(column.cell_numbers)
    numbers = column.cell_numbers[is_number]
    if options.task == "regression" or not ((numbers % 1).any() or (np.abs(numbers) >= _LARGEST_EXACT_INTEGER).any()):
        return False
    if options.task == "classification" or is_class_column:
        return True
    if len(numbers) <= _MAX_AMBIGUOUS_CODES:
        labels: dict[float, str] = {}
        for number, cell in zip(numbers.tolist(), column.cells[is_number], strict=True):
            other = labels.setdefault(number, cell)
            if normalize_label(other) != normalize_label(cell):
                cause = f"{{column!r}} has {other!r} and {{cell!r}}, which are one number but two classes"
                column.raise_if_any(column.cells == cell, f"{cause}; pass --task classification or --task regression")
    return False
