"""`gin-jax wl` and `gin-jax expressivity`."""

import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gin_jax.cli.options import filter_set_options, setting_options
from gin_jax.errors import InputError

if TYPE_CHECKING:
    from gin_jax.graphs.collection import Graphs

_COLOURS_SHOWN = 12


@click.command()
@click.argument("a")
@click.argument("b")
@click.option("--k", "-k", type=click.Choice([1, 3]), default=1, help="1-WL colours nodes; 3-WL colours pairs of them.")
@click.option("--rounds", type=click.IntRange(0), help="Stop after this many rounds; by default, when nothing changes.")
@click.option("--edge-labels", is_flag=True, help="Edges with different labels differ.")
@click.option("--seconds", type=click.FloatRange(0), default=10.0, help="Time for the exact test.", show_default=True)
@click.option("--draw", type=click.Path(dir_okay=False), help="Draw the last round's colours in this picture file.")
@click.option("--colour", type=int, help="The colour whose rooted subtree is drawn.")
@setting_options("multigraph", "directed", "encoding", "smiles_column", "keep_salts", "feature_column", "ignore_column")
def wl(
    a: str,
    b: str,
    k: int,
    rounds: int | None,
    edge_labels: bool,
    seconds: float,
    draw: str | None,
    colour: int | None,
    **flags: Any,
) -> None:
    """Run the Weisfeiler-Lehman test on two graphs, round by round.

    A and B are files of one graph, or DATA:N for graph N of any data set, counting from 0.
    """
    from gin_jax.wl.comparison import as_pair, compare

    if draw and k != 1:
        raise InputError("--draw shows the colours of nodes, so it needs --k 1")
    first, second = (_one_graph(side, filter_set_options(flags)) for side in (a, b))
    comparison = compare(first, second, k, rounds, edge_labels=edge_labels, seconds=seconds)
    for number, counts in enumerate(comparison.counts):
        click.echo(f"round {number}: {len(counts[0] | counts[1])} colours (colour × {'nodes' if k == 1 else 'pairs'})")
        # Colours that differ come first.
        order = sorted(counts[0] | counts[1], key=lambda item: (counts[0][item] == counts[1][item], item))
        for side, count in zip("AB", counts, strict=True):
            click.echo(f"  {side}  {_histogram(count, order)}")
    click.echo(comparison)
    if draw:
        from gin_jax.wl.drawing import draw_test

        last = len(comparison.counts) - 1
        draw_test(draw, as_pair(first, second), max(last, 1) if rounds is None else rounds, colour, edge_labels)


@click.command()
@click.argument("directory", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
def expressivity(directory: Path | None) -> None:
    """Print how many pairs of hard graphs each WL test and each model cannot tell apart.

    DIRECTORY holds graph8c.g6, sr25.g6, EXP.zip, CEXP.zip and brec_pairs.g6. CSL is generated.
    """
    from gin_jax.evaluation.expressivity import FILES, load_benchmarks, table

    def show(title: str, cells: list[Any]) -> None:
        click.echo(f"| {title:<28} |" + "".join(f" {cell:>10{',' * isinstance(cell, int)}} |" for cell in cells))

    benchmarks = load_benchmarks(directory)
    if missing := [file for name, file in FILES.items() if name not in benchmarks]:
        click.echo(f"not found, so left out: {', '.join(missing)}", err=True)
    show("tied pairs", list(benchmarks))
    show("---", ["--:"] * len(benchmarks))
    show("pairs in all", [benchmark.num_pairs for benchmark in benchmarks.values()])
    for method, ties in table(benchmarks):
        show(method, ties)


def _one_graph(source: str, options: dict[str, Any]) -> Graphs:
    from gin_jax.cli.data import pick_graph
    from gin_jax.datasets.loading import load

    options = options | {"standard_keys_only": True}
    if not Path(source).exists() and (match := re.fullmatch(r"(.+):(\d+)", source)):
        return pick_graph(load(match[1], target=(), **options), int(match[2]))
    graphs = load(source, target=(), **options)
    if len(graphs) > 1:
        raise InputError(f"{source} holds {len(graphs)} graphs: pick one, as in {source}:0")
    return pick_graph(graphs, 0)


def _histogram(count: Counter[int], order: list[int]) -> str:
    shown = "  ".join(f"{colour}×{count[colour]}" for colour in order[:_COLOURS_SHOWN])
    return shown + ("  …" if len(order) > _COLOURS_SHOWN else "")
