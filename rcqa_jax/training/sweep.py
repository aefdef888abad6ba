"""Sweeps: which settings each trial gets, and the record of how the trials ended."""

import dataclasses
import itertools
import math
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rcqa_jax import files
from rcqa_jax.errors import InputError
from rcqa_jax.storage.selection import selection_error
from rcqa_jax.storage.trained import read_manifest, reporting_damage

FORMAT = 1
RECORD = "sweep.json"
MAX_TRIALS = 1000

Settings = dict[str, str]


@dataclasses.dataclass(frozen=True)
class Range:
    """Whole numbers if both ends are, and otherwise three significant digits."""

    low: int | float
    high: int | float
    is_logarithmic: bool

    def draw(self, generator: random.Random) -> str:
        share = generator.random()
        value = (
            self.low * (self.high / self.low) ** share
            if self.is_logarithmic
            else self.low + share * (self.high - self.low)
        )
        is_whole = isinstance(self.low, int) and isinstance(self.high, int)
        return str(round(value) if is_whole else min(max(float(f"{value:.3g}"), self.low), self.high))


def grid(values: Mapping[str, Sequence[str]]) -> list[Settings]:
    _check_size(math.prod(map(len, values.values())))
    return [dict(zip(values, combination, strict=True)) for combination in itertools.product(*values.values())]


def random_search(space: Mapping[str, Sequence[str] | Range], trials: int, seed: int) -> list[Settings]:
    """Distinct draws, as many as the space has. Asking for more trials later keeps the earlier ones."""
    _check_size(trials)
    generator, drawn = random.Random(seed), list[Settings]()
    for _ in range(100 * trials):
        settings = {
            key: options.draw(generator)
            if isinstance(options, Range)
            else options[int(generator.random() * len(options))]
            for key, options in sorted(space.items())
        }
        if len(drawn) < trials and settings not in drawn:
            drawn.append(settings)
    return drawn


@dataclasses.dataclass
class Trial:
    name: str
    settings: Settings
    # A digest of the config and the data that it ended with, which tells whether the result still stands.
    inputs: str = ""
    status: str = "waiting"  # or finished, stopped, or "failed: " and why
    scores: dict[str, Any] = dataclasses.field(default_factory=dict)


class Sweep:
    def __init__(self, directory: Path, planned: Sequence[Settings]) -> None:
        """Takes over the results of the same trials from an earlier start in this directory."""
        self._path = directory / RECORD
        self.trials = [Trial(f"trial-{number:03d}", settings) for number, settings in enumerate(planned, 1)]
        if self._path.exists():
            with reporting_damage(self._path):
                earlier = [Trial(**trial) for trial in read_manifest(self._path, FORMAT)["trials"]]
            if [trial.settings for trial in earlier] != list(planned[: len(earlier)]):
                raise InputError(f"{directory} holds a sweep with other trials; choose another --workdir")
            self.trials[: len(earlier)] = earlier

    def save(self) -> None:
        files.write_json(self._path, {"format": FORMAT, "trials": [dataclasses.asdict(trial) for trial in self.trials]})

    def ranked(self) -> list[Trial]:
        """By the rule that picks a run's best checkpoint."""
        return sorted(self.trials, key=lambda trial: selection_error(trial.scores) if trial.scores else math.inf)


def _check_size(trials: int) -> None:
    if trials > MAX_TRIALS:
        raise InputError(
            f"a sweep has at most {MAX_TRIALS} trials, not {trials:,}; search at random, with fewer --trials"
        )
