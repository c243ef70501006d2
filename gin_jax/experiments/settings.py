"""Every setting of a run. Each has one name: a field here, a key in a TOML file, and a flag."""

import difflib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from gin_jax.errors import InputError
from gin_jax.graphs.options import FeatureKind, Readout

if TYPE_CHECKING:
    from gin_jax.graphs.features import FeatureConfig

ModelName = Literal[
    "gin-0", "gin-eps", "sum-1-layer", "mean-mlp", "mean-1-layer", "max-mlp", "max-1-layer", "gcn", "graphsage",
    "wl-kernel", "wl-oa-kernel", "no-edges",
]  # fmt: skip


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


Integer = Annotated[int, BeforeValidator(_reject_boolean)]
Real = Annotated[float, BeforeValidator(_reject_boolean)]

DEFAULT_FOLDS = 10
# The settings that a grid may vary. The others decide what is compared, or where it runs.
TUNABLE = (
    *("features", "rounds", "width", "eps", "readout", "dropout"),
    *("batch_size", "epochs", "steps_per_epoch", "learning_rate", "halve_every"),
    *("degree_bins", "walks", "cycles", "edge_features", "edge_weights", "node_dropout", "residual", "virtual_node"),
)
READ_SETTINGS = (
    *("data_dir", "target", "task", "smiles_column", "split_column", "feature_column", "ignore_column", "encoding"),
    *("keep_na", "label_form", "graphml_defaults", "keep_salts", "chirality", "directed", "multigraph"),
)
# The read settings that describe one file, so a saved model does not apply its own to new files.
FILE_SETTINGS = ("data_dir", "encoding", "smiles_column", "ignore_column")
# The settings that results and saved models leave out.
RUNTIME_SETTINGS = ("data_dir", "jobs", "together", "hosts", "host", "coordinator", "out")


class Settings(BaseModel):
    """None means that the recipe for the protocol and the data decides (`gin_jax.experiments.defaults`)."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    data: str = Field("generated", description="A known name, or a file, zip or directory.")
    data_dir: list[str] | None = Field(
        None, description="A directory with local copies of known data sets or splits; repeat it for several."
    )
    target: list[str] | None = Field(None, description="A table's label column; repeat it, or use commas, for several.")
    smiles_column: str | None = Field(None, description="The column that holds the molecules.")
    split_column: str | None = Field(None, description="The column that holds the data's own split, or fold numbers.")
    feature_column: list[str] | None = Field(
        None, description="Use this column as a feature, whatever is inferred; repeat it for several."
    )
    ignore_column: list[str] | None = Field(
        None, description="Do not use this column; repeat it for several. '*' stands for all that are not named."
    )
    encoding: str | None = Field(None, description="The encoding of text files, such as cp1252; by default UTF-8.")
    keep_na: bool = Field(False, description="In a text target, NA, null and ? are classes, not missing values.")
    label_form: Literal["normalized", "lower-case", "verbatim"] = Field(
        "normalized", description="How node and edge labels are compared."
    )
    graphml_defaults: bool = Field(True, description="Apply the default values of GraphML keys.")
    keep_salts: bool | None = Field(
        None, description="Keep counter-ions and solvents. By default: only for a data set known by name."
    )
    chirality: Literal["cip", "canonical", "written"] = Field(
        "cip",
        description="The stereocentre feature: R or S, the canonical SMILES' tag, or (as in OGB) the written tag.",
    )
    directed: bool = Field(False, description="A row of an edge table is one direction, not both.")
    multigraph: bool = Field(False, description="Keep repeated edges.")
    features: FeatureKind = Field("auto", description="What the model is told about each node.")

    degree_bins: bool | None = Field(
        None,
        description="Bin degrees from 8 up. By default: if there are hubs, and no features or model are named.",
    )
    walks: Integer = Field(
        0, ge=0, le=256, description="Add random-walk return probabilities for up to this many steps."
    )
    cycles: Annotated[Literal[0, 3, 4, 5, 6, 7, 8, 9, 10], BeforeValidator(_reject_boolean)] = Field(
        0, description="Add counts of the cycles through each node, up to this length."
    )
    edge_features: bool | None = Field(
        None, description="Use edge labels and attributes (GINE). By default: if there are any and no model is named."
    )
    edge_weights: bool | None = Field(
        None, description="Multiply messages by edge weights. By default: if there are any and no model is named."
    )
    scale_weights: bool = Field(True, description="Divide edge weights by their mean magnitude in training.")
    task: Literal["auto", "classification", "regression"] = Field(
        "auto", description="By default, inferred where the labels leave no doubt."
    )
    positive_class: str | None = Field(
        None, description="The positive one of two classes. By default: by its name, or else the rarer."
    )
    loss: Literal["squared", "absolute"] | None = Field(
        None, description="The regression loss: absolute if the metric is mae, else squared."
    )
    metric: Literal["accuracy", "roc-auc", "average-precision", "rmse", "mae"] | None = Field(
        None, description="What is reported; by default one that suits the task."
    )
    pick_by: Literal["metric", "loss"] | None = Field(
        None,
        description="What picks the epoch on a validation split: the loss, unless a model or a metric is named.",
    )

    model: ModelName | None = Field(None, description="The model; by default gin-0.")
    rounds: Integer | None = Field(
        None, ge=1, le=100, description="Rounds of message passing: 4; a kernel tries 1 to 6."
    )
    width: Integer = Field(64, ge=1, le=8192, description="Width of the node states.")
    eps: Real = Field(0.0, description="ε: frozen at this value, or for gin-eps its first value.")
    readout: Readout | None = Field(
        None, description="How node states pool into a graph's; sqrt is their sum over the root of their number."
    )
    dropout: Real | None = Field(
        None, ge=0, lt=1, description="Dropout on each depth's logits: 0; 0.5 if a named model classifies."
    )
    node_dropout: Real = Field(0.0, ge=0, lt=1, description="Dropout on node states. Training cannot then be folded.")
    residual: bool = Field(False, description="Add each layer's input to its output.")
    virtual_node: bool = Field(False, description="Add a node that is joined to all others. It cannot be folded.")
    renormalize: bool | None = Field(
        None, description="Normalize with the running statistics in training too. By default: at batch size 1."
    )
    dtype: Literal["float32", "bfloat16"] = Field("float32", description="The type of node states and of products.")
    ensemble: Integer | None = Field(
        None,
        ge=1,
        le=100,
        description="Average this many models, each from its own seed: 1, or 3 for a small data set.",
    )

    protocol: Literal["holdout", "paper"] = Field(
        "holdout", description="Pick the epoch on a validation split, or as the paper does, on the held-out folds."
    )
    split: str = Field(
        "auto",
        description="auto (the data's own, else grouped), stratified, random, twins, scaffold, errica, or a file.",
    )
    split_balance: Literal["full", "groups", "none"] = Field(
        "full", description="The rules that a validation split follows; only results of earlier releases need fewer."
    )
    folds: Integer | None = Field(None, ge=2, description="Folds of cross-validation: 10, or one fixed scaffold split.")
    batch_size: Integer = Field(32, ge=1, description="Graphs in a batch.")
    epochs: Integer | None = Field(
        None,
        ge=1,
        le=100_000,
        description="Epochs: 30; for a named model or regression 100, or 40 on molecules; 350 in the paper's recipe.",
    )
    steps_per_epoch: Integer | None = Field(
        None, ge=1, le=1_000_000, description="Draw this many random batches an epoch, instead of making passes."
    )
    learning_rate: Real | None = Field(
        None, gt=0, description="Adam's first learning rate: 0.003; 0.01 for a named model or regression."
    )
    halve_every: Integer | None = Field(None, ge=1, description="Halve the learning rate after this many epochs.")
    seed: Integer = Field(0, ge=0, lt=2**31, description="Decides folds, first weights, batches and dropout.")

    batching: Literal["auto", "plain"] = Field("auto", description="Fold batches where that is exact, or never.")
    jobs: Integer | None = Field(None, ge=1, description="Folds to train at once; by default one for each core.")
    devices: Integer = Field(1, ge=1, description="Devices that share each batch, or with --together the models.")
    together: bool | None = Field(
        None, description="Train folds, ensembles and grid points at once under vmap. By default: on an accelerator."
    )
    hosts: Integer = Field(1, ge=1, description="Machines that each run this command. They use all their devices.")
    host: Integer | None = Field(None, ge=0, description="This machine's number, from 0. Host 0 writes the files.")
    coordinator: str | None = Field(None, description="ADDRESS:PORT of host 0. A TPU pod or Slurm supplies it.")
    out: str | None = Field(
        None, description="The directory for results, and to resume from; by default a new one under runs/."
    )

    @field_validator("positive_class", mode="before")
    @classmethod
    def _convert_to_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, int | float) else value

    @field_validator("data_dir", "target", "feature_column", "ignore_column", mode="before")
    @classmethod
    def _one_or_more(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @property
    def is_kernel(self) -> bool:
        return self.model in ("wl-kernel", "wl-oa-kernel", "no-edges")

    @property
    def feature_config(self) -> FeatureConfig:
        from gin_jax.graphs.features import FeatureConfig  # It imports Numba, which `--help` does not need.

        switches = {name: bool(getattr(self, name)) for name in ("edge_features", "edge_weights", "degree_bins")}
        return FeatureConfig(self.features, self.walks, self.cycles, scale_weights=self.scale_weights, **switches)

    @property
    def read_options(self) -> dict[str, Any]:
        """The keyword arguments of `gin_jax.load`."""
        return self.model_dump(include=set(READ_SETTINGS))

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str = "") -> Self:
        """Check settings, and report the first error in one line that begins with `source`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first_error = error.errors()[0]
            name = str(first_error["loc"][0])
            if first_error["type"] == "extra_forbidden":
                close = difflib.get_close_matches(name, cls.model_fields, n=1)
                cause = f"unknown setting {name!r}" + (f"; did you mean {close[0]!r}?" if close else "")
            else:
                cause = f"{name.replace('_', '-')} cannot be {first_error['input']!r}: {first_error['msg']}"
            raise InputError(source + cause) from None

    def to_json(self) -> dict[str, Any]:
        """What a saved model or result records: all but where and how widely it ran."""
        return self.model_dump(exclude=set(RUNTIME_SETTINGS))

    def replace(self, **changes: Any) -> Self:
        return self.parse(self.model_dump(exclude_unset=True) | changes)
