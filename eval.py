"""The same as `gin-jax eval`."""

import sys

from gin_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
