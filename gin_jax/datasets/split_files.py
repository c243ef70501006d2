"""Splits from a JSON file, or from a zip or directory of them."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gin_jax.datasets.downloads import ERRICA_NAMES, find_local_copy, get_errica_url, read_download
from gin_jax.datasets.files import File, list_files
from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs, Split, normalize_dataset_name
from gin_jax.graphs.split_columns import TEST, TRAIN, VALIDATION, parse_subset_name


def read_errica_splits(graphs: Graphs, data_directories: Sequence[str]) -> list[Split]:
    """Return the folds of Errica et al. 2020, from a local copy or a download."""
    url = get_errica_url(graphs.name)
    if copy := find_local_copy("errica", data_directories, url):
        return read_splits(copy, graphs)
    if url is None:
        raise InputError(f"Errica et al. have no folds for {graphs.name}, only for {', '.join(ERRICA_NAMES)}")
    return read_download(url, functools.partial(read_splits, graphs=graphs), _read_json_splits, "--split")


def read_splits(path: Path, graphs: Graphs) -> list[Split]:
    """A list of `{"train", "validation", "test"}` indices, or the layout of Errica et al. 2020."""
    if not path.exists():
        raise InputError(f"{path}: split must be auto, grouped, stratified, random, twins, scaffold, errica, or a file")
    files = [file for file in list_files(path) if file.name.endswith(".json")]
    if len(files) > 1:
        requested = normalize_dataset_name(graphs.name)
        files = [
            file
            for file in files
            if normalize_dataset_name(file.path.stem) in (f"{requested}SPLITS", f"{requested}FULLSPLITS", requested)
        ]
    if len(files) != 1:
        raise InputError(f"{path}: expected one JSON file of splits, or among several {graphs.name}_splits.json")
    splits = _parse_splits(files[0])
    if any(((indices < 0) | (indices >= len(graphs))).any() for split in splits for indices in split):
        raise InputError(f"{files[0].title}: expected indices from 0 to {len(graphs) - 1}, one list for each subset")
    return splits


def _read_json_splits(path: Path) -> list[Split]:
    return _parse_splits(list_files(path)[0])


def _to_indices(values: Any) -> np.ndarray:
    numbers = np.array(values, float)
    if np.array(values).dtype == bool or (numbers % 1 != 0).any():
        raise ValueError("the indices must be whole numbers")
    return numbers.astype(int)


def _get_subsets(fold: dict[str, Any]) -> list[Any]:
    subsets: dict[int, Any] = {}
    fold = dict(fold.items())
    inner_fold = fold.pop("model_selection", [{}])[0]
    for key, indices in (fold | inner_fold).items():
        if (subset := parse_subset_name(key)) is None or subset in subsets:
            raise ValueError(f"the key {key!r} is {'unknown' if subset is None else 'a duplicate'}")
        subsets[subset] = indices
    return [subsets[TRAIN], subsets.get(VALIDATION), subsets.get(TEST)]


def _parse_splits(file: File) -> list[Split]:
    try:
        folds = json.loads(file.read_text())
        parts = [_get_subsets(fold) for fold in ([folds] if isinstance(folds, dict) else folds)]
        splits = [Split(*(_to_indices(part or []) for part in fold)) for fold in parts]
    except (ValueError, KeyError, TypeError, AttributeError, IndexError) as error:
        expected = 'a list of {"train": [...], "validation": [...], "test": [...]}'
        raise InputError(f"{file.title}: expected {expected} ({type(error).__name__}: {error})") from error
    if not splits or any(indices.ndim != 1 for split in splits for indices in split):
        raise InputError(f"{file.title}: expected a list of indices for each subset")
    return splits
