"""A trained model as a `jax.export` function, which runs with JAX alone."""

from typing import Any

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Float, Int

from gin_jax.extras import import_extra
from gin_jax.inference.trained import TrainedModel
from gin_jax.nn.batch import Batch
from gin_jax.nn.modules import get_rounds


def export_model(trained: TrainedModel) -> bytes:
    """Serialise `f(nodes, edges, senders, receivers, n_node) -> scores`, for any sizes, on CPU, CUDA and TPU.

    `nodes` and `edges` are dictionaries, as `trained.encoder(graphs)` and `trained.encoder.edges(graphs)` give them.

    Args:
        trained: The model.

    Returns:
        Bytes for `jax.export.deserialize`.

    Raises:
        InputError: The `export` extra is not installed.
    """
    import_extra("flatbuffers", "export")
    task, encoder = trained.task, trained.encoder

    def scores(
        nodes: Any,
        edges: Any,
        senders: Int[Array, " edges"],
        receivers: Int[Array, " edges"],
        n_node: Int[Array, " graphs"],
    ) -> Float[Array, "graphs outputs"]:
        graph = jraph.GraphsTuple(
            nodes, edges, receivers=receivers, senders=senders, globals=None, n_node=n_node, n_edge=None
        )
        batch = Batch.of(graph, get_rounds(trained.model))
        outputs = [
            trained.model.apply(jax.tree.map(jnp.asarray, variables), batch, train=False)
            for variables in trained.members
        ]
        return task.scores(jnp.stack(outputs), jnp).mean(axis=0)  # type: ignore[arg-type,return-value]

    num_nodes, num_edges, num_graphs = jax.export.symbolic_shape("nodes, edges, graphs")

    nodes, edges = (
        {name: jax.ShapeDtypeStruct((row_count, *rows.shape[1:]), rows.dtype) for name, rows in inputs.items()}
        for inputs, row_count in zip(encoder.create_example_inputs(), (num_nodes, num_edges), strict=True)
    )
    indices = [jax.ShapeDtypeStruct((size,), np.int32) for size in (num_edges, num_edges, num_graphs)]
    export = jax.export.export(jax.jit(scores), platforms=("cpu", "cuda", "tpu"))
    return bytes(export(nodes, edges, *indices).serialize())
