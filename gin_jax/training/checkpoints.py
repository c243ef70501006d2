"""Snapshots of work in progress, saved as safetensors every few seconds."""

import functools
import hashlib
import json
import logging
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from gin_jax.storage import write_atomically
from gin_jax.training.hosts import is_first_host, run_on_first_host

log = logging.getLogger(__name__)

SECONDS_BETWEEN_SAVES = 5.0
# A slow disk makes saves rarer, so that they take at most this share of the run.
_SHARE_OF_TIME = 0.03
_FILE_NAME = "checkpoint.safetensors"
_KEPT_COUNT = 2


class Snapshot(NamedTuple):
    """`metadata` must be serializable as JSON."""

    metadata: Any
    arrays: dict[str, np.ndarray]


class Checkpoints:
    """The latest snapshot under each name. Threads may share it. Without a directory it saves nothing."""

    def __init__(self, directory: Path | None = None) -> None:
        self._directory = directory
        self._unsaved: dict[str, Callable[[], Snapshot]] = {}
        self._lock = threading.RLock()
        self._next_save_time = time.monotonic() + SECONDS_BETWEEN_SAVES

    def load(self, name: str) -> Snapshot | None:
        return run_on_first_host(functools.partial(_read_latest, self._directory / name)) if self._directory else None

    def update(self, name: str, make_snapshot: Callable[[], Snapshot]) -> None:
        """`make_snapshot` is called only if it is still the latest when a save is due."""
        if self._directory and is_first_host():
            with self._lock:
                self._unsaved[name] = make_snapshot
                if time.monotonic() >= self._next_save_time:
                    self.save()

    def save(self) -> None:
        with self._lock:
            start_time = time.monotonic()
            unsaved, self._unsaved = self._unsaved, {}
            for name, make_snapshot in unsaved.items():
                assert self._directory
                _write_next(self._directory / name, make_snapshot())
            now = time.monotonic()
            self._next_save_time = now + max(SECONDS_BETWEEN_SAVES, (now - start_time) / _SHARE_OF_TIME)


def _list_steps(directory: Path) -> list[Path]:
    """Return the numbered subdirectories, newest first."""
    steps = [path for path in directory.iterdir() if path.name.isdecimal()] if directory.is_dir() else []
    return sorted(steps, key=lambda path: -int(path.name))


def _write_next(directory: Path, snapshot: Snapshot) -> None:
    arrays = snapshot.arrays | {"metadata": np.frombuffer(json.dumps(snapshot.metadata).encode(), np.uint8)}
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    try:
        steps = _list_steps(directory)
        step = directory / str(int(steps[0].name) + 1 if steps else 1)
        partial = directory / "partial"
        partial.mkdir(parents=True, exist_ok=True)
        write_atomically(partial / _FILE_NAME, safetensors.numpy.save(arrays | {"checksum": _compute_checksum(arrays)}))
        partial.rename(step)
        for old_step in steps[_KEPT_COUNT - 1 :]:
            shutil.rmtree(old_step)
    except OSError as error:
        raise OSError(f"{directory}: cannot save a checkpoint; fix that and run the same command: {error}") from error


def _read_latest(directory: Path) -> Snapshot | None:
    for step in _list_steps(directory):
        try:
            return _read_step(step) if (step / _FILE_NAME).exists() else _read_format_1(step)
        except OSError, ValueError, KeyError, safetensors.SafetensorError:  # A power cut can corrupt the newest files.
            log.info("%s is damaged, so its work is done again", step)
    return None


def _read_step(step: Path) -> Snapshot:
    arrays = safetensors.numpy.load((step / _FILE_NAME).read_bytes())
    if not np.array_equal(arrays.pop("checksum"), _compute_checksum(arrays)):
        raise ValueError("the checksum differs")
    return Snapshot(json.loads(arrays.pop("metadata").tobytes()), arrays)


def _compute_checksum(arrays: dict[str, np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.shape}{array.dtype}".encode() + array.tobytes())
    return np.frombuffer(digest.digest(), np.uint8)


def _read_format_1(step: Path) -> Snapshot:
    """Format 1 is an orbax step that holds a safetensors file as one byte array."""
    import orbax.checkpoint as orbax

    logging.getLogger("absl").setLevel(logging.CRITICAL)  # It logs the traceback of each error that it also raises.
    options = orbax.options.MultiprocessingOptions(primary_host=0, active_processes={0})
    checkpointer = orbax.Checkpointer(
        orbax.PyTreeCheckpointHandler(multiprocessing_options=options), multiprocessing_options=options
    )
    with tempfile.TemporaryDirectory() as temporary_directory:  # Orbax treats its path as a glob pattern.
        copy = shutil.copytree(step / "default", Path(temporary_directory, "step"))
        arrays = safetensors.numpy.load(checkpointer.restore(copy)["safetensors"].tobytes())
    return Snapshot(json.loads(arrays.pop("notes").tobytes()), arrays)
