"""Times R-Net's training step with mutually recursive attention against the step without, on a median batch."""

import numpy as np
from ours import Ours
from workload import Workload

from rcqa_jax.cli.process import configure_jax
from rcqa_jax.config.recipes import load_config
from rcqa_jax.training.devices import Devices

VARIANTS = {
    "neither": {},
    "gated": {"model.recursive_gated": True},
    "both": {"model.recursive_gated": True, "model.recursive_self_matching": True},
}
ROUNDS = 5

if __name__ == "__main__":
    config = load_config("rnet")
    configure_jax(config.train.batch_size)
    devices = Devices(config.train)
    workload = Workload(config, None, devices.count, quantiles=[0.5])
    sides = [Ours(load_config("rnet", changes), workload, devices) for changes in VARIANTS.values()]
    seconds = np.array([[side.train() for side in sides] for _ in range(ROUNDS + 1)])[1:]  # The first round compiles.
    for name, ratios in zip(VARIANTS, (seconds / seconds[:, :1]).T, strict=True):
        print(f"recursive in {name}: {np.median(ratios):.2f} times the step ({ratios.min():.2f} to {ratios.max():.2f})")
