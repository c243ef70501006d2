"""A model's options, made available to every `Linear` and `BatchNorm` that it calls, inside users' layers too."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any, NamedTuple


class LayerOptions(NamedTuple):
    axis_name: str | None = None
    renormalize: bool = False
    dtype: Any = None


_options = contextvars.ContextVar("layer_options", default=LayerOptions())  # noqa: B039 (the default is immutable)


def get_layer_options() -> LayerOptions:
    return _options.get()


@contextlib.contextmanager
def use_layer_options(**options: Any) -> Iterator[None]:
    """Override the options that are not None or False, and inherit the others from an enclosing model."""
    overrides = {name: value for name, value in options.items() if value is not None and value is not False}
    token = _options.set(_options.get()._replace(**overrides))
    try:
        yield
    finally:
        _options.reset(token)
