"""Lets compiled kernels stand in for a JAX function and its gradient.

The function stays the definition. Without `jit`, or under `vmap`, forward-mode or higher derivatives, `jax.export`, a
mesh, another dtype or another platform, it is the function that runs.
"""

import concurrent.futures
import functools
import logging
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

log = logging.getLogger(__name__)

Function = Callable[..., Sequence[Array]]


def are_kernels_enabled() -> bool:
    """Whether the CPU kernels run here. `GIN_JAX_CPU_KERNELS=0` turns them off."""
    is_single_cpu = jax.default_backend() == "cpu" and jax.sharding.get_abstract_mesh().empty
    return is_single_cpu and os.environ.get("GIN_JAX_CPU_KERNELS") != "0" and _check_kernels()


@functools.cache
def _check_kernels() -> bool:
    try:
        from gin_jax.ops._cpu import registry

        # The caller is usually being traced, and JAX's trace state belongs to the thread.
        with concurrent.futures.ThreadPoolExecutor(1) as executor:
            return executor.submit(registry.check_support).result()
    except Exception as error:  # The kernels use the internals of Numba and XLA, which can fail in any way.
        log.warning("the CPU kernels are unavailable, so plain JAX runs instead: %s", error)
        return False


def _match(arrays: Sequence[Array], layout: str) -> bool:
    """The kernels trust their arguments, so these must have exactly the types and shapes that they were written for."""
    sizes: dict[str, int] = {}
    for array, (dtype, *axes) in zip(arrays, map(str.split, layout.split(",")), strict=True):
        if array.dtype != dtype or array.ndim != len(axes):
            return False
        for axis, size in zip(axes, array.shape, strict=True):
            if not isinstance(size, int) or not 0 < size == sizes.setdefault(axis, size):
                return False
    return True


def with_cpu_kernel(kernel_name: str, layout: str, differentiable: int) -> Callable[[Function], Function]:
    """For a function of arrays, and of static keywords, that returns a list of arrays.

    `layout` gives the type and axes of each array that the kernels take.
    The backward kernel takes the inputs, the outputs and the first output's cotangent. It gives those of the first
    `differentiable` inputs. The other outputs must have no gradient.
    """

    def decorate(function: Function) -> Function:
        def first_output(arrays: Sequence[Array], inputs: int, static: Any) -> Callable[..., Array]:
            return lambda *varied: function(*varied, *arrays[differentiable:inputs], **dict(static))[0]

        def value(*arrays: Array, static: Any) -> Sequence[Array]:
            return function(*arrays, **dict(static))

        def tangent(*arrays: Array, inputs: int, static: Any) -> Sequence[Array]:
            return jax.jvp(first_output(arrays, inputs, static), arrays[:differentiable], arrays[-differentiable:])[1:]

        def cotangents(*arrays: Array, inputs: int, static: Any) -> Sequence[Array]:
            return jax.vjp(first_output(arrays, inputs, static), *arrays[:differentiable])[1](arrays[-1])

        name = f"gin_jax_{kernel_name}"
        value_p = _primitive(name, value, kernel_name, lambda *avals, **static: _shapes(value, *avals, **static))
        tangent_p = _primitive(f"{name}_tangent", tangent, None, lambda *avals, inputs, static: [avals[inputs]])
        backward_p = _primitive(
            f"{name}_backward", cotangents, f"{kernel_name}_backward", lambda *avals, **_: avals[:differentiable]
        )

        def differentiate(arrays: Sequence[Array], tangents: Sequence[Any], static: Any) -> tuple[Any, Any]:
            if not all(isinstance(each, ad.Zero) for each in tangents[differentiable:]):
                return _jvp(value, arrays, tangents, static=static)
            outputs = value_p.bind(*arrays, static=static)
            varied = map(ad.instantiate_zeros, tangents[:differentiable])
            changed = tangent_p.bind(*arrays, *outputs, *varied, inputs=len(arrays), static=static)
            return outputs, [*changed, *(ad.Zero(jax.typeof(output)) for output in outputs[1:])]

        def transpose(cotangent: Sequence[Any], *arrays: Any, **static: Any) -> list[Any]:
            known, varied = arrays[:-differentiable], arrays[-differentiable:]
            gradients = backward_p.bind(*known, ad.instantiate_zeros(cotangent[0]), **static)
            selected = [
                each if ad.is_undefined_primal(old) else None for old, each in zip(varied, gradients, strict=True)
            ]
            return [None] * len(known) + selected

        ad.primitive_jvps[value_p], ad.primitive_transposes[tangent_p] = differentiate, transpose

        @functools.wraps(function)
        def call(*arrays: Array, **static: Any) -> Sequence[Array]:
            sized = all(isinstance(each, int) and each for each in static.values())
            if not (sized and are_kernels_enabled() and _match(arrays, layout)):
                return function(*arrays, **static)
            return value_p.bind(*arrays, static=tuple(static.items()))

        return call

    return decorate


def _primitive(
    name: str, reference_implementation: Function, kernel: str | None, shapes: Callable[..., Sequence[Any]]
) -> Primitive:
    primitive = Primitive(name)
    primitive.multiple_results = True
    primitive.def_abstract_eval(lambda *avals, **static: [_strong(aval) for aval in shapes(*avals, **static)])
    as_jax = mlir.lower_fun(reference_implementation, multiple_results=True)

    def lower_for_cpu(context: Any, *operands: Any, **static: Any) -> Any:
        if kernel is None or context.module_context.lowering_parameters.for_export:
            return as_jax(context, *operands, **static)
        width = max(aval.shape[1] for aval in context.avals_in if aval.ndim == 2)
        from gin_jax.ops._cpu.registry import register_kernel

        return jax.ffi.ffi_lowering(register_kernel(kernel, width))(context, *operands)

    def batch(arrays: Sequence[Array], axes: Sequence[int | None], **static: Any) -> tuple[Any, list[int]]:
        outputs = jax.vmap(functools.partial(reference_implementation, **static), tuple(axes))(*arrays)
        return outputs, [0] * len(outputs)

    primitive.def_impl(reference_implementation)
    mlir.register_lowering(primitive, as_jax)
    mlir.register_lowering(primitive, lower_for_cpu, platform="cpu")
    batching.primitive_batchers[primitive] = batch
    ad.primitive_jvps[primitive] = functools.partial(_jvp, reference_implementation)
    return primitive


def _jvp(
    reference_implementation: Function, arrays: Sequence[Array], tangents: Sequence[Any], **static: Any
) -> tuple[Any, Any]:
    return jax.jvp(
        functools.partial(reference_implementation, **static), tuple(arrays), tuple(map(ad.instantiate_zeros, tangents))
    )


@functools.lru_cache(4096)
def _shapes(reference_implementation: Function, *avals: Any, **static: Any) -> Sequence[Any]:
    return jax.eval_shape(functools.partial(reference_implementation, **static), *avals)


def _strong(aval: Any) -> Any:
    return jax.core.ShapedArray(aval.shape, aval.dtype)
