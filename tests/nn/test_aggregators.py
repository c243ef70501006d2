import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import make_graphs

from gin_jax import pad, to_graphs_tuple
from gin_jax.nn import Hop, aggregate, segment_sum
from gin_jax.nn.batch import Batch


def test_sqrt_readout_is_sum_over_root_of_size():
    graph = to_graphs_tuple(make_graphs((4, []), (0, []), (1, [])), np.float32([[1], [2], [3], [4], [7]]))
    assert aggregate("sqrt", graph.nodes, Batch.of(graph, 1, None).pools[0]).ravel().tolist() == [5, 0, 7]


@pytest.mark.parametrize("aggregator", ["sum", "mean", "max"])
def test_empty_neighbourhood_gives_zero(aggregator):
    graph, mask = pad(to_graphs_tuple(make_graphs((3, [(0, 1)])), np.float32([[-1], [-2], [-3]])), 6, 9, 2)
    edges = Hop.of(graph, mask).edges
    assert aggregate(aggregator, graph.nodes, edges)[:3].ravel().tolist() == [-2, -1, 0]
    gradient = jax.grad(lambda h: aggregate(aggregator, h, edges).sum())(graph.nodes)
    assert gradient.ravel().tolist() == [1, 1, 0, 0, 0, 0]


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_half_precision_is_summed_in_float32(dtype):
    star = to_graphs_tuple(make_graphs((1001, [(0, leaf) for leaf in range(1, 1001)])), jnp.ones((1001, 1), dtype))
    assert segment_sum(star.nodes, Hop.of(star).edges)[0, 0] == 1000
