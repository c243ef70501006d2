"""The one step that decides what each column is, for every format that has named columns."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from gin_jax.errors import InputError
from gin_jax.graphs import column_checks as checks
from gin_jax.graphs.columns import MISSING_KEY, Column, FeatureType, Table, TextColumn, make_missing_column_error
from gin_jax.graphs.labels import normalize_column_name
from gin_jax.graphs.options import ColumnRole, ReadOptions, Role
from gin_jax.graphs.split_columns import has_several_subset_names, is_split_column, read_splits
from gin_jax.graphs.targets import guess_target_names, read_targets, split_names

# The keys that hold each type of feature by convention. A bare array has an empty name.
STANDARD_KEYS = {
    "labels": ("label", "codes", ""),
    "attributes": ("attributes", ""),
    "weights": ("weight", "weights"),
}
REQUESTED = "as requested"
_ALL_OTHERS = "*"


@dataclasses.dataclass(frozen=True)
class Assignment:
    """What `assign_roles` read.

    Attributes:
        fields: `targets`, `target_names`, `splits`, `columns`, `notes` and other fields of `Graphs`.
        features: Node and edge fields of `Graphs`, in the row order of their tables.
        graph_features: Node fields with a row for each graph, which apply to all its nodes.
    """

    fields: dict[str, Any]
    features: dict[str, np.ndarray]
    graph_features: dict[str, np.ndarray]


def assign_roles(tables: Sequence[Table], graph_count: int, options: ReadOptions) -> Assignment:
    """Give each column of `tables` a role, and read the targets, the split and the features.

    Explicit options take precedence. Then come the target, the split, and last the features: those of
    `options.columns` for a saved model, or else each node and edge column that passes the checks.

    Raises:
        InputError: A named column is missing, or a column's values are invalid or ambiguous.
    """
    return _RoleAssigner(tables, graph_count, options).assign()


class _RoleAssigner:
    def __init__(self, tables: Sequence[Table], graph_count: int, options: ReadOptions) -> None:
        self._tables = sorted(tables, key=lambda table: ("graphs", "edges", "nodes").index(table.kind))
        self._graph_count, self._options = graph_count, options
        self._table_of = {column: table for table in self._tables for column in table.columns}
        self._roles: dict[Column, ColumnRole] = {}
        self._features: dict[Column, np.ndarray] = {}
        self._fields: dict[str, Any] = {"label_form": options.label_form}
        self._notes: list[str] = []
        self._ignores_others = _ALL_OTHERS in (options.ignore_column or ())

    def assign(self) -> Assignment:
        options = self._options
        for table in self._tables:
            for column, role in table.fixed_roles.items():
                self._set_role(column, role)
        targets = self._find_columns(options.target or (), prefer_graphs=True)
        for column in targets:
            self._set_role(column, "target")
        for column in self._find_columns([name for name in options.ignore_column or () if name != _ALL_OTHERS]):
            self._set_role(column, "ignored", REQUESTED)
        requested_features = self._find_columns(options.feature_column or ())
        for column in requested_features:
            self._set_role(column, "feature", REQUESTED)

        if options.columns is not None:
            self._read_model_features(options.columns)
        if options.target != () or not (options.columns is not None or options.standard_keys_only):
            self._read_split()
        self._read_targets(self._guess_targets() if options.target is None else targets)
        for column, table in self._table_of.items():
            if column in requested_features:
                self._add_feature(column, self._infer_feature_type(column), REQUESTED)
            elif column not in self._roles:
                self._infer_role(column, table)
        return self._build_assignment()

    def _set_role(self, column: Column, role: Role, reason: str = "", **details: Any) -> None:
        table = self._table_of[column]
        is_data = table.kind != "graphs" and column not in table.fixed_roles
        varies = is_data and checks.varies_within_graph(column, table.graph_indices)
        self._roles[column] = ColumnRole(column.name, role, table.kind, reason, varies_within_graph=varies, **details)

    def _iterate_unassigned(self) -> Iterator[tuple[Column, Table]]:
        return ((column, table) for column, table in self._table_of.items() if column not in self._roles)

    def _match_columns(self, name: str, *, prefer_graphs: bool) -> list[Column]:
        def find(table: Table) -> Column | None:
            column = table.find_column(name, name.removeprefix(f"{table.kind}."))
            return None if column in table.fixed_roles else column

        matches = [column for table in self._tables if (column := find(table))]
        in_graph_table = [column for column in matches if self._table_of[column].kind == "graphs"]
        others = [column for column in matches if column not in in_graph_table]
        return matches[:1] if prefer_graphs else others or in_graph_table

    def _find_columns(self, names: Sequence[str], *, prefer_graphs: bool = False) -> list[Column]:
        columns = []
        for name in split_names(names, lambda name: self._match_columns(name, prefer_graphs=prefer_graphs)):
            if not (matches := self._match_columns(name, prefer_graphs=prefer_graphs)):
                available = [column.name for column in self._table_of]
                raise make_missing_column_error(self._tables[0].title, name, available)
            columns += matches
        if conflicts := [column for column in columns if column in self._roles]:
            raise InputError(f"{conflicts[0].name!r} is named for two roles; it is a {self._roles[conflicts[0]].role}")
        return list(dict.fromkeys(columns))

    def _to_graph_column(self, column: Column, purpose: str) -> TextColumn:
        """Return the column with a row for each graph. Raise if the rows of a graph disagree."""
        table = self._table_of[column]
        if not isinstance(column, TextColumn):
            raise InputError(f"{column.name!r} holds features, so it cannot be the graph's {purpose}")
        if table.kind == "graphs":
            return column
        rows = checks.find_graph_rows(column, table.graph_indices, self._graph_count)
        differs = (column.keys != MISSING_KEY) & (column.keys != column.keys[rows[table.graph_indices]])
        if differs.any():
            location = column.locate_row(int(differs.argmax()))
            advice = "; --ignore-column skips the column" * (purpose == "split")
            cause = f"{column.name!r} differs within a graph, so it cannot be the graph's {purpose}{advice}"
            raise InputError(f"{location}: {cause}")
        return column.take(rows)

    def _read_split(self) -> None:
        requested = self._options.split_column
        columns = self._find_columns([requested], prefer_graphs=True) if requested else self._find_split_columns()
        if not columns:
            return
        sources = {self._to_graph_column(column, "split"): column for column in columns}
        self._fields["splits"], used = read_splits(list(sources))
        for graph_column, column in sources.items():
            if graph_column in used:
                self._set_role(column, "split")
            else:
                self._set_role(column, "ignored", "another column holds the split")

    def _find_split_columns(self) -> list[Column]:
        columns: list[Column] = []
        for column, table in list(self._iterate_unassigned()):
            if self._ignores_others or not isinstance(column, TextColumn) or not is_split_column(column):
                continue
            if table.kind == "graphs" or checks.is_graph_level(column, table.graph_indices):
                columns.append(column)
            elif table.is_file and normalize_column_name(column.name) == "split":
                columns.append(column)  # It is reported as an error, unless it is ignored explicitly.
            else:
                self._set_role(column, "ignored", f"it splits {table.kind}, not graphs")
        if self._options.target is None:
            # A column that is the target by its name, or for lack of another, may be a protein's fold or a vehicle.
            candidates = self._list_target_candidates()
            names = [column.name for column in candidates]
            target_names = names if len(names) == 1 else guess_target_names(names)
            targets = [column for column in candidates if column.name in target_names]
            return [
                column
                for column in columns
                if column not in targets or has_several_subset_names(cast(TextColumn, column))
            ]
        return columns

    def _list_target_candidates(self) -> list[Column]:
        """Return the unassigned columns that describe whole graphs, from the first table that has any."""
        for table in self._tables:
            columns = [column for column in table.columns if column not in self._roles and column not in table.declared]
            candidates: list[Column] = [
                column for column in columns if isinstance(column, TextColumn) and not checks.has_id_name(column)
            ]
            if table.kind != "graphs":
                is_usable = table.is_file and table.kind == "edges" and self._graph_count > 1
                candidates = [column for column in candidates if is_usable and _may_be_target(column, table)]
            if candidates:
                return candidates
        return []

    def _guess_targets(self) -> list[Column]:
        candidates = self._list_target_candidates()
        names = guess_target_names([column.name for column in candidates])
        targets = [column for column in candidates if column.name in names]
        if len(set(names)) < len(names):
            raise InputError(f"{self._tables[0].title}: {len(names)} columns are named {names[0]!r}")
        if not targets:
            others = [column for column in candidates if not self._explain_id(column)]
            others = others or [column for column in candidates if not checks.has_id_suffix(column)]
            targets = others if len(others) == 1 else []
        if candidates and not targets:
            listed = ", ".join(repr(column.name) for column in candidates)
            self._notes.append(f"no target was read; name it with --target, among {listed}")
        return targets

    def _read_targets(self, columns: Sequence[Column]) -> None:
        if not columns:
            return
        for column in columns:
            self._set_role(column, "target")
        targets, notes = read_targets([self._to_graph_column(column, "label") for column in columns], self._options)
        self._fields |= {"targets": targets, "target_names": tuple(column.name for column in columns)}
        self._notes += notes

    def _read_model_features(self, roles: Sequence[ColumnRole]) -> None:
        for field in dict.fromkeys(role.field for role in roles if role.field):
            expected = [role for role in roles if role.field == field]
            feature_type = cast(FeatureType, field.partition("_")[2])
            for column in self._match_model_features(expected, feature_type):
                self._add_feature(column, feature_type)

    def _match_model_features(self, expected: Sequence[ColumnRole], feature_type: FeatureType) -> list[Column]:
        tables = {table.kind: table for table in self._tables}
        matches = [tables[role.table].find_column(role.name) if role.table in tables else None for role in expected]
        if all(role.name for role in expected) and None not in matches:
            return cast(list[Column], matches)
        table, has_names = tables.get(expected[0].table), bool(expected[0].name)
        if table and (not has_names or not any(matches)):
            columns = [column for column in table.columns if column not in self._roles]
            same_type = [column for column in columns if self._infer_feature_type(column) == feature_type]
            standard = [column for column in same_type if _has_standard_name(column, feature_type)]
            if standard and (not has_names or not table.is_file):
                return standard
            if not has_names:
                return [column for column in same_type if not self._explain_exclusion(column, table)]
        if not has_names or (feature_type == "weights" and not (table and table.is_file)):
            return []  # In memory, an edge without a weight has weight 1.
        missing = expected[matches.index(None)]
        if missing.table not in tables:
            raise InputError(f"{self._tables[0].title}: the model needs {missing.table}.csv, with {missing.name!r}")
        if not len(tables[missing.table].graph_indices):
            return []
        raise make_missing_column_error(tables[missing.table].title, missing.name, tables[missing.table].names)

    def _infer_role(self, column: Column, table: Table) -> None:
        options = self._options
        if options.standard_keys_only and not table.is_file:
            if column in table.declared:
                self._add_feature(column, self._infer_feature_type(column))
            else:
                self._set_role(column, "ignored", "it is not a standard key")
        elif options.columns is not None:
            self._set_role(column, "ignored", "the model does not use it")
        elif self._ignores_others:
            self._set_role(column, "ignored", REQUESTED)
        elif exclusion := self._explain_exclusion(column, table):
            self._set_role(column, *exclusion)
        else:
            try:
                self._add_feature(column, self._infer_feature_type(column))
            except InputError as error:
                if column in table.declared:
                    raise
                if table.is_file:
                    raise InputError(f"{error}; --ignore-column skips the column") from error
                self._set_role(column, "ignored", str(error))

    def _explain_exclusion(self, column: Column, table: Table) -> tuple[Role, str] | None:
        """Return the role and the reason if the column is not a feature by default."""
        if reason := self._explain_id(column):
            return "id", reason
        if table.kind == "graphs":
            return "ignored", "it describes whole graphs"
        if column in table.declared or self._graph_count < 2 or not checks.is_graph_level(column, table.graph_indices):
            return None
        if (column.keys == column.keys[:1]).all():
            return "ignored", "it is constant"
        return "ignored", "it is constant within each graph, so it may repeat the target"

    def _explain_id(self, column: Column) -> str:
        table = self._table_of[column]
        feature_type = self._infer_feature_type(column)
        has_standard_name = _has_standard_name(column, feature_type)
        if column in table.declared and has_standard_name and column.name != "label":
            return ""
        if checks.has_id_name(column):
            return "its name is that of an identifier"
        if self._graph_count > 1 and checks.is_local_id(column, table.graph_indices, is_label=feature_type == "labels"):
            return "it is unique to each row" if checks.is_unique_to_rows(column) else "no two graphs share its values"
        if not has_standard_name and checks.is_row_counter(column, table.graph_indices):
            return "it counts rows"
        return ""

    def _infer_feature_type(self, column: Column) -> FeatureType:
        key = normalize_column_name(column.name)
        if key == "weight" and self._table_of[column].kind == "edges":
            return "weights"
        if key == "type" or (key == "label" and isinstance(column, TextColumn)):
            return "labels"
        return column.infer_feature_type(self._options.label_form)

    def _add_feature(self, column: Column, feature_type: FeatureType, reason: str = "") -> None:
        table = self._table_of[column]
        table.find_column(column.name)  # A model finds its features by name, so a duplicate name is an error.
        values = column.to_labels(self._options.label_form) if feature_type == "labels" else column.to_attributes()
        field = f"{'edge' if table.kind == 'edges' else 'node'}_{feature_type}"
        role: Role = "weight" if feature_type == "weights" else "feature"
        self._set_role(column, role, reason, field=field, width=values.shape[1])
        self._features[column] = values

    def _build_assignment(self) -> Assignment:
        # A field's columns are in the order of their roles, and those of the graph table come last.
        ordered = sorted(self._features, key=lambda column: self._table_of[column].kind == "graphs")
        arrays: dict[bool, dict[str, list[np.ndarray]]] = {False: defaultdict(list), True: defaultdict(list)}
        for column in ordered:
            role = self._roles[column]
            arrays[role.table == "graphs"][str(role.field)].append(self._features[column])
        features, graph_features = (
            {field: np.hstack(blocks) for field, blocks in arrays[is_graph_table].items()}
            for is_graph_table in (False, True)
        )
        others = [column for column in self._table_of if column not in self._features]
        columns = tuple(self._roles[column] for column in (*others, *ordered))
        return Assignment(self._fields | {"columns": columns, "notes": tuple(self._notes)}, features, graph_features)


def _may_be_target(column: Column, table: Table) -> bool:
    """A column with a target's name stays a candidate despite many typing errors, so that they are reported."""
    has_target_name = bool(guess_target_names([column.name]))
    return checks.is_graph_level(column, table.graph_indices, tolerant=has_target_name)


def _has_standard_name(column: Column, feature_type: FeatureType) -> bool:
    return normalize_column_name(column.name) in STANDARD_KEYS[feature_type]
