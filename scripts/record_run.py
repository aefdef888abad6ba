"""Writes a run's record to results/, from which results_pages.py makes docs/results.md.

python scripts/record_run.py runs/rnet --config rnet --name rnet --commit abc1234 --hardware "2 EPYC cores"
"""

import argparse
import statistics
from pathlib import Path
from typing import Any

from rcqa_jax import files
from rcqa_jax.config import settings
from rcqa_jax.config.recipes import load_config
from rcqa_jax.storage.export import without_folders
from rcqa_jax.storage.run import Run

RESULTS = Path(__file__).parent.parent / "results"
SCORES = ("step", "exact", "f1", "HasAns_f1", "AvNA", "span_f1", "nll")
# The training loss is averaged over this many log records, at each end of the run.
LOSS_RECORDS = 2


def record(run: Run, config_name: str) -> dict[str, Any]:
    config = without_folders(run.manifest().config)
    used, defaults = settings.flatten(config), settings.flatten(load_config(config_name))
    changed = {key: value for key, value in used.items() if value != defaults[key]}
    overrides = [f"--config.{key}={','.join(x) if isinstance(x, tuple) else x}" for key, x in changed.items()]
    training, evaluations = ([row for row in run.metrics() if row["split"] == split] for split in ("train", "eval"))
    losses = [row["loss"] for row in training]
    rates = [row["examples_per_second"] for row in training if "examples_per_second" in row]
    return {
        "config": config_name,
        "command": " ".join(["rcqa train", f"--config={config_name}", *overrides]),
        "data": [config.data.train, config.data.eval],
        "vectors": config.data.vectors,
        "steps": training[-1]["step"],
        "batch_size": config.train.batch_size,
        "examples_per_second": round(statistics.median(rates), 1),
        "training_loss": [round(statistics.mean(part), 2) for part in (losses[:LOSS_RECORDS], losses[-LOSS_RECORDS:])],
        "evaluations": [{key: round(row[key], 2) for key in SCORES} for row in evaluations],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Run, help="a run directory")
    parser.add_argument("--config", required=True, help="the bundled config that it started from")
    parser.add_argument("--name", required=True, help="of the record")
    parser.add_argument("--commit", required=True, help="of the code that trained it")
    parser.add_argument("--hardware", required=True)
    parser.add_argument("--peak-gb", type=float, help="the peak resident memory, as /usr/bin/time gives it")
    arguments = parser.parse_args()
    origin = {"commit": arguments.commit, "hardware": arguments.hardware, "peak_gb": arguments.peak_gb}
    files.write_json(RESULTS / "runs" / f"{arguments.name}.json", {**origin, **record(arguments.run, arguments.config)})
