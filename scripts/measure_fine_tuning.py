"""Fine-tunes a reader on more and more rows of a dataset, and prints what it gains there and loses elsewhere.

python -m scripts.measure_fine_tuning searches/train.json searches/dev.json dev-v2.0.json --model runs/recommended

Further arguments, such as --config.optimizer.learning_rate=1e-4, go to the training command.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from rcqa_jax import files
from rcqa_jax.cli import options
from rcqa_jax.datasets.formats.records import to_squad
from rcqa_jax.datasets.sources import load_examples


def rcqa(*arguments: str) -> dict[str, Any]:
    return json.loads(
        subprocess.run([sys.executable, "-m", "rcqa_jax", *arguments], stdout=subprocess.PIPE, check=True).stdout
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train", help="rows to draw from; the recipe holds out its own share of them")
    parser.add_argument("own", help="other questions of the same kind")
    parser.add_argument("other", help="questions of another kind")
    parser.add_argument("--rows", type=options.count, nargs="+", default=[50, 500, 5000])
    parser.add_argument("--model", default="builtin", help="to start from; it must not have trained on these rows")
    arguments, overrides = parser.parse_known_args()

    def scores(model: str) -> dict[str, Any]:
        results = {name: rcqa("evaluate", getattr(arguments, name), f"--model={model}") for name in ("own", "other")}
        return {
            name: {key: round(each[key], 2) for key in ("f1", "span_f1", "total")} for name, each in results.items()
        }

    examples, measured = load_examples(arguments.train), {0: scores(arguments.model)}
    random.Random(0).shuffle(examples)
    with tempfile.TemporaryDirectory() as scratch:
        for count in arguments.rows:
            data, run = Path(scratch, f"{count}.json"), f"{scratch}/{count}"
            files.write_json(data, to_squad(examples[:count]))
            sources = f"--config.data.train={data}", f"--config.train.init_from={arguments.model}"
            outcome = rcqa("train", "--config=finetune", *sources, f"--workdir={run}", *overrides)
            measured[count] = {**scores(run), "step": outcome["step"], "verdict": outcome["fine_tuning"]["verdict"]}
    options.print_json({"overrides": overrides, "rows": measured})
