"""Inferring the task and the positive class from the targets, or raising where they leave doubt."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from jaxtyping import Bool, Shaped

from gin_jax.errors import InputError
from gin_jax.graphs.labels import normalize_column_name, normalize_label

TaskType = Literal["classification", "regression"]

# More distinct whole numbers than this are a quantity, unless they are consecutive class indices.
MAX_AMBIGUOUS_VALUES = 10
_POSITIVE_WORDS = {"1", "yes", "y", "active", "actives", "toxic", "positive", "pos", "+"}
_NEGATIVE_WORDS = {"0", "-1", "no", "n", "inactive", "inactives", "decoy", "decoys", "negative", "neg", "-"}
_PLACEHOLDERS = {"-", "--", "none", "<na>", "nd", "n.d.", "missing"}
_NEGATION = re.compile(r"(?:non|not|no|in|im|un)[\s_-]*")


def find_present(targets: Shaped[np.ndarray, "*shape"]) -> Bool[np.ndarray, "*shape"]:
    if targets.dtype.kind == "f":
        return ~np.isnan(targets)
    return targets != "" if targets.dtype.kind == "U" else np.ones(targets.shape, bool)


def format_values(values: Sequence[Any], limit: int = 5) -> str:
    shown = [f"{value:g}" if isinstance(value, float) else repr(value) for value in values[:limit]]
    return ", ".join(shown) + (", ..." if len(values) > limit else "")


def infer_task_type(targets: Shaped[np.ndarray, "graphs targets"], names: Sequence[str]) -> TaskType:
    """Return the type that all target columns share.

    Raises:
        InputError: A column could be either type, or the columns differ in type.
    """
    columns = {name: column[find_present(column)] for name, column in zip(names, targets.T, strict=True)}
    if len(names) > 1 and len(np.unique(targets[find_present(targets)])) <= 2:
        return "classification"
    types = {name: _infer_column_type(name, values) for name, values in columns.items() if len(values)}
    if len(set(types.values())) > 1 or (
        len(names) > 1 and targets.dtype.kind != "U" and "regression" not in types.values()
    ):
        name = next(name for name, task_type in types.items() if task_type == "classification")
        values = format_values(np.unique(columns[name]).tolist())
        raise InputError(
            f"the target {name!r} holds classes ({values}), but the targets are neither all numbers nor all the same "
            "two classes: train a model for each, or pass --task regression"
        )
    return next(iter(types.values()), "classification")


def infer_positive_index(classes: Sequence[Any], counts: Sequence[int]) -> int:
    """Return the index of the class that users mean by positive, of two: by its name, or else the rarer."""
    keys = [re.sub(r"^is[ _]", "", _normalize_class(label)) for label in classes]
    for index, (key, other) in enumerate((keys, keys[::-1])):
        is_negated = other.endswith(key) and _NEGATION.fullmatch(other.removesuffix(key))
        if is_negated or (key, other) == ("t", "f") or (key[-1:], other) == ("+", f"{key[:-1]}-"):
            return index
    scores = list(map(_score_class_name, keys))
    return int(scores[1] > scores[0]) if scores[0] != scores[1] else int(counts[1] <= counts[0])


def _normalize_class(label: Any) -> str:
    return re.sub("[‐-―−]", "-", normalize_label(str(label)).casefold())


def _score_class_name(key: str) -> int:
    """Return 1 for a positive name, -1 for a negative one, and otherwise 0."""
    words = {key, *re.findall(r"[a-z]{3,}", key)}
    is_negative = words & (_NEGATIVE_WORDS | {"non", "not"})
    return -1 if is_negative else int(bool(words & _POSITIVE_WORDS))


def _is_untidy_binary(classes: Sequence[str]) -> bool:
    """Whether over two classes are only positive names, negative names and placeholders, as in yes, Y, no and -."""
    keys = set(map(_normalize_class, classes))
    named = keys - _PLACEHOLDERS
    return len(keys) > 2 and named <= _POSITIVE_WORDS | _NEGATIVE_WORDS - {"-1"} and len(named) > 1


def _infer_column_type(name: str, values: Shaped[np.ndarray, " labelled"]) -> TaskType:
    distinct = np.unique(values)
    if values.dtype.kind in "iub":  # The format declares classes, as TU's and the paper's do.
        return "classification"
    # Classes repeat: a column in which most rows have a value of their own holds identifiers or measurements.
    is_repetitive = len(distinct) <= max(MAX_AMBIGUOUS_VALUES, len(values) / 2)
    is_class_name = normalize_column_name(name) in ("class", "label")
    if values.dtype.kind == "U":
        if is_repetitive and not _is_untidy_binary(distinct.tolist()):
            return "classification"
    elif len(distinct) == 2:
        return "classification"
    elif (distinct % 1).any():
        return "regression"
    else:
        is_consecutive = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
        if len(distinct) == 1 or (is_repetitive and (is_class_name or is_consecutive)):
            return "classification"
        if len(distinct) > MAX_AMBIGUOUS_VALUES and not is_class_name:
            return "regression"
    advice = "if they are classes, pass --task classification"
    advice += (
        "; otherwise, unify or empty the cells"
        if values.dtype.kind == "U"
        else "; if they are quantities, pass --task regression"
    )
    raise InputError(
        f"the target {name!r} has {len(distinct)} distinct values in {len(values)} rows "
        f"({format_values(distinct.tolist())}): {advice}"
    )
