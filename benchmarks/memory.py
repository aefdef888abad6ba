"""The peak memory of the training command at batch 64, on contexts of up to 400 tokens in six buckets."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from workload import CONFIGS, synthetic_corpus, synthetic_files

SETTINGS = {"train.batch_size": 64, "train.buckets": 6, "train.max_steps": 30}
MAXRSS_PER_GB = 1e9 if sys.platform == "darwin" else 1e9 / 1024

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        data = synthetic_files(synthetic_corpus(median_tokens=280), Path(scratch))
        flags = [f"--config.{key}={value}" for key, value in {**SETTINGS, **data}.items()]
        for number, config in enumerate(sys.argv[1:] or CONFIGS):
            command = ["-m", "rcqa_jax", "train", f"--config={config}", f"--workdir={scratch}/{number}", *flags]
            process = subprocess.Popen([sys.executable, *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            print(f"{config}: {'failed' if status else f'{usage.ru_maxrss / MAXRSS_PER_GB:.1f} GB'}", flush=True)
