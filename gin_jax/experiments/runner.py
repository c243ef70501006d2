"""Carrying out what `train` and `eval` were asked: a list of runs, or the cells of a table."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import joblib

from gin_jax.errors import InputError
from gin_jax.experiments.experiment import Experiment, Run
from gin_jax.experiments.migration import Release, detect_release
from gin_jax.experiments.preparation import ExperimentBuilder
from gin_jax.experiments.reports import format_summary
from gin_jax.experiments.run_directory import (
    Identity,
    IdentityCompleter,
    RunDirectory,
    create_output_directory,
    read_identities,
)
from gin_jax.experiments.tables.directory import REPORT_FILE, TableDirectory, read_entries
from gin_jax.experiments.tables.estimate import estimate_seconds, format_duration
from gin_jax.experiments.tables.layout import CellKey, Entry, Request, Table
from gin_jax.training.hosts import all_hosts_agree, join_hosts, run_on_first_host

log = logging.getLogger(__name__)


def run_requests(requests: Sequence[Request], *, one_model: bool) -> None:
    out = requests[0].settings.out
    release = detect_release(read_identities(Path(out).expanduser()) if out else [])
    with _prepare(requests, [release] * len(requests), one_model=one_model) as (experiments, completers):
        work = [functools.partial(experiment.run, progress=True) for experiment in experiments]
        identities = [experiment.identity for experiment in experiments]
        what = "the model and its results" if one_model else "the results"
        run_and_save(out, experiments[0].name, identities, completers, work, what)


def run_and_save(
    out: str | None,
    name: str,
    identities: list[Identity],
    completers: Sequence[IdentityCompleter],
    work: Sequence[Callable[[Any], Run]],
    what: str,
) -> None:
    with RunDirectory(out, name, identities, completers) as directory:
        for run in directory.runs:
            print(format_summary(run.record))
        if len(directory.runs) == len(work):
            print(f"{directory.path} already holds {what} of this run, so nothing was written")
            return
        for do in work[len(directory.runs) :]:
            print(format_summary((run := do(directory.checkpoints())).record))
            directory.add(run)
    print(f"saved {what} in {directory.path}")


def run_table(table: Table, name: str) -> None:
    out = next(iter(table.picked.values())).settings.out
    earlier_directory = TableDirectory(Path(out).expanduser(), table) if out else None
    earlier = earlier_directory.finished() if earlier_directory else {}
    timings = read_entries(table.timings) if table.timings and table.timings.exists() else {}
    _log_time_estimate({cell_key: cell for cell_key, cell in table.picked.items() if cell_key not in earlier}, timings)

    releases = earlier_directory.detect_releases() if earlier_directory else [None] * len(table.picked)
    with _prepare(list(table.picked.values()), releases, one_model=False) as (experiments, completer_list):
        cells = dict(zip(table.picked, experiments, strict=True))
        completers = dict(zip(table.picked, completer_list, strict=True))
        identities = {cell_key: experiment.identity for cell_key, experiment in cells.items()}
        directory = TableDirectory(run_on_first_host(lambda: create_output_directory(out, name)), table)
        run_on_first_host(lambda: directory.check(identities, completers))
        log.info("the report grows in %s; --out %s resumes it", directory.path / REPORT_FILE, directory.path)
        finished = run_on_first_host(directory.finished)
        for number, (cell_key, experiment) in enumerate(cells.items(), 1):
            if cell_key not in finished:
                log.info("cell %d of %d: %s on %s", number, len(cells), *cell_key)
                with RunDirectory(
                    str(directory.path / cell_key.directory), name, [identities[cell_key]], [completers[cell_key]]
                ) as own:
                    if not own.runs:
                        own.add(experiment.run(own.checkpoints(), progress=True))
                run_on_first_host(functools.partial(directory.add, cell_key))
                finished = run_on_first_host(directory.finished)  # With the cells that other commands added meanwhile.
            print(format_summary(finished[cell_key] | {"data": cell_key.column, "model": cell_key.row}))
        run_on_first_host(directory.finalize_report)
    print(f"saved the report in {directory.path / REPORT_FILE}")


def _log_time_estimate(cells: Mapping[CellKey, Request], timings: Mapping[CellKey, Entry]) -> None:
    cores = joblib.cpu_count()
    seconds = [estimate_seconds(cell_key, request, timings, cores) for cell_key, request in cells.items()]
    line = f"cells to run: {len(cells)}"
    if known := [each for each in seconds if each is not None]:
        used = min(cores, next(iter(cells.values())).settings.jobs or cores)
        line += f"; expect about {format_duration(sum(known))} on {used} CPU core{'s' * (used > 1)}"
    if unmeasured_columns := [cell_key.column for cell_key, each in zip(cells, seconds, strict=True) if each is None]:
        line += (
            f"{', plus' if known else '; expect'} an unknown time for {', '.join(dict.fromkeys(unmeasured_columns))}"
        )
    log.info("%s", line)


@contextlib.contextmanager
def _prepare(
    requests: Sequence[Request], releases: Sequence[Release | None], *, one_model: bool
) -> Iterator[tuple[list[Experiment], list[IdentityCompleter]]]:
    """Read and split all data first: an error in the last run must not wait for hours of training."""
    first = requests[0].settings
    with join_hosts(first.hosts, first.host, first.coordinator):
        releases = run_on_first_host(lambda: releases)  # Only the first host has the output directory.
        pairs = zip(requests, releases, strict=True)
        requests = [request._replace(release=request.release or release) for request, release in pairs]
        builder = ExperimentBuilder(one_model=one_model)
        experiments = list(map(builder.build, requests))
        if not all_hosts_agree([experiment.identity for experiment in experiments]):
            raise InputError("the hosts were given different data or settings")
        completers: list[IdentityCompleter] = [
            functools.partial(builder.complete_identity, request, experiment.identity)
            for request, experiment in zip(requests, experiments, strict=True)
        ]
        yield experiments, completers
