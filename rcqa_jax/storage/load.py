"""Opens whichever stored form of a model a directory holds."""

import os
from collections.abc import Sequence
from pathlib import Path

from rcqa_jax.config import Config
from rcqa_jax.errors import InputError
from rcqa_jax.files import BUILTIN, BUNDLED_READERS
from rcqa_jax.storage import export
from rcqa_jax.storage.run import MANIFEST, Run
from rcqa_jax.storage.trained import Trained


def load_trained(directory: str | os.PathLike[str], checkpoint: str = "best", trust_code: bool = False) -> Trained:
    """It imports nothing that the model names. Running the model would, so that takes `trust_code`."""
    if checkpoint not in ("best", "latest"):
        raise InputError(f"the checkpoint must be best or latest, not {checkpoint!r}")
    path = check_trained(directory)
    if (path / export.MANIFEST).is_file():
        trained = export.load_export(path)
    else:
        from rcqa_jax.storage.checkpoints import load_run  # Orbax is slow to import, and an export does without it.

        trained = load_run(Run(path), checkpoint)
    if not trust_code:
        refuse_code(trained.config.model.outside_blocks, path)
    return trained


def stored_config(path: Path) -> Config:
    """That of a run or an export, without its weights."""
    return export.exported_config(path) if (path / export.MANIFEST).is_file() else Run(path).manifest().config


def refuse_code(blocks: Sequence[str], directory: str | os.PathLike[str]) -> None:
    if blocks:
        modules = " and ".join(dict.fromkeys(block.partition(":")[0] for block in blocks))
        raise InputError(
            f"{directory} uses {', '.join(blocks)}, so opening it would import and run the Python module {modules}. "
            "If you trust that code, pass --trust-code (trust_code=True in Python)"
        )


def check_trained(directory: str | os.PathLike[str], role: str = "the model") -> Path:
    path = BUNDLED_READERS.get(directory) or Path(directory).expanduser()  # type: ignore[arg-type]
    if not any((path / name).is_file() for name in (MANIFEST, export.MANIFEST)):
        problem = f"has neither {MANIFEST} nor {export.MANIFEST}" if path.is_dir() else "is not a folder"
        raise InputError(
            f"{role}: {path} {problem}; give the --workdir of a run, a folder that `rcqa export` wrote, or `{BUILTIN}`"
        )
    return path
