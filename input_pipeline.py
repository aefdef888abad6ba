"""Tokenises and caches a config's data, and describes it: counts, lengths, what is dropped, and vector coverage.

    python input_pipeline.py --config=configs/rnet.py [--out=DIR] [--config.KEY=VALUE ...]

This is `rcqa prepare`. The tf.data pipeline that training reads is in rcqa_jax/data/pipeline.py.
"""

import sys

from rcqa_jax.cli.main import script

if __name__ == "__main__":
    sys.exit(script("prepare"))
