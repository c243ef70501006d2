"""Large collections as they were last read, so that reading them again takes a moment."""

import contextlib
import dataclasses
import functools
import hashlib
import importlib.metadata
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from gin_jax.graphs.collection import Graphs, Split
from gin_jax.graphs.options import ColumnRole, MoleculeOptions

MIN_EDGES = 250_000
MAX_BYTES = 4 * 1024**3


def get_cache_directory() -> Path:
    return Path(os.environ.get("GIN_JAX_CACHE") or platformdirs.user_cache_path("gin-jax"))


def get_cache_path(*what: Any) -> Path:
    """`what` names the files' contents and the options. Any change to the readers makes new entries too."""
    return get_cache_directory() / "read" / f"{hashlib.sha256(repr((what, _readers())).encode()).hexdigest()}.npz"


def read_cache(entry: Path) -> Graphs | None:
    try:
        with np.load(entry) as stored:
            arrays = dict(stored)
        fields = json.loads(arrays.pop("fields").tobytes())
    except Exception:  # However an entry is damaged, the data can be read again.
        with contextlib.suppress(OSError):
            entry.unlink()
        return None
    with contextlib.suppress(OSError):
        entry.touch()
    fields["splits"] = [Split(*(np.array(part, int) for part in split)) for split in fields["splits"]]
    fields["columns"] = [ColumnRole(**role) for role in fields["columns"]]
    molecule_options = fields.pop("molecule_options")
    fields["ids"] = fields.get("ids") and np.array(fields["ids"], object)
    fields |= {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    return Graphs(**fields | arrays, molecule_options=molecule_options and MoleculeOptions(*molecule_options))


def write_cache(entry: Path, graphs: Graphs) -> None:
    """The entries that were used longest ago make room. A cache that cannot be written is no fault."""
    if graphs.num_edges < MIN_EDGES or entry.exists():
        return
    values = {field.name: getattr(graphs, field.name) for field in dataclasses.fields(graphs)}
    values["columns"] = list(map(dataclasses.asdict, graphs.columns))
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray) and value.dtype != object}
    fields = json.dumps({name: values[name] for name in values.keys() - arrays.keys()}, default=lambda x: x.tolist())
    with contextlib.suppress(OSError):
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=entry.parent, delete=False) as file:
            try:
                # The fields come last, so an entry whose list of contents ends early is seen to be damaged.
                np.savez(file, allow_pickle=False, **arrays, fields=np.frombuffer(fields.encode(), np.uint8))
                file.close()
                Path(file.name).replace(entry)
            finally:
                Path(file.name).unlink(missing_ok=True)
        kept = 0
        for other in sorted(entry.parent.iterdir(), key=lambda path: -path.stat().st_mtime):
            if (kept := kept + other.stat().st_size) > MAX_BYTES:
                other.unlink()


@functools.cache
def _readers() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.parent.glob("*/*.py")))
    rdkit = [found.version for found in importlib.metadata.distributions(name="rdkit")]
    return f"{hashlib.sha256(sources).hexdigest()}{rdkit}"
