import sys

from rcqa_jax.cli.main import main

sys.exit(main())
