"""The sweep command. Each trial is a process of its own, so that one that crashes takes nothing with it."""

import argparse
import hashlib
import json
import logging
import math
import re
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from rcqa_jax import metrics
from rcqa_jax.cli import options
from rcqa_jax.cli.runs import run_name
from rcqa_jax.config.recipes import load_config
from rcqa_jax.datasets.sources import check_source, is_named
from rcqa_jax.errors import InputError
from rcqa_jax.storage.run import claimed
from rcqa_jax.training.stopping import Stop
from rcqa_jax.training.sweep import RECORD, Range, Settings, Sweep, Trial, grid, random_search

FAILURES = {
    1: "the loss diverged, or it crashed",
    2: "its input was refused",
    -signal.SIGKILL: "killed; out of memory?",
}

log = logging.getLogger(__name__)


def sweep_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument(
        "--workdir", type=options.path, metavar="DIR", help="holds a run for each trial (default: runs/CONFIG-sweep)"
    )
    parser.add_argument(
        "--values", action="append", nargs="+", default=[], metavar=("KEY", "VALUE"), help="values to try"
    )
    for name in ("uniform", "log-uniform"):
        parser.add_argument(
            f"--{name}",
            action="append",
            nargs=3,
            default=[],
            metavar=("KEY", "LOW", "HIGH"),
            help="a range to draw from",
        )
    parser.add_argument(
        "--trials", type=options.count, metavar="N", help="draw N trials at random, in place of the grid"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the random search (default: 0)")
    options.add_trust_code(parser)


def sweep(arguments: argparse.Namespace) -> int:
    """Train a grid or a random search over config keys, and rank the trials. The same command resumes."""
    planned = _planned(arguments)
    refusals = [_refusal(arguments, settings) for settings in planned]
    if all(refusals):
        raise InputError(refusals[0])
    directory = arguments.workdir or Path("runs", f"{run_name(arguments.config)}-sweep")
    stop = Stop(max_minutes=None)
    with claimed(directory, RECORD), stop.catching_signals():
        record = Sweep(directory, planned)
        record.save()
        for trial, refusal in zip(record.trials, refusals, strict=True):
            overrides = {**arguments.overrides, **trial.settings}
            command = [
                f"--config={arguments.config}",
                *(f"--config.{key}={value}" for key, value in sorted(overrides.items())),
                *["--trust-code"] * arguments.trust_code,
            ]
            if refusal:
                trial.status = f"failed: {refusal}"
            elif not stop.signal and (trial.status, trial.inputs) != (
                "finished",
                inputs := _inputs(arguments.config, overrides),
            ):
                log.info("%s of %d: %s", trial.name, len(planned), " ".join(map("=".join, trial.settings.items())))
                _run_trial(trial, command, directory, stop)
                trial.inputs = inputs
            record.save()
    print(_table(record.ranked()))
    if stop.signal:
        return 128 + stop.signal
    return int(all(trial.status.startswith("failed") for trial in record.trials))


def _planned(arguments: argparse.Namespace) -> list[Settings]:
    values = {key: list(dict.fromkeys(rest)) for key, *rest in arguments.values}
    ranges = {key: _range(key, ends, False) for key, *ends in arguments.uniform}
    ranges |= {key: _range(key, ends, True) for key, *ends in arguments.log_uniform}
    if not (values or ranges) or not all(values.values()):
        raise InputError("say what to vary, with the key and its values apart: --values model.dropout 0.1 0.2")
    if len(values | ranges) < len(arguments.values + arguments.uniform + arguments.log_uniform):
        raise InputError("a key is varied twice; give all its values in one option")
    if ranges and not arguments.trials:
        raise InputError("a range needs --trials N, the number of random draws")
    return random_search(values | ranges, arguments.trials, arguments.seed) if arguments.trials else grid(values)


def _range(key: str, ends: Sequence[str], is_logarithmic: bool) -> Range:
    try:
        low, high = (int(end) if end.isdigit() else float(end) for end in ends)
    except ValueError:
        low = high = math.nan
    if not (0 if is_logarithmic else -math.inf) < low < high < math.inf:
        raise InputError(f"the range of {key} needs two numbers, the lower first{' and above 0' * is_logarithmic}")
    return Range(low, high, is_logarithmic)


def _refusal(arguments: argparse.Namespace, settings: Settings) -> str:
    try:
        data = load_config(arguments.config, {**arguments.overrides, **settings}).data
        check_source(data.train, "data.train")
        check_source(data.eval or data.train, "data.eval")
    except InputError as error:
        return str(error)
    return ""


def _inputs(spec: str, overrides: Settings) -> str:
    config = load_config(spec, overrides)
    digest = hashlib.sha256(ascii(config).encode())
    for source in (config.data.train, config.data.eval):
        if source and not is_named(source):
            digest.update(options.path(source).read_bytes())
    return digest.hexdigest()[:24]


def _run_trial(trial: Trial, command: list[str], directory: Path, stop: Stop) -> None:
    program = [sys.executable, "-m", "rcqa_jax", "train", *command, f"--workdir={directory / trial.name}"]
    with subprocess.Popen(program, stdout=subprocess.PIPE) as process:
        while True:
            try:
                output, _ = process.communicate(timeout=0.5)
                break
            except subprocess.TimeoutExpired:
                if stop.signal:
                    process.terminate()  # It saves first.
    # The result comes last, after whatever people's own code has printed.
    found = re.search(rb'^\{\n  "(?:exact|step)".*^\}', output, re.MULTILINE | re.DOTALL)
    result = json.loads(found[0]) if found else {}
    trial.scores = result if "f1" in result else {}
    if result or stop.signal:
        trial.status = "finished" if result.get("finished") else "stopped"
    else:
        trial.status = f"failed: {FAILURES.get(process.returncode, f'exit status {process.returncode}')}"


def _table(trials: Sequence[Trial]) -> str:
    from tabulate import tabulate

    def row(trial: Trial) -> list[str]:
        scores = [f"{trial.scores[key]:.2f}" if key in trial.scores else "" for key in metrics.LABELS]
        return [trial.name, *(trial.settings[key] for key in keys), *scores, trial.status]

    keys = list(trials[0].settings)
    return tabulate(map(row, trials), ["trial", *keys, *metrics.LABELS.values(), "status"], disable_numparse=True)
