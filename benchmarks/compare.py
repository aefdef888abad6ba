"""Times rcqa_jax against PyTorch and a transformer on this machine. docs/performance.md gives the method."""

import argparse
import collections
import contextlib
import json
import os
import platform
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import answering
import jax
import numpy as np
from flops import matmul_rate, rnet_step_flops
from ours import Ours
from tabulate import tabulate
from twin_client import TWINS, TwinClient, torch_python
from workload import Workload

from rcqa_jax import InputError
from rcqa_jax.cli import options
from rcqa_jax.cli.process import configure_jax, configure_logging
from rcqa_jax.config.recipes import load_config
from rcqa_jax.ops import paths
from rcqa_jax.ops.libraries import ROUNDING
from rcqa_jax.text import hub
from rcqa_jax.text.teacher import TORCH_PYTHON
from rcqa_jax.training.devices import Devices

# Each ratio is the first side's seconds for one example over the second's.
RATIOS = {
    "rnet_train": ("twin rnet train", "our rnet train"),
    "rnet_train_random": ("twin rnet train, random batch", "our rnet train"),
    "rnet_infer": ("twin rnet infer", "our rnet infer"),
    "bidaf_train": ("twin bidaf train", "our bidaf train"),
    "rnet_over_bidaf": ("our rnet train", "our bidaf train"),
    "matmul_share": ("rnet at the matmul rate", "our rnet train"),
    "parallel_native": ("our parallel train, lax.scan", "our parallel train"),
}


def compare(twin: TwinClient, data: str | None, rounds: int) -> dict[str, Any]:
    configs = {model: load_config(model) for model in TWINS}
    devices = Devices(configs["rnet"].train)
    torch_version = twin("start", "cuda" if jax.default_backend() == "gpu" else "cpu", hub.cores())
    workload = Workload(configs["rnet"], data, devices.count)
    whole = [workload.for_one_device(planned.rows) for planned in workload.bucketed]
    files, random_file = (
        list(map(twin.batch_file, whole)),
        twin.batch_file(workload.for_one_device(workload.random_rows)),
    )
    rnet, bidaf, parallel = (Ours(load_config(model), workload, devices) for model in (*TWINS, "friends:parallel"))
    differences, precisions, kernels = {}, {}, paths.current(training=True)
    for model, ours in zip(TWINS, (rnet, bidaf), strict=True):
        twin.load(model, ours.params, workload.vocabulary.vectors)
        with jax.default_matmul_precision("highest"):
            differences[model] = twin.checked_difference(model, files[0], ours.logits(0))
        # Where our training rounds its products, the twin's may.
        precisions[model] = twin("choose_precision", model, files[0]) if kernels == ROUNDING else "float32"

    flops = sum(
        rnet_step_flops(rnet.params, batch.inputs, workload.vocabulary.vectors.table.shape[1]) for batch in whole
    )
    size = len(workload.random_rows)
    # In the order that they run, each with how many examples it gets through.
    tasks: dict[str, tuple[Callable[[], float], int]] = {
        "twin rnet train": (lambda: twin("train", "rnet", files), size * len(files)),
        "our rnet train": (rnet.train, size * len(files)),
        "rnet at the matmul rate": (lambda: flops / matmul_rate(), size * len(files)),
        "our bidaf train": (bidaf.train, size * len(files)),
        "twin bidaf train": (lambda: twin("train", "bidaf_char", files), size * len(files)),
        "our parallel train": (parallel.train, size * len(files)),
        "our parallel train, lax.scan": (lambda: parallel.train(paths.SCAN), size * len(files)),
        "our rnet infer": (rnet.infer, size * len(files)),
        "twin rnet infer": (lambda: twin("infer", "rnet", files), size * len(files)),
        "twin rnet train, random batch": (lambda: twin("train", "rnet", [random_file]), size),
    }
    seconds: dict[str, list[float]] = {name: [] for name in tasks}
    for number in range(rounds + 1):
        print(f"round {number} of {rounds}" if number else "compiling and warming up", file=sys.stderr)
        for name, (task, examples) in tasks.items():
            seconds[name].append(task() / examples)

    warm = {name: np.array(times[1:]) for name, times in seconds.items()}
    ratios = {key: (warm[over] / warm[under]).tolist() for key, (over, under) in RATIOS.items()}
    ratios["compile_native"] = [rnet.compile(index, paths.SCAN) / rnet.compile(index) for index in range(len(files))]
    return {
        "ratios": {key: statistics.median(values) for key, values in ratios.items()},
        "spread": {key: [min(values), max(values)] for key, values in ratios.items()},
        "examples_per_second": {name: float(1 / np.median(times)) for name, times in warm.items()},
        "compile_seconds": {
            name: float(seconds[name][0] - np.median(warm[name])) * tasks[name][1]
            for name in tasks
            if name.startswith("our")
        },
        "largest_logit_difference": differences,
        "setup": {
            "data": Path(data).name if data else "synthetic",
            "padded_lengths": [planned.shape.context for planned in workload.bucketed],
            "random_batch_length": int(workload.rows.context_length[workload.random_rows].max()) + 1,
            "rounds": rounds,
            "devices": str(devices),
            "kernels": kernels,
            "twins_train_in": precisions,
            "python": platform.python_version(),
            "jax": jax.__version__,
            "torch": torch_version,
        },
    }


def tables(result: dict[str, Any]) -> str:
    ratios = [(key, value, *result["spread"][key]) for key, value in result["ratios"].items()]
    rates = [(name, rate, result["compile_seconds"].get(name)) for name, rate in result["examples_per_second"].items()]
    return "\n\n".join(
        [
            tabulate(ratios, ["ratio", "median", "least", "most"], floatfmt=".2f"),
            tabulate(rates, ["", "examples a second", "seconds to compile"], floatfmt=".1f"),
            "; ".join(f"{key} {value}" for key, value in result["setup"].items()),
        ]
    )


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--data", metavar="FILE", help="a dataset (default: random text with SQuAD's lengths)")
    parser.add_argument("--rounds", type=options.count, default=3, help="timed rounds, after one to warm up")
    parser.add_argument("--torch-python", metavar="PYTHON", help="an interpreter that has PyTorch and transformers")
    parser.add_argument("--only", choices=["training", "answering"], help="one half of the benchmark")
    arguments = parser.parse_args(argv)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # On a GPU, the twin needs room too.
    configure_logging()
    configure_jax(load_config("rnet").train.batch_size)
    jax.config.update("jax_enable_compilation_cache", False)  # Compiling is timed too.
    python, halves = arguments.torch_python or torch_python(), []
    os.environ.setdefault(TORCH_PYTHON, python)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            if arguments.only != "training":
                halves.append(answering.measure(arguments.data, arguments.rounds, Path(scratch)))
            if arguments.only != "answering":
                with contextlib.closing(TwinClient(python, Path(scratch))) as twin:
                    halves.append(compare(twin, arguments.data, arguments.rounds))
        except InputError as error:
            parser.error(str(error))
    result = collections.defaultdict[str, dict[str, Any]](dict)
    for half in halves:
        for name, part in half.items():
            result[name] |= part
    print(json.dumps(result, indent=2) if arguments.json else tables(result))


if __name__ == "__main__":
    main()
