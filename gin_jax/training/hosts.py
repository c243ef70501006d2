"""Several machines that run one command, through `jax.distributed`."""

import contextlib
import pickle
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax.experimental import multihost_utils

from gin_jax.errors import InputError

# A host that is silent for this long counts as dead, and the others end.
HEARTBEAT_TIMEOUT_SECONDS = 60


@contextlib.contextmanager
def join_hosts(hosts: int, host: int | None, coordinator: str | None) -> Iterator[None]:
    """Wait for the other hosts, if there are any. It must come before JAX's first computation."""
    if (host is None) != (coordinator is None) or (host or 0) >= hosts or (hosts == 1 and coordinator):
        raise InputError("several hosts need --hosts N, --coordinator ADDRESS:PORT and each its own --host, 0 to N-1")
    if coordinator is not None and not coordinator.rpartition(":")[2].isdigit():
        raise InputError(f"coordinator cannot be {coordinator!r}: expected ADDRESS:PORT")
    if hosts == 1:
        yield
        return
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    try:
        jax.distributed.initialize(
            coordinator,
            hosts,
            host,
            coordinator_bind_address=coordinator,
            cluster_detection_method="deactivate" if coordinator else None,
            heartbeat_timeout_seconds=HEARTBEAT_TIMEOUT_SECONDS,
            shutdown_timeout_seconds=HEARTBEAT_TIMEOUT_SECONDS,
        )
    except ValueError as error:
        raise InputError(f"no cluster was detected, so pass --coordinator and --host ({error})") from error
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        raise OSError(f"a host failed; run the same command on all of them to resume: {error}") from error
    run_on_first_host(lambda: None)  # The others wait here while the first writes its files.


def is_first_host() -> bool:
    return jax.process_index() == 0


def run_on_first_host[Value](action: Callable[[], Value]) -> Value:
    """Only the first host acts, so the others need not see its files. All get its result, or its error."""
    if jax.process_count() == 1:
        return action()
    outcome: tuple[Value | None, Exception | None] = (None, None)
    try:
        outcome = (action() if is_first_host() else None, None)
    except (InputError, OSError) as error:
        outcome = (None, (OSError if isinstance(error, OSError) else InputError)(str(error)))
    message = np.frombuffer(pickle.dumps(outcome), np.uint8)
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(message))))
    received = multihost_utils.broadcast_one_to_all(np.resize(message, size))
    value, first_error = pickle.loads(received.astype(np.uint8).tobytes())
    if first_error:
        raise first_error
    return value


def all_hosts_agree(value: object) -> bool:
    if jax.process_count() == 1:
        return True
    same = run_on_first_host(lambda: value) == value
    return bool(multihost_utils.process_allgather(np.array(same)).all())
