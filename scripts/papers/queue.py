"""Trains each system in a process of its own, and keeps its record and its predictions up to date."""

import dataclasses
import gzip
import json
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rcqa_jax import files
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.predictions import read_predictions
from rcqa_jax.inference.verdicts import RULES
from rcqa_jax.storage.run import Run
from rcqa_jax.storage.selection import selection_error
from rcqa_jax.training.stopping import Stop
from scripts.papers import dev_half
from scripts.papers.systems import ENSEMBLE_PUBLISHED_F1, System
from scripts.record_run import record

RCQA = sys.executable, "-m", "rcqa_jax"
POLL_SECONDS = 5.0


@dataclasses.dataclass(frozen=True)
class Queue:
    workdir: Path
    results: Path
    overrides: Mapping[str, str]
    origin: str  # the commit and the hardware of this stretch of training
    stop: Stop

    def finish(self, system: System) -> bool:
        """Trains what is left of a system, and scores it. False if a signal came first."""
        run = Run(self.workdir / system.name)
        notes_file = self.workdir / f"{system.name}.json"
        notes = json.loads(notes_file.read_bytes()) if notes_file.exists() else {"trained_on": [], "ended": None}
        if not notes["ended"]:
            notes["trained_on"] = list(dict.fromkeys([*notes["trained_on"], self.origin]))
            files.write_json(notes_file, notes)
            notes["ended"] = self._train(system, run, notes)
            files.write_json(notes_file, notes)
        if notes["ended"] and "scores" not in notes:
            notes["scores"] = self._predict(system.name, [system.name])
            if system.is_exported:
                shutil.rmtree(self.results / system.name, ignore_errors=True)
                export = "export", str(run.directory), f"--out={self.results / system.name}", "--without-vectors"
                subprocess.run([*RCQA, *export], check=False)  # It refuses vectors that it cannot name.
            files.write_json(notes_file, notes)
        self._write_record(system, run, notes)
        return bool(notes["ended"])

    def ensemble(self, members: Sequence[str]) -> None:
        scores = {rule: self._predict(f"ensemble-{rule}", members, f"--ensemble={rule}") for rule in RULES}
        content = {"members": members, "published_f1": ENSEMBLE_PUBLISHED_F1, "scores": scores}
        files.write_json(self.results / "ensemble.json", content)

    def _train(self, system: System, run: Run, notes: Mapping[str, Any]) -> str | None:
        """Why the run has ended, or None if it has not."""
        overrides = {**self.overrides, **({"train.init_from": self.workdir / system.parent} if system.parent else {})}
        flags = [f"--config.{key}={value}" for key, value in overrides.items()]
        command = [*RCQA, "train", f"--config={system.config}", f"--workdir={run.directory}", *flags]
        recorded, is_stopping = 0, False
        # In a session of its own, so that Ctrl-C reaches it once, from here.
        with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
            while (output := _output_if_ended(process)) is None:
                if len(_evaluations(run)) > recorded:
                    recorded = len(_evaluations(run))
                    self._write_record(system, run, notes)
                if not is_stopping and (is_stopping := bool(self.stop.signal or _reason_to_stop(system, run))):
                    process.terminate()  # It saves first.
        if process.returncode and not is_stopping:
            raise SystemExit(f"{system.name} failed; its error is above. The same command resumes.")
        is_finished = output and json.loads(output)["finished"]
        return _reason_to_stop(system, run) or ("ran all its epochs" if is_finished else None)

    def _predict(self, name: str, members: Sequence[str], *flags: str) -> dict[str, dict[str, float]]:
        questions, answers = Run(self.workdir / members[0]).eval_file, self.workdir / f"{name}.predictions.json"
        models = [f"--model={self.workdir / member}" for member in members]
        subprocess.run([*RCQA, "predict", str(questions), f"--out={answers}", *models, *flags], check=True)
        (self.results / "predictions").mkdir(parents=True, exist_ok=True)
        (self.results / "predictions" / f"{name}.json.gz").write_bytes(gzip.compress(answers.read_bytes(), mtime=0))
        return dev_half.scores(Corpus.load(questions), read_predictions(answers))

    def _write_record(self, system: System, run: Run, notes: Mapping[str, Any]) -> None:
        if evaluations := _evaluations(run):
            best = min(reversed(evaluations), key=selection_error)["step"]
            content = {"published_f1": system.published_f1, **notes, "best_step": best, **record(run, system.config)}
            (self.results / "runs").mkdir(parents=True, exist_ok=True)
            files.write_json(self.results / "runs" / f"{system.name}.json", content)


def _evaluations(run: Run) -> list[dict[str, Any]]:
    return [row for row in run.metrics() if row["split"] == "eval"]


def _reason_to_stop(system: System, run: Run) -> str | None:
    return system.reason_to_stop(_evaluations(run), run.manifest().config.train.batch_size) if run.exists() else None


def _output_if_ended(process: subprocess.Popen[bytes]) -> bytes | None:
    try:
        return process.communicate(timeout=POLL_SECONDS)[0]
    except subprocess.TimeoutExpired:
        return None
