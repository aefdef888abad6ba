"""Checks each config's training step on a GPU or a TPU against the CPU, times it beside PyTorch, and writes a record.

python benchmarks/accelerator.py

It uses one device, and needs no network, TensorFlow or spaCy. To rehearse the GPU's path on a CPU:

RCQA_KERNELS=gpu python benchmarks/accelerator.py --batch-size 4 --out rehearsal.json
"""

import argparse
import contextlib
import importlib.util
import os
import platform
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh
from ours import timed
from twin_client import TWINS, TwinClient
from workload import CONFIGS, Workload

from rcqa_jax import files
from rcqa_jax.cli import options
from rcqa_jax.config import OptimizerConfig
from rcqa_jax.config.recipes import load_config
from rcqa_jax.model.network import Network, forward, initial_params
from rcqa_jax.ops import paths
from rcqa_jax.training.devices import sharded_step
from rcqa_jax.training.step import DATA_AXIS, Learner

# Of a step's loss and of its update, relative to the CPU's. By default GPUs and TPUs round the factors of a product.
TOLERANCES = {"float32": 0.05, "bfloat16": 0.25}
TIMED_STEPS = 5


class Case(NamedTuple):
    config: str
    path: str
    dtype: str = "float32"


def cases() -> list[Case]:
    """Those that matter most come first, since time may run out."""
    best, others = paths.current(), [config for config in CONFIGS if config not in TWINS]
    alternative = paths.GPU if best == paths.SCAN else paths.SCAN
    return [
        *(Case(config, best) for config in (*TWINS, *others)),
        *(Case(config, alternative) for config in TWINS),
        *(Case(config, best, "bfloat16") for config in TWINS),
    ]


class Step:
    """A case's first step on a median batch. It is traced and compiled when this is made."""

    def __init__(self, case: Case, workload: Workload, device: Any) -> None:
        vocabulary, key, began = workload.vocabulary, np.zeros(2, np.uint32), time.perf_counter()
        self.network = Network(load_config(case.config, {"model.dtype": case.dtype}).model, vocabulary.alphabet_size)
        # AdaDelta for all: Adam's first update is the gradient's sign, which the least rounding can turn.
        learner = Learner(self.network, OptimizerConfig(), horizon=1)
        with jax.default_device(jax.devices("cpu")[0]), paths.using(paths.SCAN):
            self.params = jax.device_get(initial_params(self.network, key, vocabulary.vectors.table.shape[1]))
            state = jax.device_get(jax.jit(learner.initial_state)(self.params, key))
        inputs = state, (vocabulary.vectors.table, vocabulary.vectors.scales), workload.ours(workload.bucketed[0])
        self.inputs = jax.device_put(inputs, device)
        with paths.using(case.path):
            self._run = sharded_step(learner, Mesh([device], (DATA_AXIS,))).lower(*self.inputs).compile()
        self.compile_seconds = time.perf_counter() - began

    def loss_and_update(self) -> list[np.ndarray]:
        state, measured = jax.device_get(self._run(*self.inputs))
        update = ravel_pytree(jax.tree.map(np.subtract, state.params, self.params))[0]
        return [np.asarray(measured.compute()["loss"]), np.asarray(update)]

    def seconds(self) -> float:
        return statistics.median(timed(lambda _: self._run(*self.inputs), [None]) for _ in range(TIMED_STEPS))


def twin_rate(twin: TwinClient, model: str, step: Step, workload: Workload) -> dict[str, Any]:
    batch = workload.for_one_device(workload.bucketed[0].rows)
    file = twin.batch_file(batch)
    twin.load(model, step.params, workload.vocabulary.vectors)
    with jax.default_matmul_precision("highest"):
        ours = jax.jit(forward, static_argnums=0)(step.network, step.params, step.inputs[1], batch.inputs)
    twin.checked_difference(model, file, ours)
    seconds = statistics.median([twin("train", model, [file]) for _ in range(TIMED_STEPS + 1)][1:])
    return {
        "twin_examples_per_second": round(len(batch.inputs.row) / seconds, 1),
        "over_twin": round(seconds / step.seconds(), 2),
    }


def measure(workload: Workload, twin: TwinClient | None) -> Iterator[dict[str, Any]]:
    """Cases are compiled side by side, a few at a time, and nothing is timed until those are done."""
    planned, at_once = cases(), min(max((os.cpu_count() or 1) // 2, 1), 6)
    references: dict[str, list[np.ndarray]] = {}

    def refer(config: str) -> None:
        references[config] = Step(Case(config, paths.SCAN), workload, jax.devices("cpu")[0]).loss_and_update()

    for first in range(0, len(planned), at_once):
        group = planned[first : first + at_once]
        with ThreadPoolExecutor(2 * at_once) as pool:
            referred = pool.map(refer, {case.config for case in group} - set(references))
            steps = list(pool.map(lambda case: Step(case, workload, jax.devices()[0]), group))
            list(referred)
        for case, step in zip(group, steps, strict=True):
            pairs = zip(step.loss_and_update(), references[case.config], strict=True)
            errors = [float(np.linalg.norm(ours - cpu) / np.linalg.norm(cpu)) for ours, cpu in pairs]
            yield {
                **case._asdict(),
                "matches_cpu": all(error <= TOLERANCES[case.dtype] for error in errors),
                "loss_error": errors[0],
                "update_error": errors[1],
                "compile_seconds": round(step.compile_seconds, 1),
                "examples_per_second": round(workload.bucketed[0].rows.size / step.seconds(), 1),
                **(twin_rate(twin, case.config, step, workload) if twin and case in planned[: len(TWINS)] else {}),
            }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    default = Path(__file__).parent.parent / "results" / "accelerator.json"
    parser.add_argument("--out", type=options.path, default=default, help="default: results/accelerator.json")
    parser.add_argument("--batch-size", type=options.count, default=64, help="default: 64")
    parser.add_argument("--minutes", type=float, default=6, help="after which no more is begun (default: 6)")
    parser.add_argument("--torch-python", metavar="PYTHON", help="default: this one, if it has PyTorch")
    arguments = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The twin needs room too.
    deadline, backend = time.monotonic() + 60 * arguments.minutes, jax.default_backend()
    if backend == "cpu" and arguments.out == default:
        parser.error("JAX finds no GPU or TPU. To rehearse on the CPU, give another --out")

    workload = Workload(load_config("rnet", {"train.batch_size": arguments.batch_size}), None, 1, quantiles=[0.5])
    python = arguments.torch_python or (importlib.util.find_spec("torch") and sys.executable)
    record: dict[str, Any] = {
        "device": jax.devices()[0].device_kind,
        "python": platform.python_version(),
        "jax": jax.__version__,
        "batch": [arguments.batch_size, workload.bucketed[0].shape.context],
        "cases": [],
    }
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        twin = None
        if python and backend != "tpu":
            twin = stack.enter_context(contextlib.closing(TwinClient(python, Path(scratch))))
            record["torch"] = twin("start", "cuda" if backend == "gpu" else "cpu", os.cpu_count())
        for result in measure(workload, twin):
            print(result, flush=True)
            record["cases"].append(result)
            files.write_json(arguments.out, {**record, "not_run": cases()[len(record["cases"]) :]})
            if time.monotonic() > deadline:
                break
    return int(not all(result["matches_cpu"] for result in record["cases"]))


if __name__ == "__main__":
    sys.exit(main())
