"""Times the training loop, with its input, logs and checkpoints, against the bare step on batches of one shape."""

import tempfile
from pathlib import Path

import numpy as np
from ours import Ours
from workload import Workload, synthetic_corpus, synthetic_files

from rcqa_jax.cli.process import configure_jax, configure_logging
from rcqa_jax.config import settings
from rcqa_jax.config.recipes import load_config
from rcqa_jax.storage.run import Run
from rcqa_jax.training import loop
from rcqa_jax.training.devices import Devices
from rcqa_jax.training.setup import Request

ROUNDS, STEPS = 3, 60
SETTINGS = {
    "data.max_context_tokens": 167,
    "data.long_contexts": "drop",
    "train.buckets": 1,
    "train.log_every": STEPS,
    # One checkpoint in the middle of each round, where by default there is one in 200 steps.
    "train.checkpoint_every": STEPS // 2,
}

if __name__ == "__main__":
    configure_logging()
    with tempfile.TemporaryDirectory() as scratch:
        run = Run(Path(scratch, "run"))
        config = load_config("rnet", {**SETTINGS, **synthetic_files(synthetic_corpus(), Path(scratch))})
        configure_jax(config.train.batch_size)
        devices = Devices(config.train)
        workload = Workload(config, config.data.train, devices.count, [step / STEPS for step in range(STEPS)])
        bare = Ours(config, workload, devices)

        shares = []
        for number in range(1, ROUNDS + 2):
            loop.train(Request(settings.replace(config, {"train.max_steps": number * STEPS}), run))
            rate = next(row for row in reversed(run.metrics()) if row["split"] == "train")["examples_per_second"]
            shares.append(rate * bare.train() / (STEPS * config.train.batch_size))
    warm = shares[1:]
    print(f"The loop runs at {np.median(warm):.2f} of the bare step's rate ({min(warm):.2f} to {max(warm):.2f}).")
