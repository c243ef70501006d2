"""Optional packages, imported on first use."""

import importlib
from types import ModuleType

from gin_jax.errors import InputError


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        python = " and under Python 3.14" if extra == "tfds" else ""
        raise InputError(f"{error}: in gin-jax's directory{python}, run pip install '.[{extra}]'") from error
