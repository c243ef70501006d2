"""Flax NNX: our modules as NNX modules, and NNX modules behind the interface that the trainer calls."""

import dataclasses
import inspect
from typing import Any

import flax.linen as nn
import jax
from flax import nnx, traverse_util

from gin_jax.nn.declarations import FoldingSpec, find_folding_spec


class NNXModule(nnx.Module):
    """A linen module and its variables as an NNX module, whose mode `train()` and `eval()` set."""

    def __init__(self, module: nn.Module, variables: dict[str, Any], rngs: nnx.Rngs) -> None:
        self.module = module
        self.params = nnx.data(jax.tree.map(nnx.Param, variables.get("params", {})))
        self.batch_stats = nnx.data(jax.tree.map(nnx.BatchStat, variables.get("batch_stats", {})))
        self.dropout_rngs = rngs.dropout.fork()
        self.deterministic = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the module, or its `method`, with `train` set by the mode. Training updates the batch statistics."""
        train = kwargs.setdefault("train", not self.deterministic)
        variables = {"params": _get_values(self.params), "batch_stats": _get_values(self.batch_stats)}
        if not train:
            return self.module.apply(variables, *args, **kwargs)
        rngs = {"dropout": self.dropout_rngs()}
        outputs, updates = self.module.apply(variables, *args, rngs=rngs, mutable=["batch_stats"], **kwargs)
        statistics = traverse_util.flatten_dict(self.batch_stats)
        for path, value in traverse_util.flatten_dict(updates.get("batch_stats", {})).items():
            statistics[path][...] = value
        return outputs

    def get_folding_spec(self, train: bool) -> FoldingSpec | None:
        return find_folding_spec(self.module, train=train)


def to_nnx(module: nn.Module, *example_inputs: Any, rngs: nnx.Rngs) -> NNXModule:
    """Initialize one of our models or layers as an NNX module. It starts in training mode, as NNX modules do.

    Args:
        module: A linen module whose call takes `train`.
        *example_inputs: Its arguments before `train`: a batch for a model, or `h` and `hop` for a layer.
        rngs: The source of the initial parameters and of dropout.

    Returns:
        The NNX module.
    """
    return NNXModule(module, dict(module.init(rngs.params(), *example_inputs, train=False)), rngs)


@dataclasses.dataclass(frozen=True, eq=False)
class NNXAdapter:
    """An NNX module with linen's `init` and `apply`. The module itself is never modified.

    Every fold and ensemble member starts from the module's own parameters.
    """

    module: nnx.Module

    def init(self, key: Any, batch: Any, train: bool = False) -> dict[str, Any]:
        return _extract_variables(self.module)

    def apply(
        self,
        variables: Any,
        batch: Any,
        *,
        train: bool = False,
        method: str = "__call__",
        mutable: Any = (),
        rngs: Any = None,
    ) -> Any:
        module = self.merge(variables, rngs["dropout"] if rngs else None)
        module.train() if train else module.eval()
        function = getattr(module, method)
        outputs = function(batch, train=train) if "train" in inspect.signature(function).parameters else function(batch)
        return (outputs, {"state": _extract_variables(module)["state"]}) if mutable else outputs

    def merge(self, variables: Any, key: Any = None) -> Any:
        """Return a copy of the module with these variables, and with random streams derived from `key`."""
        graph, state = nnx.split(self.module)
        values = variables["params"] | variables.get("state", {})
        flat = []
        for index, (path, variable) in enumerate(nnx.to_flat_state(state)):
            name = _format_path(path)
            value = jax.numpy.asarray(values[name]) if name in values else _get_value(variable)
            if key is not None and isinstance(variable, nnx.RngKey):
                value = jax.random.fold_in(key, index)
            flat.append((path, variable.replace(value) if isinstance(variable, nnx.Variable) else value))
        return nnx.merge(graph, nnx.from_flat_state(flat), copy=True)

    def get_folding_spec(self, train: bool) -> FoldingSpec | None:
        return find_folding_spec(self.module, train=train)

    @property
    def rounds(self) -> int:
        return getattr(self.module, "rounds", 1)


def _get_value(variable: Any) -> Any:
    return variable[...] if isinstance(variable, nnx.Variable) else variable


def _get_values(tree: Any) -> Any:
    return jax.tree.map(_get_value, tree, is_leaf=lambda node: isinstance(node, nnx.Variable))


def _format_path(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path))


def _extract_variables(module: nnx.Module) -> dict[str, Any]:
    params, _, others = nnx.state(module, nnx.Param, nnx.RngState, ...)
    return {
        collection: {_format_path(path): _get_value(variable) for path, variable in nnx.to_flat_state(state)}
        for collection, state in (("params", params), ("state", others))
    }
