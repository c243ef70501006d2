"""The commands that use a saved model: `predict`, `embed`, `explain` and `export`."""

import dataclasses
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gin_jax.cli.data import pick_graph, read_data
from gin_jax.cli.options import filter_set_options, setting_options
from gin_jax.experiments.settings import FILE_SETTINGS
from gin_jax.spreadsheet import write_csv

if TYPE_CHECKING:
    from gin_jax.graphs.collection import Graphs
    from gin_jax.inference.predictor import Shapes
    from gin_jax.inference.trained import TrainedModel

log = logging.getLogger(__name__)

_directory = click.argument("directory", type=click.Path(exists=True, file_okay=False))


def _data[Command: Callable[..., Any]](command: Command) -> Command:
    command = setting_options(*FILE_SETTINGS)(command)
    return click.option("--data", required=True, help="A known name, or a file, zip or directory.")(command)


@click.command()
@_directory
@_data
def predict(directory: str, data: str, **flags: Any) -> None:
    """Print CSV with a row for each input graph, from the model saved in DIRECTORY."""
    from gin_jax.datasets.loading import load_in_chunks, log_collection
    from gin_jax.inference.prediction_table import build_prediction_table

    trained = _load(directory)
    shapes: Shapes = {}
    if trained.task.positive_class is not None:
        log.info("%s", trained.task)
    for index, graphs in enumerate(load_in_chunks(data, **trained.read_options | filter_set_options(flags))):
        log_collection(dataclasses.replace(graphs, columns=()) if index else graphs)
        header, rows = build_prediction_table(
            trained.task, graphs, trained.member_scores(_clear_rejected(graphs), shapes)
        )
        write_csv(sys.stdout, None if index else header, rows)
        sys.stdout.flush()


@click.command()
@_directory
@_data
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The .npy file to write.")
@click.option("--nodes", is_flag=True, help="A row for each node, in input order, instead of for each graph.")
def embed(directory: str, data: str, out: Path, nodes: bool, **flags: Any) -> None:
    """Save embeddings from the model in DIRECTORY. A rejected molecule's row is NaN."""
    import numpy as np

    trained, graphs = _open(directory, data, flags)
    embeddings = (trained.embed_nodes if nodes else trained.embed_graphs)(_clear_rejected(graphs))
    if not nodes and graphs.rejected is not None:
        embeddings[graphs.rejected] = np.nan
    with out.open("wb") as file:
        np.save(file, embeddings)
    click.echo(f"saved {embeddings.shape[0]} rows of {embeddings.shape[1]} in {out}", err=True)


@click.command()
@_directory
@_data
@click.option("--graph", "number", type=click.IntRange(0), default=0, help="Which graph, counting from 0.")
@click.option("--draw", type=click.Path(dir_okay=False), help="Also draw the shares in this picture file.")
def explain(directory: str, data: str, number: int, draw: str | None, **flags: Any) -> None:
    """Print CSV with each node's share in one graph's logits or predicted values."""
    trained, graphs = _open(directory, data, flags)
    graph, task = pick_graph(graphs, number), trained.task
    header = ["node", *(f"share_{subject}" for subject in task.output_names)]
    digits = task.significant_digits
    rows = (
        [node, *(f"{share:.{digits}g}" for share in shares)] for node, shares in enumerate(trained.node_shares(graph))
    )
    write_csv(sys.stdout, header, rows)
    if draw:
        from gin_jax.inference.attribution import draw_shares

        draw_shares(draw, trained, graph)


@click.command()
@_directory
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The file to write.")
def export(directory: str, out: Path) -> None:
    """Export the model in DIRECTORY for jax.export.deserialize, to run without gin-jax."""
    from gin_jax.inference.serialization import load_model
    from gin_jax.training.export import export_model

    out.write_bytes(export_model(load_model(directory)))


def _load(directory: str) -> TrainedModel:
    from gin_jax.backend import describe_devices
    from gin_jax.inference.serialization import load_model

    trained = load_model(directory)
    log.info("%s", describe_devices())
    return trained


def _open(directory: str, data: str, flags: dict[str, Any]) -> tuple[TrainedModel, Graphs]:
    trained = _load(directory)
    return trained, read_data(data, trained.read_options | filter_set_options(flags) | {"target": ()})


def _clear_rejected(graphs: Graphs) -> Graphs:
    """Rejected inputs run as the empty graphs that they are; their rows are blanked afterwards."""
    return dataclasses.replace(graphs, rejected=None)
