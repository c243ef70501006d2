"""The `gin-jax` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import contextlib
import logging
import re
import signal
import sys
import threading
from collections.abc import Iterator, Sequence

import click

from gin_jax.cli import inspect, predict, train, wl
from gin_jax.errors import InputError


@click.group(
    commands=[
        *(train.train, train.evaluate, inspect.inspect, wl.wl, wl.expressivity),
        *(predict.predict, predict.embed, predict.explain, predict.export),
    ]
)
@click.version_option(package_name="gin-jax")
@click.help_option("-h", "--help")
def cli() -> None:
    """Graph Isomorphism Networks in JAX."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. A user's error is one line on stderr, and exit status 2."""
    log = logging.getLogger("gin_jax")
    notes = logging.StreamHandler(sys.stderr)
    log.addHandler(notes)
    log.setLevel(logging.INFO)
    log.propagate = False  # absl can add a root handler, which would repeat every message.
    try:
        with _sigterm_as_exit():
            return cli.main(arguments, "gin-jax", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        return 0
    except click.Abort:
        click.echo("interrupted", err=True)
        return 130
    except (click.ClickException, InputError, OSError) as error:
        message = error.format_message() if isinstance(error, click.ClickException) else str(error)
        click.echo("error: " + " ".join(message.splitlines()), err=True)
        return 2
    except (MemoryError, RuntimeError) as error:
        # XLA reports a failed allocation as a RuntimeError.
        if isinstance(error, RuntimeError) and not re.search(
            "RESOURCE_EXHAUSTED|[Oo]ut of memory|bad_alloc", str(error)
        ):
            raise
        click.echo(
            "error: out of memory; lower --width, --batch-size, --ensemble or --jobs, or use less data", err=True
        )
        return 2
    finally:
        log.removeHandler(notes)
        log.propagate = True


@contextlib.contextmanager
def _sigterm_as_exit() -> Iterator[None]:
    """So that a run leaves as it does after Ctrl-C, with a last checkpoint."""
    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            restore.callback(signal.signal, signal.SIGTERM, before)
        yield
