"""A Flax module as JSON: its class and its fields. Reading one imports nothing that the file names."""

import dataclasses
import functools
import sys
from typing import Any

import flax.linen as nn
import jax.numpy as jnp

from gin_jax.errors import InputError
from gin_jax.nn import GIN, GNN, MLP, GCNConv, GINConv, GINEConv, SAGEConv

# Our classes are stored by name alone, so that they can move between files.
_OUR_CLASSES = {cls.__name__: cls for cls in (GIN, GNN, MLP, GCNConv, GINConv, GINEConv, SAGEConv)}


def describe_module(value: Any) -> Any:
    """Return JSON for a module or one of its fields. A function, or any other object, is recorded only as opaque."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple | list):
        return list(map(describe_module, value))
    if isinstance(value, type) and issubclass(value, nn.Module):
        is_ours = _OUR_CLASSES.get(value.__name__) is value
        return {"class": value.__name__ if is_ours else f"{value.__module__}:{value.__qualname__}"}
    if isinstance(value, nn.Module):
        names = [field.name for field in dataclasses.fields(value) if field.init and field.name != "parent"]
        return describe_module(type(value)) | {
            "fields": {name: describe_module(getattr(value, name)) for name in names}
        }
    if isinstance(value, jnp.dtype) or (
        isinstance(getattr(value, "dtype", None), jnp.dtype) and isinstance(value, type)
    ):
        return {"dtype": jnp.dtype(value).name}
    return {"opaque": getattr(value, "__qualname__", type(value).__qualname__)}


def rebuild_module(description: Any) -> Any:
    """Invert `describe_module`. A class of the user's must already be imported."""
    if isinstance(description, list):
        return tuple(map(rebuild_module, description))
    if not isinstance(description, dict):
        return description
    if "dtype" in description:
        return jnp.dtype(description["dtype"])
    cls = _find_class(description.get("class", ""))
    if cls is None:
        name = description.get("class") or description["opaque"]
        raise InputError(f"it needs your own code ({name}): in Python, call load_model(directory, model=module)")
    if "fields" not in description:
        return cls
    return cls(**{name: rebuild_module(value) for name, value in description["fields"].items()})


def _find_class(name: str) -> type[nn.Module] | None:
    module_name, _, qualified_name = name.partition(":")
    parent: Any = sys.modules.get(module_name)
    found = functools.reduce(
        lambda parent, attribute: getattr(parent, attribute, None), qualified_name.split("."), parent
    )
    return found if isinstance(found, type) and issubclass(found, nn.Module) else _OUR_CLASSES.get(name)
