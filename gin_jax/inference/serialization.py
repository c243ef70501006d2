"""A trained model's files: `model.json` and `model.safetensors`."""

import dataclasses
import hashlib
import json
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util

from gin_jax.errors import InputError
from gin_jax.graphs.encoding import ColumnEncoder, Encoder
from gin_jax.graphs.features import FeatureConfig
from gin_jax.graphs.labels import normalize_label
from gin_jax.graphs.options import ColumnRole, TableKind
from gin_jax.graphs.task import Task
from gin_jax.inference.module_description import describe_module, rebuild_module
from gin_jax.inference.trained import TrainedModel
from gin_jax.nn.modules import CODE_COUNT_FIELDS, adapt_module, create_example_batch, fill_open_fields
from gin_jax.nn.variants import build_from_settings
from gin_jax.storage import write_atomically

FORMAT = 2
DESCRIPTION_FILE, WEIGHTS_FILE = "model.json", "model.safetensors"


def save_model(trained: TrainedModel, directory: str | os.PathLike[str]) -> None:
    Path(directory).mkdir(parents=True, exist_ok=True)
    flat = traverse_util.flatten_dict({str(index): member for index, member in enumerate(trained.members)}, sep="/")
    weights = safetensors.numpy.save({name: np.array(array, order="C") for name, array in flat.items()})
    description = {
        "format": FORMAT,
        "settings": dict(trained.settings),
        "module": describe_module(trained.model),
        "features": dataclasses.asdict(trained.encoder.config),
        "task": dataclasses.asdict(trained.task),
        "columns": list(map(dataclasses.asdict, trained.columns)),
        "nodes": trained.encoder.node_encoder.to_json(),
        "edges": trained.encoder.edge_encoder.to_json(),
        "ensemble": len(trained.members),
        "weight_scale": trained.encoder.weight_scale,
    }
    description["checksum"] = _compute_checksum(description, weights)
    write_atomically(Path(directory, WEIGHTS_FILE), weights)
    write_atomically(Path(directory, DESCRIPTION_FILE), json.dumps(description).encode())


def load_model(directory: str | os.PathLike[str], model: Any = None) -> TrainedModel:
    """Open the model that `gin-jax train` or `TrainedModel.save` left in a directory.

    Args:
        directory: The directory with `model.json` and `model.safetensors`.
        model: The module that was trained. It is needed if that is an NNX module, has a function as a field, or is
            of a class that has not been imported.

    Returns:
        The trained model.

    Raises:
        InputError: The files are missing, damaged, edited, or from a newer release.
    """
    try:
        stored = json.loads(Path(directory, DESCRIPTION_FILE).read_bytes())
        if stored["format"] > FORMAT:
            raise InputError(f"it has format {stored['format']}, from a newer gin-jax; upgrade to open it")
        weights = Path(directory, WEIGHTS_FILE).read_bytes()
        arrays = safetensors.numpy.load(weights)
        if stored["format"] == 1:
            _check_plausible(arrays)
            stored = _migrate_format_1(stored)
        elif stored.pop("checksum") != _compute_checksum(stored, weights):
            raise InputError(f"the checksum differs, so {DESCRIPTION_FILE} or {WEIGHTS_FILE} is damaged or was edited")
        trained = _build_model(stored, arrays, model)
        _check_shapes(trained, arrays)
    except (OSError, ValueError, KeyError, TypeError, AttributeError, safetensors.SafetensorError) as error:
        raise InputError(f"{directory}: cannot be opened as a saved model: {error}") from error
    return trained


def _compute_checksum(description: dict[str, Any], weights: bytes) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode() + weights).hexdigest()


def _build_model(stored: dict[str, Any], arrays: dict[str, np.ndarray], model: Any) -> TrainedModel:
    members = traverse_util.unflatten_dict(arrays, sep="/")
    task_fields: Any = {
        name: tuple(value) if isinstance(value, list) else value for name, value in stored["task"].items()
    }
    column_encoders = ColumnEncoder.from_json(stored["nodes"]), ColumnEncoder.from_json(stored["edges"])
    encoder = Encoder(
        FeatureConfig(**stored["features"]), *column_encoders, stored["weight_scale"], Task(**task_fields)
    )
    if model is None:
        model = rebuild_module(stored["module"])
    else:
        stored_fields = stored["module"].get("fields", {})
        model = fill_open_fields(adapt_module(model), {name: stored_fields.get(name) for name in CODE_COUNT_FIELDS})
        _check_same_fields(stored_fields, describe_module(model).get("fields", {}))
    return TrainedModel(
        model,
        Task(**task_fields),
        encoder,
        tuple(members[str(index)] for index in range(stored["ensemble"])),
        tuple(ColumnRole(**role) for role in stored["columns"]),
        stored["settings"],
    )


def _check_same_fields(stored: dict[str, Any], actual: dict[str, Any]) -> None:
    for name in stored.keys() & actual.keys():
        if not isinstance(stored[name], dict | list) and stored[name] != actual[name]:
            raise InputError(f"it was trained with {name}={stored[name]!r}, not {actual[name]!r}")


def _check_shapes(trained: TrainedModel, arrays: dict[str, np.ndarray]) -> None:
    def initialize() -> Any:
        batch = create_example_batch(trained.model, trained.encoder.create_example_inputs())
        return dict(trained.model.init(jax.random.key(0), batch, train=False))

    members = dict.fromkeys(map(str, range(len(trained.members))), jax.eval_shape(initialize))
    expected = {name: array.shape for name, array in traverse_util.flatten_dict(members, sep="/").items()}
    for name in sorted(expected.keys() | arrays.keys()):
        if (shape := arrays[name].shape if name in arrays else None) != expected.get(name):
            raise InputError(f"{name} has shape {shape} in {WEIGHTS_FILE}, but {expected.get(name)} in the module")


def _check_plausible(arrays: dict[str, np.ndarray]) -> None:
    """Format 1 has no checksum, but training leaves no non-finite value, and no run of zeros in a kernel."""
    for name, array in arrays.items():
        is_zeroed = name.endswith("/kernel") and np.count_nonzero(array == 0) > 1
        if is_zeroed or not np.isfinite(array).all():
            raise InputError(f"{name} in {WEIGHTS_FILE} is damaged")


def _migrate_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Make explicit how releases up to 0.4.0 read a model's inputs."""
    tables: tuple[TableKind, ...] = ("nodes", "edges")
    columns = [
        dataclasses.asdict(ColumnRole(name, "weight" if field == "edge_weights" else "feature", table, field=field))
        for table in tables
        for field, names in stored["columns"].items()
        if field.startswith(table[:-1])
        for name in names
    ]
    settings: dict[str, Any] = {
        "keep_salts": True,
        "chirality": "canonical",
        "scale_weights": False,
        "graphml_defaults": bool(columns),
    }
    vocabularies = [labels for subject in ("nodes", "edges") for labels in stored[subject]["vocabularies"]]
    normalized = [
        [normalize_label(label) if isinstance(label, str) else label for label in labels] for labels in vocabularies
    ]
    if all(len(set(labels)) == len(labels) for labels in normalized):
        for labels, normalized_labels in zip(vocabularies, normalized, strict=True):
            labels[:] = normalized_labels
    else:  # The model tells apart labels that normalization would merge.
        settings["label_form"] = "lower-case" if columns else "verbatim"
    settings |= stored["settings"]
    features = {field.name: settings.get(field.name) or False for field in dataclasses.fields(FeatureConfig)}
    task = stored["task"]
    output_count = len(task["classes"] if task["kind"] in ("binary", "multi-class") else task["names"])
    node_codes, edge_codes = (sum(map(len, stored[subject]["vocabularies"])) for subject in ("nodes", "edges"))
    code_counts = {"num_codes": node_codes, "num_edge_codes": edge_codes}
    module = describe_module(fill_open_fields(build_from_settings(settings, output_count), code_counts))
    migrated = {"settings": settings, "features": features, "module": module, "columns": columns}
    return stored | migrated | {"ensemble": settings["ensemble"] or 1, "weight_scale": 1.0}
