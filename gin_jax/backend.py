"""Facts about JAX's default backend."""

from collections import Counter

import jax


def is_on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def describe_devices(used_count: int = 1) -> str:
    kinds = Counter(device.device_kind for device in jax.devices())
    found = ", ".join(f"{count} × {kind}" for kind, count in kinds.items())
    hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    return f"backend: {jax.default_backend()}, devices: {used_count} of {found}{hosts}"
