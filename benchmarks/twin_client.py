"""Sets up the PyTorch environment, and talks to the worker that runs in it."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path
from typing import Any

import numpy as np

from rcqa_jax.batch import Batch
from rcqa_jax.config import settings
from rcqa_jax.model.output import Spans
from rcqa_jax.text.vectors import Vectors

TWINS = ("rnet", "bidaf_char")
TOLERANCE = 1e-4
HERE = Path(__file__).parent
ENVIRONMENT = HERE.parent / ".venv-torch"


def torch_python() -> str:
    """Apart from ours, because spaCy imports PyTorch wherever it is installed."""
    python, stamp = ENVIRONMENT / "bin" / "python", ENVIRONMENT / ".installed"
    if not stamp.exists():
        print(f"Installing PyTorch into {ENVIRONMENT}", file=sys.stderr)
        venv.create(ENVIRONMENT, with_pip=True, symlinks=True)
        subprocess.run(
            [python, "-m", "pip", "install", "-q", "-r", HERE / "requirements.txt"], check=True, stdout=sys.stderr
        )
        stamp.touch()
    return str(python)


class TwinClient:
    def __init__(self, python: str, scratch: Path) -> None:
        self._scratch = scratch
        self._process: Any = subprocess.Popen(
            [python, HERE / "twin_worker.py"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"},
        )

    def __call__(self, method: str, *arguments: Any) -> Any:
        print(json.dumps([method, arguments]), file=self._process.stdin, flush=True)
        reply = self._process.stdout.readline()
        if not reply:
            sys.exit(f"The PyTorch side stopped during `{method}`; its error is above.")
        return json.loads(reply)

    def load(self, model: str, params: Any, vectors: Vectors) -> None:
        self(
            "load", model, self._file({**settings.flatten(params), "vectors": vectors.table * vectors.scales[:, None]})
        )

    def checked_difference(self, model: str, path: str, ours: Spans) -> float:
        """Between the twin's log-probabilities and ours."""
        theirs = np.array(self("logits", model, path))
        difference = float(np.abs(np.stack(ours[:2], axis=1)[..., : theirs.shape[-1]] - theirs).max())
        if not difference <= TOLERANCE:
            sys.exit(f"The twin of {model} differs from ours by {difference:.1e}, so it was not timed.")
        return difference

    def batch_file(self, batch: Batch) -> str:
        """A batch with one table of words, padded only to its longest texts, since PyTorch needs no fixed shapes."""
        arrays = {**batch.inputs._asdict(), **batch.targets._asdict()}
        arrays.update(arrays.pop("words")._asdict())
        del arrays["features"], arrays["lesson"]
        for text in ("context", "question"):
            arrays[text] = arrays[text][:, : arrays[f"{text}_length"].max()]
        return self._file(arrays)

    def close(self) -> None:
        self._process.communicate()

    def _file(self, arrays: dict[str, Any]) -> str:
        path = self._scratch / f"{len(list(self._scratch.iterdir()))}.npz"
        np.savez(path, **arrays)
        return str(path)
