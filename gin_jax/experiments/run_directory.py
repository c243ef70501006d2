"""The directory of a run: who may write in it, and what an earlier try of the same command left there."""

import contextlib
import itertools
import json
import re
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import filelock
import jax

from gin_jax.errors import InputError
from gin_jax.experiments.experiment import Run
from gin_jax.experiments.reports import CURVES_FILE, HISTORY_FILE, RESULTS_FILE, write_reports
from gin_jax.experiments.settings import READ_SETTINGS
from gin_jax.inference.serialization import DESCRIPTION_FILE, WEIGHTS_FILE
from gin_jax.storage import write_atomically
from gin_jax.training.checkpoints import Checkpoints
from gin_jax.training.hosts import is_first_host, run_on_first_host

# The format of the identity file and of the checkpoints.
FORMAT = 2
IDENTITY_FILE, LOCK_FILE, CHECKPOINTS = "run.json", ".lock", "checkpoints"
Identity = dict[str, Any]
# Completes a stored identity with the defaults of the settings that it lacks.
IdentityCompleter = Callable[[Identity], Identity]


class RunDirectory:
    """Inside `with`, this process alone holds the directory, and `runs` are those that are finished.

    The operating system holds the lock, so it ends with the process, however that ends.
    """

    def __init__(
        self, out: str | None, name: str, identities: list[Identity], completers: Sequence[IdentityCompleter]
    ) -> None:
        self._completers = completers
        self._out, self._name, self._identities = out, name, json.loads(json.dumps(identities))
        self._held = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with self._held:
            self.path, self.runs = run_on_first_host(self._claim)
            self._held = self._held.pop_all()
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if not is_first_host():
            return
        # After an error that left nothing to resume, the directory is free for other settings.
        unused = (
            isinstance(error, InputError | MemoryError | jax.errors.JaxRuntimeError)
            and not self.runs
            and not (self.path / CHECKPOINTS).exists()
        )
        with self._held:
            if unused:
                (self.path / IDENTITY_FILE).unlink()
            elif len(self.runs) == len(self._identities):
                shutil.rmtree(self.path / CHECKPOINTS, ignore_errors=True)
        if unused and self._out is None:
            shutil.rmtree(self.path)

    def checkpoints(self) -> Checkpoints:
        """Those of the next run."""
        return Checkpoints(self.path / CHECKPOINTS / f"run-{len(self.runs)}")

    def add(self, run: Run) -> None:
        def write() -> None:
            if len(self.runs) + 1 < len(self._identities):
                (self.path / CHECKPOINTS).mkdir(exist_ok=True)
                write_atomically(_history_file(self.path, len(self.runs)), json.dumps(run.history).encode())
            write_reports(self.path, [*self.runs, run])
            shutil.rmtree(self.path / CHECKPOINTS / f"run-{len(self.runs)}", ignore_errors=True)

        run_on_first_host(write)
        self.runs.append(run)

    def _claim(self) -> tuple[Path, list[Run]]:
        path = create_output_directory(self._out, self._name)
        try:
            self._held.enter_context(filelock.FileLock(path / LOCK_FILE, blocking=False))
        except filelock.Timeout:
            raise InputError(f"{path} is in use by another run") from None
        if not (path / IDENTITY_FILE).exists():
            check_no_run_files(path)
            identity = json.dumps({"format": FORMAT, "runs": self._identities}, indent=1)
            write_atomically(path / IDENTITY_FILE, identity.encode())
        try:
            return path, self._earlier_runs(path)
        except (json.JSONDecodeError, UnicodeDecodeError, FileNotFoundError, KeyError, TypeError) as error:
            raise InputError(f"{path} cannot be resumed ({error}): choose another --out, or remove it") from error

    def _earlier_runs(self, path: Path) -> list[Run]:
        stored = json.loads((path / IDENTITY_FILE).read_bytes())
        if stored["format"] > FORMAT:
            raise InputError(f"{path} has format {stored['format']}, from a newer gin-jax; upgrade to resume it")
        completed = [complete(identity) for complete, identity in zip(self._completers, stored["runs"], strict=False)]
        if found := format_config_diff(completed + stored["runs"][len(completed) :], self._identities):
            raise InputError(f"{path} already holds another run ({found}): choose another --out, or remove it")
        records = json.loads((path / RESULTS_FILE).read_bytes())["runs"] if (path / RESULTS_FILE).exists() else []
        if len(records) == len(self._identities):
            return [Run(record, []) for record in records]
        return [Run(record, json.loads(_history_file(path, at).read_bytes())) for at, record in enumerate(records)]


def read_identities(directory: Path) -> list[Identity]:
    """Those of the runs that were begun there. If they cannot be read, `RunDirectory` will say so."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        return [dict(identity) for identity in json.loads((directory / IDENTITY_FILE).read_bytes())["runs"]]
    return []


def check_no_run_files(path: Path, *also: str) -> None:
    for file in (RESULTS_FILE, HISTORY_FILE, CURVES_FILE, DESCRIPTION_FILE, WEIGHTS_FILE, CHECKPOINTS, *also):
        if (path / file).exists():
            raise InputError(f"{path} already holds {file}: choose another --out, or remove the directory")


def format_config_diff(stored: list[Identity], requested: list[Identity]) -> str:
    if len(stored) != len(requested):
        return f"it has {len(stored)} pairs of data and model, not {len(requested)}"
    for old, new in zip(stored, requested, strict=True):
        names = ["command"] if old["command"] != new["command"] else [key for key in old if old[key] != new.get(key)]
        settings = [name for name in names if name not in ("data", "split")]
        if "data" in names and not set(settings).intersection(READ_SETTINGS):
            return "the data differs"
        if settings:
            return ", ".join(f"{name.replace('_', '-')} was {old[name]}, not {new.get(name)}" for name in settings)
        if names:
            return "the split differs"
    return ""


def _history_file(path: Path, run: int) -> Path:
    return path / CHECKPOINTS / f"history-{run}.json"


def create_output_directory(out: str | None, name: str) -> Path:
    """The directory `out`, or a new one under `runs/`."""
    if out is not None:
        (directory := Path(out).expanduser()).mkdir(parents=True, exist_ok=True)
        return directory
    stem = Path("runs", re.sub(r"[^\w.-]+", "-", name) + time.strftime("-%Y%m%d-%H%M%S"))
    stem.parent.mkdir(exist_ok=True)
    for attempt in itertools.count():
        with contextlib.suppress(FileExistsError):
            (directory := Path(f"{stem}-{attempt}" if attempt else stem)).mkdir()
            break
    return directory
