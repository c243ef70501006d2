"""`gin-jax` with a checkpoint after every few steps, and a fault after a given number of them.

python interrupted.py FAULT COUNT ARGUMENT...
"""

import itertools
import os
import resource
import signal
import sys

from gin_jax.cli import main
from gin_jax.training import checkpoints, hosts, packing

fault, count, *arguments = sys.argv[1:]
packing._SCAN_WORDS = 1500
hosts.HEARTBEAT_TIMEOUT_SECONDS = 10
checkpoints._SHARE_OF_TIME = 1e9
if fault not in ("SIGTERM", "SIGINT"):  # These two save as they leave.
    checkpoints.SECONDS_BETWEEN_SAVES = 0
updates, update = itertools.count(1), checkpoints.Checkpoints.update


def update_then_fail(*given):
    update(*given)
    if next(updates) != int(count):
        return
    if fault == "disk":
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    elif fault == "worker":
        raise RuntimeError
    else:
        os.kill(os.getpid(), getattr(signal, fault))


checkpoints.Checkpoints.update = update_then_fail
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell turns it off for background jobs.
sys.exit(main(arguments))
