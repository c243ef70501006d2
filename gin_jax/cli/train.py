"""`gin-jax train` and `gin-jax eval`."""

import logging
from typing import Any

import click

from gin_jax.cli.data import read_data
from gin_jax.cli.options import filter_set_options, setting_options
from gin_jax.errors import InputError
from gin_jax.experiments.config import build_requests, read_config
from gin_jax.experiments.settings import FILE_SETTINGS, READ_SETTINGS

log = logging.getLogger(__name__)


@click.command()
@click.argument("config", required=False)
@setting_options()
def train(config: str | None, **flags: Any) -> None:
    """Fit one model, picking its epoch on a validation split, and save it.

    CONFIG is a TOML file, the name of a shipped one, or a results.json to repeat. Flags override it.
    """
    read = read_config(config)
    if read.is_table:
        raise InputError(f"{config} is a table, which is for eval; train fits one model")
    if len(requests := build_requests(read, filter_set_options(flags))) > 1:
        raise InputError(
            f"{config} lists several data sets or models, but train fits one: pick with --data and --model"
        )
    from gin_jax.experiments.runner import run_requests

    run_requests(requests, one_model=True)


@click.command("eval")
@click.argument("config", required=False)
@click.option(
    "--from", "saved", type=click.Path(exists=True, file_okay=False), help="Score this saved model on --data."
)
@click.option("--rows", multiple=True, help="Run only these rows of a table; use commas for several.")
@click.option("--columns", multiple=True, help="Run only these columns of a table; use commas for several.")
@setting_options()
def evaluate(
    config: str | None, saved: str | None, rows: tuple[str, ...], columns: tuple[str, ...], **flags: Any
) -> None:
    """Cross-validate, or score on the data set's own split.

    CONFIG is a TOML file, the name of a shipped one, or a results.json to repeat. Flags override it.
    It can list several data sets and models, and a grid, or be a table such as table1.
    """
    read = read_config(None if saved else config)
    if (rows or columns) and not read.is_table:
        raise InputError("--rows and --columns pick from a config that is a table, such as table1")
    if saved:
        _score_saved(saved, config, filter_set_options(flags))
    elif read.is_table:
        from gin_jax.experiments.table_config import read_table

        table = read_table(read, filter_set_options(flags), rows, columns)
        from gin_jax.experiments.runner import run_table

        run_table(table, read.path.stem)
    else:
        requests = build_requests(read, filter_set_options(flags))
        from gin_jax.experiments.runner import run_requests

        run_requests(requests, one_model=False)


def _score_saved(saved: str, config: str | None, flags: dict[str, Any]) -> None:
    if (
        config
        or "data" not in flags
        or flags.keys() - {"data", "target", "metric", "out", "split_column", *FILE_SETTINGS}
    ):
        allowed = ", ".join(
            f"--{name.replace('_', '-')}" for name in ("target", "metric", "out", "split_column", *FILE_SETTINGS)
        )
        raise InputError(f"--from needs --data, and takes only these besides: {allowed}")
    from gin_jax.backend import describe_devices
    from gin_jax.experiments.experiment import score_model
    from gin_jax.experiments.runner import run_and_save
    from gin_jax.graphs.targets import select_targets
    from gin_jax.inference.serialization import load_model

    trained = load_model(saved)
    options = trained.read_options | {name: value for name, value in flags.items() if name in READ_SETTINGS}
    if "target" not in flags:
        options["target"] = trained.task.names if trained.settings.get("target") else None
    graphs = read_data(flags["data"], options)
    if len(graphs.target_names) > 1 and set(graphs.target_names) == set(trained.task.names):
        graphs = select_targets(graphs, trained.task.names)  # The columns may be in another order.
    log.info("%s", describe_devices())
    run = score_model(trained, graphs, flags.get("metric"))
    identity = {"command": "eval --from", "data": run.record["checksum"], "score": run.record["mean"]}
    run_and_save(flags.get("out"), graphs.name, [identity], [dict], [lambda _: run], "the results")
