"""The same as `gin-jax train`."""

import sys

from gin_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
