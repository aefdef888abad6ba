"""Trains the papers' systems one after another, and writes their records and predictions to results/.

make reproduce
make reproduce ARGS="--train train-v2.0.json --dev dev-v2.0.json"

It takes about a day on two CPU cores, and uses a GPU where JAX has one. After any stop, the same command resumes.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from rcqa_jax import InputError
from rcqa_jax.cli import options
from rcqa_jax.config import DataConfig
from rcqa_jax.training.stopping import Stop
from scripts.papers.dev_half import dev_half
from scripts.papers.queue import Queue
from scripts.papers.systems import ENSEMBLE_MEMBERS, SYSTEMS
from scripts.record_run import RESULTS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--train", default=DataConfig.train, help="SQuAD 2.0's training set (default: from TFDS)")
    parser.add_argument("--dev", default=DataConfig.train, help="its dev set, whole or the papers' half")
    parser.add_argument("--vectors", default="spacy:en_core_web_lg", help="as data.vectors (default: %(default)s)")
    parser.add_argument("--workdir", type=options.path, default=Path("runs/papers"), help="default: %(default)s")
    parser.add_argument("--results", type=options.path, default=RESULTS, help="default: the checkout's results/")
    parser.add_argument("--hardware", default=f"{os.cpu_count()} CPU cores", help="what the records say it ran on")
    arguments = parser.parse_args()

    workdir, stop = arguments.workdir.absolute(), Stop(max_minutes=None)
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        dev = dev_half(arguments.dev, workdir)
    except InputError as error:
        parser.error(f"--dev: {error}")
    overrides = {"data.train": arguments.train, "data.eval": dev, "data.vectors": arguments.vectors}
    commit = subprocess.getoutput("git describe --always --dirty 2> /dev/null") or "unknown"
    queue = Queue(workdir, arguments.results, overrides, f"commit {commit}, {arguments.hardware}", stop)
    with stop.catching_signals():
        for system in SYSTEMS:
            print(f"{system.name}, published at {system.published_f1} F1", file=sys.stderr)
            if not queue.finish(system) or stop.signal:
                return 128 + stop.signal
    queue.ensemble(ENSEMBLE_MEMBERS)
    return 0


if __name__ == "__main__":
    sys.exit(main())
