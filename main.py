"""Trains a reader, resumes its run, or restores it and scores it.

    python main.py --config=configs/rnet.py [--workdir=DIR] [--config.KEY=VALUE ...]
    python main.py --mode=eval --workdir=DIR [--config.data.eval=FILE]

This is `rcqa train`. The work starts at `train` in rcqa_jax/training/loop.py.
"""

import sys

from rcqa_jax.cli.main import script

if __name__ == "__main__":
    sys.exit(script("train"))
