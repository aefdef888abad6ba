"""Opens whichever stored form of a model a directory holds."""

import os
from pathlib import Path

from rcqa_jax.errors import InputError
from rcqa_jax.files import BUILTIN, BUILTIN_READER
from rcqa_jax.storage import export
from rcqa_jax.storage.run import MANIFEST, Run
from rcqa_jax.storage.trained import Trained


def load_trained(directory: str | os.PathLike[str], checkpoint: str = "best") -> Trained:
    if checkpoint not in ("best", "latest"):
        raise InputError(f"the checkpoint must be best or latest, not {checkpoint!r}")
    path = check_trained(directory)
    if (path / export.MANIFEST).is_file():
        return export.load_export(path)
    from rcqa_jax.storage.checkpoints import load_run  # Orbax is slow to import, and an export does without it.

    return load_run(Run(path), checkpoint)


def check_trained(directory: str | os.PathLike[str], role: str = "the model") -> Path:
    path = BUILTIN_READER if directory == BUILTIN else Path(directory).expanduser()
    if not any((path / name).is_file() for name in (MANIFEST, export.MANIFEST)):
        problem = f"has neither {MANIFEST} nor {export.MANIFEST}" if path.is_dir() else "is not a folder"
        raise InputError(
            f"{role}: {path} {problem}; give the --workdir of a run, a folder that `rcqa export` wrote, or `{BUILTIN}`"
        )
    return path
