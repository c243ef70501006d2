"""Flags made from the fields of `Settings`, so that each setting is defined once."""

from collections.abc import Callable
from typing import Any

import click

from gin_jax.experiments.settings import Settings

_SCHEMAS = Settings.model_json_schema()["properties"]


def setting_options[Command: Callable[..., Any]](*names: str) -> Callable[[Command], Command]:
    """Add a flag for each named setting, or for all. A flag that is not given arrives as None."""

    def decorate(command: Command) -> Command:
        for name in reversed(names or list(_SCHEMAS)):
            command = _option(name, _SCHEMAS[name])(command)
        return command

    return decorate


def filter_set_options(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None and value != ()}


def _option[Command: Callable[..., Any]](name: str, schema: dict[str, Any]) -> Callable[[Command], Command]:
    flag = name.replace("_", "-")
    kind = schema.get("anyOf", [schema])[0]
    text = schema["description"] + (f"  [default: {schema['default']}]" if schema.get("default") else "")
    if kind["type"] == "boolean":
        return click.option(f"--{flag}/--no-{flag}", default=None, help=text)
    types = {"integer": click.INT, "number": click.FLOAT}
    choices = click.Choice(kind["enum"], case_sensitive=False) if "enum" in kind else None
    return click.option(
        f"--{flag}", type=choices or types.get(kind["type"]), multiple=kind["type"] == "array", help=text
    )
