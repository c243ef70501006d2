"""From a `--data` value to graphs: find the files, and detect the format from their names."""

import dataclasses
import difflib
import functools
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

from gin_jax.datasets import cache, downloads, ogb, table, tfds, tu
from gin_jax.datasets.edge_tables import GRAPH_NAMES, find_endpoint_names, read_edge_tables
from gin_jax.datasets.files import File, list_files
from gin_jax.datasets.generated import GENERATED
from gin_jax.datasets.paper import read_paper_format
from gin_jax.datasets.smiles import MoleculeTable, score_smiles_header
from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs
from gin_jax.graphs.columns import Table, make_missing_column_error
from gin_jax.graphs.labels import normalize_column_name
from gin_jax.graphs.named_features import drop_target_copies, format_roles
from gin_jax.graphs.options import ColumnRole, ReadOptions
from gin_jax.graphs.targets import select_targets

log = logging.getLogger(__name__)

_CHUNK_MOLECULES = 8192
_TABLE_SUFFIXES = (*table.SUFFIXES, ".txt")
_SUFFIXES = (*_TABLE_SUFFIXES, ".graphml", ".g6", ".graph6")
_TABLE_NAMES = ("edges", "nodes", "graphs")
_HEADER_BYTES = 2**16


def load(data: str | os.PathLike[str], *, data_dir: Sequence[str] | None = None, **options: Any) -> Graphs:
    """Read a file, directory or zip, or a data set that is known by name. An existing path takes precedence.

    Args:
        data: The path or name.
        data_dir: Directories to search for a local copy of a named data set before downloading it.
        **options: Fields of `ReadOptions`, such as `target`, `encoding`, `feature_column` and `keep_salts`.

    Returns:
        The graphs. Their `columns` have the role of each named column.

    Raises:
        InputError: The data is missing, invalid or ambiguous. The message names the file and line.
    """
    read_options = ReadOptions(**options)
    source = _open(os.fspath(data), data_dir or (), read_options, is_lazy=False)
    assert isinstance(source, Graphs)
    return select_targets(source, read_options.target) if read_options.target and not source.columns else source


def load_in_chunks(data: str, *, data_dir: Sequence[str] | None = None, **options: Any) -> Iterator[Graphs]:
    """Yield the graphs of `load` without targets: a table of SMILES in chunks, and any other format whole."""
    options["target"] = ()
    source = _open(data, data_dir or (), ReadOptions(**options), is_lazy=True)
    return iter([source]) if isinstance(source, Graphs) else source.iterate_chunks(_CHUNK_MOLECULES)


def list_columns(data: str, *, data_dir: Sequence[str] | None = None, **options: Any) -> tuple[ColumnRole, ...]:
    """Return `load(...).columns`, without featurizing molecules."""
    return _open(data, data_dir or (), ReadOptions(**options), is_lazy=True).columns


def log_collection(graphs: Graphs) -> None:
    """Log what was read: the sizes, the role of each column, and the readers' messages."""
    log.info("%s: %d graphs, %d nodes, %d directed edges", graphs.name, len(graphs), graphs.num_nodes, graphs.num_edges)
    if graphs.repeats_dropped:
        log.info("%d repeated edges were dropped; --multigraph keeps them", graphs.repeats_dropped)
    if graphs.target_names and not graphs.columns:
        log.info("targets: %s", ", ".join(graphs.target_names))
    for message in (*format_roles(graphs.columns), *graphs.notes):
        log.info("%s", message)


def is_known_name(data: str) -> bool:
    return not Path(data).expanduser().exists() and downloads.locate(data) is not None


def _open(data: str, data_dir: Sequence[str], options: ReadOptions, *, is_lazy: bool) -> Graphs | MoleculeTable:
    if options.keep_salts is None:  # Published figures on known data sets are for the molecules as they are listed.
        options = dataclasses.replace(options, keep_salts=is_known_name(data))
    read = functools.partial(_read_path, options=options, is_lazy=is_lazy)
    name, url = downloads.locate(data) or (data, None)
    member = name if url == downloads.PAPER_URL else None
    if data and Path(data).expanduser().exists():
        source = read(Path(data).expanduser(), data)
    elif copy := downloads.find_local_copy(data, data_dir, url):
        source = read(copy, str(copy), member=member if downloads.strip_dataset_name(copy.name) == "DATASET" else None)
    elif data in GENERATED:
        source = GENERATED[data]()
    elif data.startswith(tfds.PREFIX):
        source = tfds.read_tfds(data.removeprefix(tfds.PREFIX), options.multigraph, options.directed)
    elif url:
        lenient = ReadOptions(target=(), multigraph=True, ignore_column="*")
        validate = functools.partial(_read_path, title=data, member=member, options=lenient, is_lazy=True)
        source = downloads.read_download(url, functools.partial(read, title=data, member=member), validate)
    else:
        known_names = {name.upper(): name for name in (*downloads.get_dataset_urls(), *GENERATED)}
        close = difflib.get_close_matches(data.upper(), known_names, n=1)
        hint = f"; {known_names[close[0]]} is one" if close else ""
        raise InputError(f"{data}: no such file, directory or known data set{hint}")
    named = (
        *(options.feature_column or ()),
        *(options.ignore_column or ()),
        options.split_column,
        options.smiles_column,
    )
    if not source.columns and (names := [name for name in named if name not in (None, "*")]):
        raise make_missing_column_error(data, str(names[0]), ())
    return source


def _read_path(
    path: Path, title: str, options: ReadOptions, *, is_lazy: bool, member: str | None = None
) -> Graphs | MoleculeTable:
    files = _list_with_siblings(path) if path.is_file() else list_files(path)
    files = [dataclasses.replace(file, encoding=options.encoding) for file in files if member in (None, file.path.stem)]
    source: Graphs | MoleculeTable
    if found := [file for file in files if file.name.endswith(tfds.INFO_FILE)]:
        source = tfds.read_tfds(Path(_get_only(title, found).path.parent), options.multigraph, options.directed)
    else:
        contents = [(file.title, file.path, file.fingerprint()) for file in files if file.name.endswith(_SUFFIXES)]
        cache_path = cache.get_cache_path(contents, path.resolve().name, options)
        source = cache.read_cache(cache_path) or _read_files(title, files, options)
        if len(source) and not (is_lazy and isinstance(source, MoleculeTable)):
            source = source.read_all() if isinstance(source, MoleculeTable) else source
            if not cache_path.exists():
                source = source if options.columns is not None else drop_target_copies(source)
                cache.write_cache(cache_path, source)
    if not len(source):
        raise InputError(f"{title}: holds no graphs")
    return source


def _get_only(title: str, files: list[File]) -> File:
    if len(files) > 1:
        names = ", ".join(file.path.name for file in files[:5])
        raise InputError(f"{title}: holds {len(files)} data sets ({names}); give the path of one")
    return files[0]


def _read_files(title: str, files: list[File], options: ReadOptions) -> Graphs | MoleculeTable:
    def find_files(*suffixes: str) -> list[File]:
        return [file for file in files if file.name.endswith(suffixes) and "readme" not in file.name]

    name = PurePath(Path(title).resolve().name.removesuffix(".gz")).stem
    if found := find_files(tu.EDGE_FILE_ENDING):
        return tu.read_tu_format(_get_only(title, found), files, options.multigraph)
    if found := [file for file in files if tu.is_tu_part(file.name)]:
        raise InputError(f"{found[0].title}: the TU data set's edge file, NAME_A.txt, is missing beside it")
    if found := find_files(ogb.SIZES_FILE):
        return ogb.read_ogb(_get_only(title, found), files, options.multigraph, options.directed)
    if found := [file for file in files if file.path.match("raw/data.npz")]:
        raise InputError(f"{found[0].title}: OGB's binary layout (.npz) is not supported, only its CSV layout")
    if found := find_files(".graphml", ".g6", ".graph6"):
        from gin_jax.datasets.graph_files import read_graph6, read_graphml  # NetworkX is slow to import.

        graphml_files = find_files(".graphml")
        return read_graphml(graphml_files, name, options) if graphml_files else read_graph6(_get_only(title, found))
    if found := find_files(*table.SUFFIXES) or [file for file in find_files(".txt") if _is_table(file, options)]:
        file = _get_only(title, [file for file in found if file.path.stem.lower() == "edges"] or found)
        return _read_tables(file, [other for other in find_files(*_TABLE_SUFFIXES) if other != file], name, options)
    if found := find_files(".txt"):
        file = _get_only(title, [file for file in found if file.path.stem == file.path.parent.name] or found)
        return read_paper_format(file, options.multigraph)
    raise InputError(f"{title}: found no .csv, .tsv, .graphml, .g6 or .txt file of graphs")


def _score_header(options: ReadOptions, keys: Sequence[str]) -> int:
    if options.smiles_column:
        return int(normalize_column_name(options.smiles_column) in keys)
    is_expected = (
        find_endpoint_names(keys) or normalize_column_name(_get_model_smiles_column(options) or "smiles") in keys
    )
    return 3 if is_expected else score_smiles_header(keys)


def _get_model_smiles_column(options: ReadOptions) -> str | None:
    return next(
        (role.name for role in options.columns or () if (role.role, role.table) == ("structure", "graphs")), None
    )


def _is_table(file: File, options: ReadOptions) -> bool:
    """Whether a `.txt` file is a table, as Excel saves one, and not in the paper's format."""
    start = file.read_start(_HEADER_BYTES).decode(file.encoding or "utf-8", errors="replace").removeprefix("\ufeff")
    return table.find_header(start, functools.partial(_score_header, options)) is not None


def _read_tables(file: File, others: Sequence[File], name: str, options: ReadOptions) -> Graphs | MoleculeTable:
    expected = "a column 'smiles' (or one named by --smiles-column), or columns 'source' and 'target'"
    expected = f"a column {options.smiles_column!r}" if options.smiles_column else expected
    rows = table.read_table(file, functools.partial(_score_header, options), expected)
    if (
        not options.smiles_column
        and (model_column := _get_model_smiles_column(options))
        and rows.find_column(model_column)
    ):
        options = dataclasses.replace(options, smiles_column=model_column)
    if options.smiles_column or _holds_molecules(rows):
        return MoleculeTable(rows, file.path.stem, options)
    # Of two files with one stem, the one with the edge table's suffix is read.
    by_stem = {
        other.path.stem.lower(): other
        for other in sorted(others, key=lambda other: other.path.suffix == file.path.suffix)
    }
    siblings = {stem: other for stem, other in by_stem.items() if stem in _TABLE_NAMES[1:]}
    graphs = read_edge_tables(rows, siblings, name, options)
    unread = [
        f"ignored: {other.title} (not a table of nodes or graphs)" for other in others if other not in siblings.values()
    ]
    return dataclasses.replace(graphs, notes=(*graphs.notes, *unread))


def _holds_molecules(rows: Table) -> bool:
    keys = list(map(normalize_column_name, rows.names))
    if (endpoint_names := find_endpoint_names(keys)) is None:
        return True
    if not score_smiles_header(keys) or set(GRAPH_NAMES).intersection(keys):
        return False
    # In a table of molecules, "source" may name a database and "target" the label.
    if not any(rows.get_text_column(name).is_text for name in endpoint_names):
        raise InputError(
            f"{rows.title}: it could be a table of molecules or of edges; pass --smiles-column for molecules, "
            "or add a column 'graph' for edges"
        )
    return True


def _list_with_siblings(path: Path) -> list[File]:
    """One file of a TU data set, or `edges.csv`, stands for the whole data set."""
    name = path.name.lower().removesuffix(".gz")

    def is_sibling(other: str) -> bool:
        if tu.is_tu_part(name):
            return tu.is_tu_part(other) and tu.get_dataset_name(other) == tu.get_dataset_name(name)
        is_other_edge_table = PurePath(other).stem == "edges" and other != name
        return other.endswith(_TABLE_SUFFIXES) and PurePath(other).stem in _TABLE_NAMES and not is_other_edge_table

    if not tu.is_tu_part(name) and name not in (f"edges{suffix}" for suffix in _TABLE_SUFFIXES):
        return list_files(path)
    siblings = [other for other in sorted(path.parent.iterdir()) if is_sibling(other.name.lower().removesuffix(".gz"))]
    return [file for sibling in siblings for file in list_files(sibling)]
