"""One view of a file, a directory and a zip: a list of named files that can be read."""

import contextlib
import dataclasses
import functools
import gzip
import hashlib
import io
import os
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from gin_jax.errors import InputError

MAX_BYTES = 2 * 1024**3
DIRECTORY_DEPTH = 4


@dataclasses.dataclass(frozen=True)
class File:
    """A file on disk or in a zip. `path` has no `.gz` ending; `title` is how messages name the file.

    `fingerprint` changes with the content.
    """

    path: PurePosixPath
    title: str
    open_raw: Callable[[], IO[bytes]]
    fingerprint: Callable[[], str]
    encoding: str | None = None

    @property
    def name(self) -> str:
        return self.path.name.lower()

    def read(self, limit: int | None = None) -> bytes:
        """Return the file's bytes, decompressed if it is gzipped."""
        with self._open() as stream:
            content = io.BytesIO()
            while block := stream.read(1 << 22):
                content.write(block)
                _check_size(self.title, content.tell(), limit)
            return content.getvalue()

    def read_start(self, size: int) -> bytes:
        with self._open() as stream:
            return stream.read(size)

    @contextlib.contextmanager
    def _open(self) -> Iterator[IO[bytes] | gzip.GzipFile]:
        try:
            with self.open_raw() as raw:
                yield gzip.GzipFile(fileobj=raw) if self.title.lower().endswith(".gz") else raw
        except InputError, MemoryError:
            raise
        except Exception as error:  # Each decompressor has errors of its own, and a build of Python may lack some.
            raise InputError(f"{self.title}: cannot be read: {error}") from error

    def read_text(self, limit: int | None = None) -> str:
        encoding = self.encoding or "UTF-8"
        try:
            return self.read(limit).decode(encoding).removeprefix("\ufeff")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            advice = "name its encoding with --encoding, such as cp1252 or utf-16, or save it as UTF-8"
            raise InputError(f"{self.title}, line {line}: not {encoding}; {advice}") from error


def list_files(path: Path) -> list[File]:
    """The files that `path` stands for, without hidden ones."""
    if path.is_dir():
        found = [file for depth in range(DIRECTORY_DEPTH) for file in path.glob("*/" * depth + "*") if file.is_file()]
        return [_on_disk(file) for file in sorted(found) if _is_visible(file.relative_to(path).as_posix())]
    if path.suffix.lower() != ".zip":
        return [_on_disk(path)]
    try:
        archive = zipfile.ZipFile(path)
        _check_listing(archive)
    except (OSError, NotImplementedError, UnicodeDecodeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: not a whole zip file ({error})") from error
    members = [member for member in archive.infolist() if not member.is_dir() and _is_visible(member.filename)]
    _check_size(str(path), sum(member.file_size for member in members))
    digest = functools.cache(functools.partial(_digest, path))
    return [
        _file(
            member.filename, f"{path}/{PurePosixPath(member.filename)}", functools.partial(archive.open, member), digest
        )
        for member in members
    ]


def _check_listing(archive: zipfile.ZipFile) -> None:
    """No checksum covers a zip's list of contents, and damage there could hide an optional file, such as the labels."""
    for member in archive.infolist():
        if b"PK\x01\x02" in member.extra + member.comment:  # Each entry of the list begins so.
            raise zipfile.BadZipFile("its list of contents is damaged")
        # Opening compares the name with the member's own header. An encrypted one fails only if it is read.
        with contextlib.suppress(RuntimeError):
            archive.open(member).close()


def _on_disk(path: Path) -> File:
    def open_raw() -> IO[bytes]:
        _check_size(str(path), path.stat().st_size)
        return path.open("rb")

    return _file(path.absolute().as_posix(), str(path), open_raw, functools.partial(_digest, path))


def _file(name: str, title: str, open_raw: Callable[[], IO[bytes]], fingerprint: Callable[[], str]) -> File:
    path = PurePosixPath(name)
    return File(path.with_suffix("") if path.suffix.lower() == ".gz" else path, title, open_raw, fingerprint)


def _digest(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES or not os.access(path, os.R_OK):
        return "cannot be read"  # The reader says so, if it needs this file.
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_visible(name: str) -> bool:
    return not any(part.startswith((".", "__MACOSX")) for part in PurePosixPath(name).parts)


def _check_size(title: str, size: int, limit: int | None = None) -> None:
    limit = limit or MAX_BYTES
    if size > limit:
        raise InputError(f"{title}: larger than the limit of {limit / 1024**2:g} MiB, unpacked")
