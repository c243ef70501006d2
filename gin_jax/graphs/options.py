"""The options for reading graphs, and the role that reading assigns to each column."""

import dataclasses
from collections.abc import Sequence
from typing import Literal, NamedTuple

from gin_jax.errors import InputError
from gin_jax.graphs.labels import LabelForm

Role = Literal["id", "structure", "feature", "target", "split", "weight", "ignored"]
TableKind = Literal["graphs", "nodes", "edges"]
TaskChoice = Literal["auto", "classification", "regression"]
FeatureKind = Literal["auto", "label", "degree", "constant", "attributes", "label+attributes"]
Readout = Literal["sum", "mean", "max", "sqrt"]
Chirality = Literal["cip", "canonical", "written"]


@dataclasses.dataclass(frozen=True)
class ColumnRole:
    """How one table column, GraphML key, NetworkX attribute or `GraphsTuple` entry is used.

    Attributes:
        name: The name in the input. A bare array has an empty name.
        role: What the column is used for.
        table: Whether it has a row for each graph, node or edge.
        reason: Why it is not a feature, if that was inferred.
        field: For a feature or weight, the field of `Graphs` that holds it.
        width: How many columns of that field it fills.
        varies_within_graph: Whether the rows of some graph differ.
    """

    name: str
    role: Role
    table: TableKind
    reason: str = ""
    field: str | None = None
    width: int = 1
    varies_within_graph: bool = False


class MoleculeOptions(NamedTuple):
    """The options that decide which graph a SMILES string becomes."""

    keep_salts: bool = False
    chirality: Chirality = "cip"


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keyword arguments of `load` and `as_graphs`. A column name can be qualified, as in `nodes.label`.

    Attributes:
        target: The target columns; `()` reads none. By default, a conventional name or the only candidate.
        task: "classification" accepts targets that mix text and numbers, and keeps decimal codes as text.
        multigraph: Keep repeated edges. Otherwise they are dropped, and counted in `repeats_dropped`.
        directed: A row of an edge table, or of OGB's layout, is one direction and not both.
        encoding: The encoding of text files; by default UTF-8.
        smiles_column: The column that holds the molecules.
        split_column: The column that holds the split.
        feature_column: Columns that are features, whatever would be inferred.
        ignore_column: Columns that are not used. "*" stands for all that are not otherwise named or the target.
        keep_na: In a text target, `NA`, `null`, `?` and the like are classes, not missing values.
        keep_salts: Keep counter-ions and solvents. By default, only for a data set that is known by name.
        chirality: The stereocentre feature: the CIP label, the tag in the canonical SMILES, or the tag as written.
        label_form: How node and edge labels are compared; see `normalize_label`.
        graphml_defaults: Apply the `<default>` of GraphML keys.
        columns: The roles stored with a model. Its features are then read by name, and none is inferred.
        standard_keys_only: Of NetworkX and GraphML attributes, read exactly `label`, `attributes` and `weight`.
    """

    target: Sequence[str] | None = None
    task: TaskChoice = "auto"
    multigraph: bool = False
    directed: bool = False
    encoding: str | None = None
    smiles_column: str | None = None
    split_column: str | None = None
    feature_column: Sequence[str] | None = None
    ignore_column: Sequence[str] | None = None
    keep_na: bool = False
    keep_salts: bool | None = None
    chirality: Chirality = "cip"
    label_form: LabelForm = "normalized"
    graphml_defaults: bool = True
    columns: Sequence[ColumnRole] | None = None
    standard_keys_only: bool = False

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"encoding cannot be {self.encoding!r}: use a name such as cp1252 or utf-16") from None
        for name in ("target", "feature_column", "ignore_column", "columns"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))

    @property
    def molecule_options(self) -> MoleculeOptions:
        return MoleculeOptions(bool(self.keep_salts), self.chirality)
