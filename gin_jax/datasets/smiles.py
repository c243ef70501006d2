"""A table with a column of SMILES."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gin_jax.errors import InputError
from gin_jax.graphs.collection import Graphs
from gin_jax.graphs.columns import Table, TextColumn
from gin_jax.graphs.labels import normalize_column_name
from gin_jax.graphs.molecules import from_smiles
from gin_jax.graphs.named_features import add_graph_features
from gin_jax.graphs.options import ReadOptions
from gin_jax.graphs.roles import assign_roles
from gin_jax.graphs.smiles_parsing import parse_smiles

_MAX_REPORTED_ROWS = 50


def score_smiles_header(keys: Sequence[str]) -> int:
    """Score exact names highest, and long ones lowest, since a title can mention SMILES too."""
    if "smiles" in keys:
        return 3
    return max((2 if len(key.split()) <= 2 else 1 for key in keys if "smiles" in key or key == "mol"), default=0)


class MoleculeTable:
    """A table whose columns have their roles. The molecules are parsed on demand."""

    def __init__(self, table: Table, name: str, options: ReadOptions) -> None:
        self._table, self._name, self._options = table, name, options.molecule_options
        self._column = _find_smiles_column(table, options.smiles_column)
        self._smiles = self._column.to_list()
        table.fixed_roles[self._column] = "structure"
        self._assignment = assign_roles([table], len(self._smiles), options)
        self.columns = self._assignment.fields["columns"]
        molecules = parse_smiles(self._smiles, self._options)
        if len(self._smiles) > 1 and all(molecule is None for molecule, _ in molecules):
            cause = f"RDKit rejects {self._smiles[0][:80]!r}, and every other cell of {self._column.name!r}"
            raise table.make_error(0, f"{cause}; --smiles-column names another column")

    def __len__(self) -> int:
        return len(self._smiles)

    def read_all(self) -> Graphs:
        graphs = self._read_rows(slice(0, None), **self._assignment.fields)
        if graphs.targets is not None:
            graphs.targets[graphs.rejected] = np.nan if graphs.targets.dtype.kind == "f" else ""
        return graphs

    def iterate_chunks(self, size: int) -> Iterator[Graphs]:
        """Yield the molecules without their targets, `size` at a time."""
        return (
            self._read_rows(slice(start, start + size), columns=self.columns) for start in range(0, len(self), size)
        )

    def _read_rows(self, rows: slice, **fields: Any) -> Graphs:
        graphs = from_smiles(
            self._smiles[rows], self._options, name=self._name, lines=self._table.lines[rows], **fields
        )
        rejected_rows = rows.start + np.flatnonzero(np.asarray(graphs.rejected))
        notes = [
            f"{self._column.locate_row(row)}: RDKit rejects {self._smiles[row][:80]!r}"
            for row in rejected_rows[:_MAX_REPORTED_ROWS]
        ]
        if len(other_lines := self._table.lines[rejected_rows[_MAX_REPORTED_ROWS:]]):
            notes.append(f"and the molecules of lines {', '.join(map(str, other_lines))}")
        graph_features = {field: values[rows] for field, values in self._assignment.graph_features.items()}
        return add_graph_features(dataclasses.replace(graphs, notes=(*graphs.notes, *notes)), graph_features)


def _find_smiles_column(table: Table, requested: str | None) -> TextColumn:
    if requested or table.find_column("smiles"):
        return table.get_text_column(requested or "smiles")
    names = [name for name in table.names if "smiles" in normalize_column_name(name)] or ["mol"]
    if len(names) > 1:
        cause = f"both {names[0]!r} and {names[1]!r} could hold the molecules; choose one with --smiles-column"
        raise InputError(f"{table.title}: {cause}")
    return table.get_text_column(names[0])
