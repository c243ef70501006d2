"""Files that a crash or a full disk cannot leave half written."""

import os
from pathlib import Path

RESULTS_FORMAT = 2


def write_atomically(path: Path, content: bytes) -> None:
    """The file keeps its old content until all of the new is on the disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
