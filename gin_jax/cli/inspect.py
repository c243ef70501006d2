"""`gin-jax inspect`."""

import json
from typing import Any

import click

from gin_jax.cli.data import read_data
from gin_jax.cli.options import filter_set_options, setting_options
from gin_jax.experiments.settings import READ_SETTINGS, Settings


@click.command()
@click.argument("data")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@setting_options(*READ_SETTINGS, "positive_class", "features", "walks", "cycles", "edge_features", "rounds", "readout")
def inspect(data: str, as_json: bool, **flags: Any) -> None:
    """Say what DATA holds, and the best that any model could do on it."""
    from gin_jax.graphs.summary import summarize_graphs
    from gin_jax.graphs.task import Task
    from gin_jax.wl.bounds import describe_limits, describe_twins
    from gin_jax.wl.inputs import UniqueFeatures

    settings = Settings.parse(filter_set_options(flags) | {"data": data})
    graphs = read_data(data, settings.read_options)
    task = None if graphs.targets is None else Task.infer(graphs, settings.task, settings.positive_class)
    facts = summarize_graphs(graphs, task, settings.features)
    graphs = graphs if graphs.rejected is None else graphs[~graphs.rejected]
    encoded_targets = (
        task.encode(graphs.targets)
        if task and task.is_single_label and task.classes and graphs.targets is not None
        else None
    )
    facts["twins"] = describe_twins(graphs, encoded_targets)
    readout = settings.readout or "sum"
    limits = describe_limits(
        UniqueFeatures(graphs, settings.feature_config), encoded_targets, settings.rounds or 4, readout
    )
    if as_json:
        columns = [
            {name: getattr(role, name) for name in ("name", "role", "table", "reason")} for role in graphs.columns
        ]
        click.echo(json.dumps(facts | {"columns": columns, "readout": readout, "limits": limits}, indent=1))
        return
    for name, value in facts.items():
        text = ", ".join(f"{key}: {item}" for key, item in value.items()) if isinstance(value, dict) else value
        click.echo(f"{name.replace('_', ' '):<18}{text}")
    ceiling_title = "" if encoded_targets is None else " (highest training accuracy)"
    click.echo(f"\nGraphs told apart{ceiling_title}, with {readout} readout:")
    click.echo("depth" + "".join(f"{aggregation:>20}" for aggregation in limits))
    for depth, row in enumerate(zip(*limits.values(), strict=True)):
        cells = [f"{cell['distinct']}" + (f" ({cell['ceiling']:.4f})" if "ceiling" in cell else "") for cell in row]
        click.echo(f"{depth:>5}" + "".join(f"{cell:>20}" for cell in cells))
