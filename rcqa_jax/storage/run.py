"""The run directory: all that a run needs to resume, to be evaluated and to answer, wherever it is moved."""

import contextlib
import dataclasses
import errno
import json
import os
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from rcqa_jax import files
from rcqa_jax.config import Config, settings
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.errors import InputError, first_few
from rcqa_jax.storage import seen
from rcqa_jax.storage.trained import read_manifest, reporting_damage
from rcqa_jax.text.vocabulary import Vocabulary

FORMAT = 1
MANIFEST = "run.json"


@dataclasses.dataclass(frozen=True)
class Manifest:
    config: Config
    # The length of the run when it began, over which its schedule decays.
    horizon: int
    # What the settings that hold paths pointed at, so that the same files are recognised somewhere else.
    identities: dict[str, str | None]


class Run:
    def __init__(self, directory: Path | str) -> None:
        self.directory = Path(directory).expanduser().absolute()
        self.checkpoints = self.directory / "checkpoints"
        self.events = self.directory / "tensorboard"
        self.metrics_file = self.directory / "metrics.jsonl"
        self.eval_file = self.directory / "eval.npz"
        self.parameters_file = self.directory / "parameters.txt"
        # In fine-tuning: the calibration of the starting weights, and their F1 on each evaluation question.
        self.start_file = self.directory / "start.json"

    def exists(self) -> bool:
        return (self.directory / MANIFEST).is_file()

    def saved_steps(self) -> list[int]:
        return sorted(int(path.name) for path in self.checkpoints.glob("*") if path.name.isdigit())

    def has_checkpoint(self) -> bool:
        return bool(self.saved_steps())

    def manifest(self) -> Manifest:
        if not self.exists():
            raise InputError(f"{self.directory} is not a run directory: it has no {MANIFEST}")
        stored = read_manifest(self.directory / MANIFEST, FORMAT)
        with reporting_damage(self.directory / MANIFEST):
            return Manifest(
                settings.build(Config, settings.flatten(stored["config"])), stored["horizon"], stored["identities"]
            )

    def vocabulary(self) -> Vocabulary:
        with reporting_damage(self.directory / "vocabulary"):
            return Vocabulary.load(self.directory / "vocabulary")

    def start(self) -> dict[str, Any]:
        with reporting_damage(self.start_file):
            return json.loads(self.start_file.read_bytes()) if self.start_file.exists() else {}

    def write_manifest(self, manifest: Manifest) -> None:
        files.write_json(self.directory / MANIFEST, {"format": FORMAT, **dataclasses.asdict(manifest)})

    def write_data(self, vocabulary: Vocabulary, evaluation: Corpus, seen_questions: np.ndarray) -> None:
        self.start_file.unlink(missing_ok=True)
        seen.save(seen_questions, self.directory)
        (self.directory / "vocabulary").mkdir(exist_ok=True)
        vocabulary.save(self.directory / "vocabulary")
        evaluation.save(self.eval_file)

    def metrics(self) -> list[dict[str, Any]]:
        lines = self.metrics_file.read_text().split("\n") if self.metrics_file.exists() else [""]
        with reporting_damage(self.metrics_file):
            return [json.loads(line) for line in lines[:-1] if line]  # What follows the last line end was cut off.

    def append_metrics(self, record: Mapping[str, Any]) -> None:
        with self.metrics_file.open("a") as stream:
            stream.write(json.dumps(record) + "\n")

    def forget_metrics_after(self, step: int) -> None:
        """A resumed run repeats the steps after its checkpoint, and must not log them twice."""
        kept = "".join(json.dumps(record) + "\n" for record in self.metrics() if record["step"] <= step)
        with files.atomic(self.metrics_file) as scratch:
            scratch.write_text(kept)


@contextlib.contextmanager
def reporting_a_full_disk(run: Run) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Orbax and TensorFlow pass the cause on as text, inside errors of their own.
        causes = "".join(traceback.format_exception(error))
        if not any(os.strerror(number) in causes for number in (errno.ENOSPC, errno.EDQUOT)):
            raise
        steps = run.saved_steps()
        kept = f"Step {steps[-1]} is kept" if steps else "No step had been saved"
        place = getattr(error, "filename", None) or run.directory
        raise InputError(f"{place}: disk full. {kept}; free some space, and the same command goes on") from None


@contextlib.contextmanager
def claimed(directory: Path, marker: str = MANIFEST) -> Iterator[None]:
    """Locks a directory that is new, empty, or ours by its `marker` file. The lock ends with the process."""
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory} is a file; give --workdir a folder")
    foreign = sorted(path.name for path in directory.glob("[!.]*"))
    if foreign and marker not in foreign:
        raise InputError(
            f"{directory} holds other files ({first_few(foreign)}) and no {marker}; choose another --workdir"
        )
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(directory / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(f"{directory} is in use by another process; let it end, or choose another --workdir") from None
    with lock:
        yield
