"""Loading data for a command."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gin_jax.errors import InputError

if TYPE_CHECKING:
    from gin_jax.graphs.collection import Graphs


def read_data(data: str, options: Mapping[str, Any]) -> Graphs:
    """Load the data, and log what was read."""
    from gin_jax.datasets.loading import load, log_collection

    graphs = load(data, **options)
    log_collection(graphs)
    return graphs


def pick_graph(graphs: Graphs, number: int) -> Graphs:
    if number >= len(graphs):
        raise InputError(f"{graphs.name} has the graphs 0 to {len(graphs) - 1}, not {number}")
    if graphs.rejected is not None and graphs.rejected[number]:
        raise InputError(f"graph {number} of {graphs.name} is a molecule that RDKit rejects")
    return graphs[number]
