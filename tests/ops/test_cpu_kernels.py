"""The compiled loops give what the JAX functions that they stand in for give."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_trees_close, create_variables, make_random_graphs

import gin_jax
from gin_jax.ops.normalization import normalize_then_relu
from gin_jax.ops.operations import affine, edge_max, edge_sum
from gin_jax.ops.primitives import are_kernels_enabled

pytestmark = pytest.mark.skipif(not are_kernels_enabled(), reason="the loops need an x86 CPU with AVX2")
SHAPES = [(1, 1), (3, 5), (131, 24), (130, 64), (301, 135)]


def assert_same_as_jax(function, arrays, differentiable, **static):
    def outputs_and_gradients(function, *arrays):
        outputs, back = jax.vjp(
            lambda *varied: function(*varied, *arrays[differentiable:], **static), *arrays[:differentiable]
        )
        cotangent = jnp.cos(jnp.arange(outputs[0].size, dtype=jnp.float32)).reshape(outputs[0].shape)
        padded = cotangent * (jnp.arange(len(cotangent)) < 0.8 * len(cotangent))[:, None]
        return outputs, [back([each, *map(jnp.zeros_like, outputs[1:])]) for each in (cotangent, padded)]

    compute = jax.jit(outputs_and_gradients, static_argnums=0)
    assert "_backward" in compute.lower(function, *arrays).as_text()
    assert_trees_close(compute(function, *arrays), compute(function.__wrapped__, *arrays), rtol=1e-4, atol=2e-4)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize(("rows", "width"), SHAPES)
def test_products_and_norms(rows, width):
    x = normal(rows, width)
    x[rows * 3 // 4 :] = x[-1]
    for outputs in (2, width):
        assert_same_as_jax(affine, (x, normal(width, outputs), normal(outputs)), 3)
    shares = np.arange(1, rows + 1, dtype=np.float32) % 4
    arrays = (x + 3, normal(width), normal(width + 1)[1:], shares / shares.sum(), np.float32([0.1]))
    assert_same_as_jax(normalize_then_relu, arrays, 3)


@pytest.mark.parametrize("function", [edge_sum, edge_max], ids=["sum", "max"])
@pytest.mark.parametrize(("rows", "width"), SHAPES[1:])
def test_sums_and_maxima_with_ties_padding_and_ends_out_of_range(function, rows, width):
    rng = np.random.default_rng(0)
    senders, counts = (
        rng.integers(-2, rows + 2, size=4 * rows, dtype=np.int32),
        np.float32(rng.integers(3, size=4 * rows)),
    )
    receivers = rng.integers(-1, rows + 4, size=4 * rows, dtype=np.int32)
    receivers[: 2 * rows].sort()
    assert_same_as_jax(function, (normal(rows, width).round(), senders, receivers, counts), 1, size=rows + 2)


def test_sender_far_out_of_range_reads_no_memory_and_nan_is_not_lost():
    h, ends, counts = np.float32([[1], [np.nan], [3]]), np.int32([0, 1, 2, 2**30, -(2**30)]), np.ones(5, np.float32)
    for function in (edge_sum, edge_max):
        (out,) = jax.jit(function, static_argnames="size")(h, ends, np.int32([0, 0, 0, 1, 1]), counts, size=2)
        assert np.isnan(out).ravel().tolist() == [True, False]


def test_padding_edge_from_non_finite_row_adds_nothing():
    arrays = np.float32([[np.inf], [2]]), np.int32([0, 1]), np.int32([0, 0]), np.float32([0, 1])
    for function in (jax.jit(edge_sum, static_argnames="size"), edge_sum.__wrapped__):
        assert function(*arrays, size=1)[0].tolist() == [[2]]


def test_other_types_and_broadcasts_take_jax_function():
    h, ends = np.float32([[1, 2], [3, 4]]), np.int32([0, 1, 1])
    for rows, counts in [(h, np.int32([2, 2, 2])), (h, np.float32([2])), (np.int32(h), np.float32([2, 2, 2]))]:
        (out,) = jax.jit(edge_sum, static_argnames="size")(rows, ends, ends, counts, size=2)
        assert out.tolist() == [[2, 4], [12, 16]]


def test_model_still_takes_every_transformation(monkeypatch):
    graphs = make_random_graphs(0, 6, sizes=(3, 9))
    graph = gin_jax.to_graphs_tuple(graphs, normal(graphs.num_nodes, 3), {"weights": np.ones(graphs.num_edges, "f")})
    model = gin_jax.GIN(2, rounds=1, width=4)
    variables = create_variables(model, graph)

    def transformed():
        def loss(scale, weights=graph.edges["weights"]):
            changed = graph._replace(nodes=graph.nodes * scale, edges={"weights": weights})
            return jnp.sin(model.apply(variables, changed, True, np.ones(6, bool), mutable=["batch_stats"])[0]).sum()

        def everything(scale):
            by_weight = jax.grad(loss, (0, 1))(scale, graph.edges["weights"])
            many = jax.vmap(jax.grad(loss))(jnp.stack([scale, 2 * scale]))
            return (
                by_weight,
                many,
                jax.jacfwd(loss)(scale),
                jax.hessian(loss)(scale),
                jax.grad(jax.checkpoint(loss))(scale),
            )

        scale = jnp.array([1.0, 0.5, 2.0])
        exported = jax.export.export(jax.jit(jax.grad(loss)))(scale)
        assert "gin_jax_" not in exported.mlir_module()
        return jax.jit(everything)(scale), exported.call(scale)

    with_cpu_kernel = transformed()
    monkeypatch.setenv("GIN_JAX_CPU_KERNELS", "0")
    assert_trees_close(with_cpu_kernel, transformed(), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "setup",
    [
        "import os; os.environ['GIN_JAX_CPU_KERNELS'] = '0'",
        "import sys; sys.modules['gin_jax.ops._cpu.simd'] = None",
        "from gin_jax.ops._cpu import ffi; ffi.IS_ABI_SUPPORTED = False",
        "from gin_jax.ops._cpu import ffi; ffi._BUFFER_BYTES += 8",
    ],
)
def test_plain_jax_runs_when_kernels_are_unavailable(setup, tmp_path):
    code = f"""{setup}
import jax, numpy as np
from gin_jax.ops.operations import affine
arrays = np.ones((1, 2), "f"), np.ones((2, 1), "f"), np.ones(1, "f")
print("gin_jax_" in jax.jit(affine).lower(*arrays).as_text(), jax.jit(affine)(*arrays)[0].item())"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, env=environment)
    assert done.stdout == "False 3.0\n"
