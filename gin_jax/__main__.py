import sys

from gin_jax.cli import main

sys.exit(main())
